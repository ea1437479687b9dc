# @package _global_
defaults: [pcgc, _self_]

codec:
  _target_: pcgc_variant.PcgcAttention
  quantiser: round
  hyper_channels: 4
