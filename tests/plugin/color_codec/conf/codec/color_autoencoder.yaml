# @package _global_
codec:
  _target_: color_codec.ColorAutoencoder
  width: 8

rates: {r4: 1}
