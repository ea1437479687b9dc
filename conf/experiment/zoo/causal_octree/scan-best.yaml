# @package _global_
defaults:
  - zoo/causal_octree/base/common
  - zoo/causal_octree/base/scan
  - override /data: lidar
  - override /codec: causal_octree
  - override /design: scan-best
  - _self_

stage: causal_octree-scan-best
trainer:
  max_steps: 3000
