# @package _global_
zoo: outputs/zoo
output_dir: ${zoo}/${stage}
checkpoint_every_steps: 1000
trainer:
  precision: bf16-mixed
callbacks:
  evaluation: null
  profile: null
