# @package _global_
defaults:
  - base/scan
  - base/fast
  - _self_
  - override /data: sweeps

codec:
  contexts: {polar: true, angular: false, nearest: 6, slots: 2, tallies: 2, lone: 48}
  widths: [64, 32]
