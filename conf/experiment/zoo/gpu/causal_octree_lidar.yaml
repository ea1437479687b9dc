# @package _global_
# Give design=lidar-best or design=lidar-fast, and the stage of the same effort.
defaults:
  - /experiment/zoo/gpu/base
  - override /data: lidar
  - override /codec: causal_octree
  - _self_

stages:
  causal_octree-lidar2-best: {rate: exact, seed: 0, seconds: 230, lr: 2e-3, init: null}
  causal_octree-lidar2-fast: {rate: exact, seed: 0, seconds: 140, lr: 4e-3, init: null}

data:
  simulated_sweeps: 15
  varied: 0.3
  crops: 400
  val_fraction: 0
module:
  nodes: 8192
  pool_steps: 150
