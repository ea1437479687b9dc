# @package _global_
# Lossless geometry. input= is a directory of voxelized frames.
name: 8iVFB-lossless
convention: mpeg_voxel
pictures: 0
anchors: [gpcc]
published: [gpcc_v23, sparsepcgc, unipcgc, unicorn_v3]
curves:
  causal_octree_best: {effort: best}
  causal_octree_fast: {effort: fast}
  gpcc: {anchor: gpcc, preset: smallest}
  draco: {anchor: draco}
