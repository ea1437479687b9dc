# @package _global_
defaults:
  - _self_
  - /design: surface-fast  # the preset: surface, lidar or scan, then fast or best
  - override /rate: exact

codec:
  _target_: pcc.codecs.causal_octree.trainable.TrainableCausalOctree
  contexts: ???
  widths: ???  # of the hidden layers, in multiples of 32
  adaptation:  # online adaptation while coding; it does not affect training
    chunk: ???  # nodes between weight updates: a multiple of 4, up to 8192
    rates: ???  # learning rates of the last layers, head last: from 1e-7 to 1 / ((1 + b) (1 + gain))
    boost: ???  # [b, n]: a level starts at 1 + b times the rates (b up to 16), and b halves in n updates
    gain: ???  # a weight whose gradient keeps its sign moves up to 1 + gain times as fast (0 to 256)
    overlap: ???  # update the weights asynchronously on a second thread, one chunk behind
    lanes: ???  # independent substreams for each `lane_voxels` voxels of the cloud
    lane_voxels: ???  # at least 65536
  predictor: null  # the network that predicts uncoded levels, for --bpp

coding_class: pcc.codecs.causal_octree.codec.CausalOctree
loss: binary cross-entropy of occupancy, summed over the networks that train
rates: {exact: 1}

module:
  _target_: pcc.training.node_module.NodeModule
  networks: [coder, predictor]  # the networks to train; they share no weights
  nodes: 4096  # per training step
  pool_nodes: 500000  # sampled from each batch of clouds
  pool_steps: 200  # steps that draw from one pool
  rate_warmup_steps: 0
  decay_share: 0.8
optimizer:
  lr: 2e-3
