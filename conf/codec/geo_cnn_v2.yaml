# @package _global_
# Version 2, the paper's c6. Its c3 is alpha=0.9 threshold=fixed, and c4 is threshold=fixed.
defaults: [geo_cnn, _self_]

codec:
  transforms: v2
  channels: 64
  hyperprior: true
  seamless: false
  alpha: 0.75
  threshold: search

rates: {r1: 3.2e-4, r2: 6.4e-4, r3: 1.6e-3, r4: 3.2e-3, r5: 9.6e-3}
