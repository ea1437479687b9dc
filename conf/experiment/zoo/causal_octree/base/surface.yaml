# @package _global_
data:
  rays: [1, 1, 2, 3]
  resampled: 0.4
  crops: 1500
