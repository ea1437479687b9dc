# @package _global_
# Lossy geometry with lossy color. input= is a directory of voxelized frames.
name: 8iVFB-joint
convention: mpeg_voxel
metrics: [d1, d2, yuv, pcqm]
anchors: [gpcc_octree_raht]
curves:
  causal_octree: {bpp: [0.045, 0.1, 0.2, 0.3], color_qp: [46, 40, 34, 28]}
  pcgc: {model: [pcgc-r1, pcgc-r2, pcgc-r4, pcgc-r6], color_qp: [46, 40, 34, 28]}
  gpcc_octree_raht:
    {anchor: gpcc, preset: smallest, colour: raht, scale: [0.25, 0.5, 0.75, 0.875], qp: [46, 40, 34, 28]}
