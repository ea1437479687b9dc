# @package _global_
# Give design=surface-best or design=surface-fast, and the stage of the same effort.
defaults:
  - /experiment/zoo/gpu/base
  - override /data: meshes
  - override /codec: causal_octree
  - _self_

stages:
  causal_octree-surface2-best: {rate: exact, seed: 1, seconds: 625, lr: 1.5e-3, init: causal_octree-surface-best}
  causal_octree-surface2-fast: {rate: exact, seed: 1, seconds: 285, lr: 2e-3, init: causal_octree-surface-fast}

data:
  rays: [1, 1, 2, 3]
  resampled: 0.4
  crops: 4096
  batch_size: 192
module:
  nodes: 16384
  pool_nodes: 1200000
  pool_steps: 150
