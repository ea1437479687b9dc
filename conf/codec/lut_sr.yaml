# @package _global_
codec:
  _target_: pcc.codecs.lut_sr.LutSr
weightless: true
