# @package _global_
defaults:
  - zoo/range_image/base/best
  - override /codec: range_image
  - _self_

stage: range_image-kitti-best
init: range_image-best
data:
  root: ???
  simulated_sweeps: 0
  crops: 128
  augment: false
  coarse_fraction: 0.5
