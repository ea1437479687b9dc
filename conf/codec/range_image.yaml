# @package _global_
defaults:
  - override /data: sensor_sweeps
  - override /rate: exact

codec:
  _target_: pcc.codecs.range_image.trainable.TrainableRangeImageCodec
  substreams: 2  # groups of rings that are coded independently, on threads
  range:
    extended_context: false  # true widens the context windows, which adds 16 inputs
    widths: [32, 16]  # of the hidden layers, in multiples of 16
    # Online adaptation while coding. None of this affects training.
    learning_rate: 0.0007  # 0 turns adaptation off
    update_interval: 256  # points in a chunk: a multiple of 4, from 64 to 4096
    lr_boost: 4  # a substream starts at 1 + lr_boost times the learning rate
    boost_half_life: 16  # updates after which half of the boost is gone
    snr_gain: 4  # a weight whose gradient keeps its sign moves up to 1 + snr_gain times as fast
    dense_updates: 16  # so many chunks at the start each update the weights
    update_stride: 12  # and afterwards one chunk in this many does
  intensity:
    extended_context: false
    widths: [16]
    learning_rate: 0.002
    update_interval: 256
    lr_boost: 4
    boost_half_life: 16
    snr_gain: 4
    dense_updates: 16
    update_stride: 12

coding_class: pcc.codecs.range_image.codec.RangeImageCodec
loss: cross-entropy of the range indices + cross-entropy of the intensities
rates: {exact: 1}

module:
  _target_: pcc.training.range_image.RangeImageModule
  points: 4096  # of each channel in a step
  pool_points: 1000000  # drawn from each batch of sweeps
  pool_steps: 250  # that draw from one pool
  rate_warmup_steps: 0
  decay_share: 0.8
optimizer:
  lr: 6e-3
callbacks:
  collapse: null
