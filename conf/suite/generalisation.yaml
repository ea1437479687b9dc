# @package _global_
# The LiDAR models on the sensor that they were trained on, and on others. Each set gets its own means.
defaults:
  - kitti

name: generalisation
depths: [10, 12, 14]
published: []
input:
  seen: ???
  unseen: ???
