# @package _global_
# Version 1. The paper's c1 is this with seamless=false, and c2 adds hyperprior=true.
codec:
  _target_: pcc.codecs.geo_cnn.GeoCnn
  transforms: v1  # v1, or v2 for the progressive residual transforms
  channels: 32  # of the latents
  hyperprior: false  # true replaces the factorized prior by a scale hyperprior
  seamless: true  # evaluate the cloud as one grid; needs v1 without a hyperprior
  alpha: 0.9  # the weight of occupied voxels in the focal loss
  gamma: 2  # the focusing exponent of the focal loss
  threshold: fixed  # fixed (probability 0.5) or search (the best D1 for each block)
  quantiser: noise  # the quantization proxy in training: noise (as in the paper) or round

loss: bpp + ${rate.weight} * focal occupancy loss
# The paper's Lagrange multipliers for one block.
rates: {r1: 6.4e-5, r2: 3.2e-4, r3: 6.4e-4, r4: 3.2e-3, r5: 6.4e-3}

data:
  batch_size: 2
optimizer:
  lr: 6e-4
