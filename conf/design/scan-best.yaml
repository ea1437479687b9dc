# @package _global_
defaults:
  - base/scan
  - base/best
  - _self_
  - override /data: sweeps

codec:
  contexts: {polar: false, angular: false, nearest: 16, slots: 6, tallies: 5, lone: 1024}
  widths: [192, 128, 64]
  # Asynchronous updates lag by one chunk, and overshoot on lattices unless the chunks are short.
  adaptation: {chunk: 128, rates: [0.00002, 0.00002, 0.00002, 0.0001], gain: 32}
