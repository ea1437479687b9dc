# @package _global_
codec:
  adaptation:
    chunk: 1024
    rates: [0.001]
    boost: [4, 4]
    gain: 4
    overlap: false
    lanes: 2
    lane_voxels: 1048576
module:
  pool_steps: 500
optimizer:
  lr: 4e-3
