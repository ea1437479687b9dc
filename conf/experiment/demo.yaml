# @package _global_
# PCGC from scratch on procedural shapes, in about two minutes on two cores.
defaults:
  - override /rate: r6

data:
  shapes: 64
  crops: 1024
  batch_size: 2
  val_area: 60000
optimizer:
  lr: 3e-3
trainer:
  max_steps: 600
callbacks:
  evaluation:
    at_start: true
    every_steps: 200
    clouds: 1
