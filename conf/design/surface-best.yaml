# @package _global_
defaults:
  - base/surface
  - base/best
  - _self_

codec:
  contexts: {size: 7}
  widths: [256, 128, 64]
  predictor: {size: 7, widths: [256, 128, 64]}
