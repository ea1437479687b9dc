# @package _global_
defaults:
  - /experiment/zoo/gpu/base
  - override /data: lidar
  - override /codec: sibling_octree
  - _self_

stages:
  sibling_octree-paper: {rate: exact, seed: 0, seconds: 855, lr: 1e-3, init: null}

codec:
  size: paper
trainer:
  benchmark: true
