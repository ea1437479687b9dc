# @package _global_
# input= is a directory of MPEG's Ford frames, whose coordinates are integer millimeters.
name: Ford
convention: mpeg_voxel
peak: 30000
steps: [256, 128, 64, 32, 16]
anchors: [gpcc]
published: [gpcc_v21, sparsepcgc, unicorn_v1]
model_settings: {step: "${steps}"}
curves:
  causal_octree_best: {effort: best, step: "${steps}"}
  causal_octree_fast: {effort: fast, step: "${steps}"}
  gpcc: {anchor: gpcc, preset: smallest, step: "${steps}"}
  draco: {anchor: draco, step: "${steps}"}
