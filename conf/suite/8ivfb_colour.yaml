# @package _global_
# Lossless geometry with lossy color. input= is a directory of voxelized frames.
name: 8iVFB-colour
convention: mpeg_voxel
metrics: [d1, d2, yuv, pcqm]
anchors: [gpcc_raht]
curves:
  causal_octree: {color_qp: [46, 40, 34, 28, 22]}
  gpcc_raht: {anchor: gpcc, preset: smallest, colour: raht, qp: [46, 40, 34, 28, 22]}
  gpcc_lifting: {anchor: gpcc, preset: smallest, colour: lifting, qp: [46, 40, 34, 28, 22]}
