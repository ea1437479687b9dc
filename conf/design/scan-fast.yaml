# @package _global_
defaults:
  - base/scan
  - base/fast
  - _self_
  - override /data: sweeps

codec:
  contexts: {polar: false, angular: false, nearest: 12, slots: 3, tallies: 3, lone: 256}
  widths: [64, 64]
  # Scans vary too much for adaptation of only the last layer.
  adaptation: {chunk: 256, rates: [0.0001, 0.0001, 0.0003], boost: [2, 8], gain: 32}
