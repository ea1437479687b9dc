# @package _global_
# input= is a directory of sweeps. They are rounded to 1 mm, since the anchors cannot code floats exactly.
name: LiDAR-lossless
convention: millimeter
pictures: 0
anchors: [gpcc_predictive]
curves:
  range_image_best: {model: range_image-best}
  range_image_fast: {model: range_image-fast}
  causal_octree_fast: {model: causal_octree-lidar-fast, step: 0.001}
  gpcc_predictive: {anchor: gpcc, preset: predictive, step: 0.001}
  gpcc_octree: {anchor: gpcc, preset: smallest, step: 0.001}
  draco: {anchor: draco, step: 0.001}
