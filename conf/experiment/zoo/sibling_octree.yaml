# @package _global_
defaults:
  - zoo/stages
  - override /data: lidar
  - override /codec: sibling_octree
  - _self_

stages:
  sibling_octree-small: {rate: exact, seed: 0, steps: 16000, lr: 2e-3, init: null}

trainer:
  precision: bf16-mixed
