# @package _global_
defaults:
  - zoo/causal_octree/base/common
  - zoo/causal_octree/base/lidar
  - override /data: lidar
  - override /codec: causal_octree
  - override /design: lidar-best
  - _self_

stage: causal_octree-lidar-best
trainer:
  max_steps: 14000
