# @package _global_
codec:
  adaptation:
    chunk: 256
    rates: [0.00002, 0.00002, 0.00002, 0.00005]
    boost: [2, 32]
    gain: 64
    overlap: true
    lanes: 1
    lane_voxels: 2097152
