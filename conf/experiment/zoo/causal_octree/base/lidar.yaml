# @package _global_
data:
  varied: 0.2
  crops: 456
