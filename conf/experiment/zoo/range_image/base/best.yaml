# @package _global_
defaults: [fast, _self_]

codec:
  substreams: 2
  range:
    extended_context: true
    widths: [128, 64]
    learning_rate: 0.0003
    update_stride: 1
  intensity:
    widths: [64, 32]
    learning_rate: 0.001
    update_stride: 1
optimizer:
  lr: 4e-3
