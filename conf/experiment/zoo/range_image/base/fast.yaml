# @package _global_
zoo: outputs/zoo
output_dir: ${zoo}/${stage}
checkpoint_every_steps: 1000
trainer:
  max_steps: 5000
  log_every_n_steps: 100
callbacks:
  evaluation: null
  profile: null
