# @package _global_
codec:
  _target_: pcc.codecs.adlpcc.Adlpcc
  alphas: [0.5, 0.6, 0.7, 0.8, 0.9]  # the focal-loss weight of each autoencoder; every block selects the best one
  gamma: 2  # the focusing exponent of the focal loss
  channels: 32  # in every hidden layer
  threshold: fixed  # fixed (probability 0.5) or search (the best D1 for each block)
  quantiser: noise  # the quantization proxy in training: noise (as in the paper) or round

loss: focal occupancy loss + ${rate.weight} * bpp
# r1 to r5 are the paper's Lagrange multipliers for one block.
rates: {r0: 10000, r1: 2500, r2: 625, r3: 187.5, r4: 112.5, r5: 62.5}

data:
  batch_size: 2
optimizer:
  lr: 6e-4
