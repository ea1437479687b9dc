# @package _global_
defaults:
  - override /data: sweeps
  - override /rate: exact

codec:
  _target_: pcc.codecs.sibling_octree.SiblingOctree
  size: small  # small (linear layers) or paper (convolutions)
  siblings: true  # use the children of already coded siblings as context
  neighbours: true  # use the 9^3 window of same-level neighbors
  ancestors: true  # use the parent's features
  surface: true  # use the quadric surface prior
  level_models: 1  # N gives the N - 1 finest levels their own networks (the paper has 13)
  refiner: true  # train the network of the decoder option refine=true
  surface_weight: 0.2  # of the surface loss
  training_nodes: 2048  # sampled from each batch

loss: cross-entropy of occupancy bytes + ${codec.surface_weight} * surface loss + refinement loss
rates: {exact: 1}  # the quantization step sets the rate

module:
  rate_warmup_steps: 0
