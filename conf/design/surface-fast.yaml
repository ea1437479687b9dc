# @package _global_
defaults:
  - base/surface
  - base/fast
  - _self_

codec:
  contexts: {size: 5}
  widths: [128, 64]
  predictor: {size: 5, widths: [128, 64]}
