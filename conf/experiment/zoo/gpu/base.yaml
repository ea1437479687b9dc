# @package _global_
# Chains of time-limited runs that share one GPU. A single small network is bound by kernel launches,
# so start the chains side by side, as checkpoints/README.md shows.
defaults:
  - /experiment/zoo/stages
  - _self_

threads: 4
checkpoint_every_steps: 1000
trainer:
  max_steps: null
  max_time: ${stages.${stage}.seconds}
  log_every_n_steps: 100
module:
  warmup_steps: 100
  decay_share: 0.7
export:
  dtype: float32
callbacks:
  evaluation: null
