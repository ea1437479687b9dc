# @package _global_
# input= is a directory of sweeps. Spindle needs sensor=kitti_hdl64e or sensor=nuscenes_hdl32e.
name: LiDAR-bounded
convention: kitti_reno
max_errors: [0.003, 0.005, 0.01, 0.02, 0.05]  # in meters
steps: [0.004, 0.008, 0.016, 0.032, 0.064]  # a grid's largest error is 0.87 steps
sensor: kitti_hdl64e
metrics: [d1, d2, hausdorff]
anchors: [gpcc_predictive, gpcc_octree, spindle]
curves:
  range_image_best: {model: range_image-best, max_error: "${max_errors}"}
  range_image_fast: {model: range_image-fast, max_error: "${max_errors}"}
  causal_octree_fast: {effort: fast, step: "${steps}"}
  gpcc_predictive: {anchor: gpcc, preset: predictive, step: "${steps}"}
  gpcc_octree: {anchor: gpcc, preset: smallest, step: "${steps}"}
  spindle: {anchor: spindle, sensor: "${sensor}", max_error: "${max_errors}"}
  spindle_fast: {anchor: spindle, sensor: "${sensor}", fast: true, max_error: "${max_errors}"}
