# @package _global_
# Give design=scan-best or design=scan-fast, and the stage of the same effort.
defaults:
  - /experiment/zoo/gpu/base
  - /experiment/zoo/causal_octree/base/scan
  - override /data: lidar
  - override /codec: causal_octree
  - _self_

stages:
  causal_octree-scan2-best: {rate: exact, seed: 0, seconds: 170, lr: 2e-3, init: null}
  causal_octree-scan2-fast: {rate: exact, seed: 0, seconds: 115, lr: 4e-3, init: null}

data:
  simulated_sweeps: 2
  crops: 900
module:
  nodes: 8192
  pool_steps: 150
