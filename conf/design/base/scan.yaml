# @package _global_
data:
  steps: [0.005, 0.06]
  step: 0.016
  batch_size: 16  # clouds that fill one pool of nodes
