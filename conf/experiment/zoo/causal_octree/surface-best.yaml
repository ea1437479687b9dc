# @package _global_
defaults:
  - zoo/causal_octree/base/common
  - zoo/causal_octree/base/surface
  - override /data: meshes
  - override /codec: causal_octree
  - override /design: surface-best
  - _self_

stage: causal_octree-surface-best
trainer:
  max_steps: 11000
