# @package _global_
codec:
  _target_: pcc.codecs.pcgc.Pcgc
  latent_channels: 8  # at 1/8 of the input resolution
  distortion: bce  # the occupancy loss: bce or focal
  focal_alpha: 0.75  # the weight of occupied voxels in the focal loss
  focal_gamma: 2  # the focusing exponent of the focal loss
  quantiser: noise  # the quantization proxy in training: noise (as in the paper) or round

loss: bpp + ${rate.weight} * the mean ${codec.distortion} occupancy loss of three scales
# The Lagrange multipliers of the published checkpoints.
rates: {r1: 0.25, r2: 0.5, r3: 1, r4: 2, r5: 4, r6: 6, r7: 10}
