# @package _global_
data:
  crops: 1024
  crop_size: 128
  min_points: 4000
  batch_size: 96  # clouds that fill one pool of nodes
