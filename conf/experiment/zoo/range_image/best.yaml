# @package _global_
# These weights may be used commercially, so data.root must hold permissively licensed sweeps only.
defaults:
  - zoo/range_image/base/best
  - override /codec: range_image
  - _self_

stage: range_image-best
data:
  root: ???
  simulated_sweeps: 128
  file_fraction: 0.2
