# @package _global_
# A chain of runs. `stage` selects a row of `stages`, whose `init` names its predecessor.
stage: ???
zoo: outputs/zoo
output_dir: ${zoo}/${stage}
init: ${stages.${stage}.init}
seed: ${stages.${stage}.seed}
checkpoint_every_steps: 250

rate:
  name: ${stages.${stage}.rate}
  weight: ${rates.${rate.name}}
trainer:
  max_steps: ${stages.${stage}.steps}
optimizer:
  lr: ${stages.${stage}.lr}
  betas: [0.95, 0.98]
export:
  dtype: float16
callbacks:
  evaluation:
    every_steps: 10000
    clouds: 1
  profile: null

hydra:
  sweep:
    dir: ${zoo}
    subdir: ${stage}
