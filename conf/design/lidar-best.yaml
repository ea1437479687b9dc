# @package _global_
defaults:
  - base/scan
  - base/best
  - _self_
  - override /data: sweeps

codec:
  contexts: {polar: true, angular: true, nearest: 16, slots: 6, tallies: 5, lone: 512}
  widths: [256, 128, 64]
  # Learning rates five times as high diverge on some sweeps.
  adaptation: {rates: [0.000004, 0.000004, 0.000004, 0.00001]}
