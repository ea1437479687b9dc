# @package _global_
data:
  relative: true
  steps: [0.02, 2]
  turn: 0.7
  most_voxels: 30000
  crops: 280
  batch_size: 32
  val_fraction: 0
