# @package _global_
codec:
  _target_: tiny_codec.Tiny
  width: 8

rates: {r4: 1}
