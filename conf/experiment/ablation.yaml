# @package _global_
# The ablations of sibling_octree with equal training budgets, as one multirun over `variant`.
defaults:
  - override /data: lidar
  - override /codec: sibling_octree

variant: full

codec:
  siblings: ${oc.select:variants.${variant}.siblings,true}
  neighbours: ${oc.select:variants.${variant}.neighbours,true}
  ancestors: ${oc.select:variants.${variant}.ancestors,true}
  surface: ${oc.select:variants.${variant}.surface,true}
  level_models: ${variants.${variant}.level_models}
  refiner: false

variants:
  full: {level_models: 1}
  no_siblings: {level_models: 1, siblings: false}
  no_neighbours: {level_models: 1, neighbours: false}
  no_ancestors: {level_models: 1, ancestors: false}
  no_surface: {level_models: 1, surface: false}
  per_level: {level_models: 4}

trainer:
  max_steps: 1000
  precision: bf16-mixed
checkpoint_every_steps: 500
callbacks:
  evaluation: null
  profile: null

hydra:
  sweep:
    subdir: ${variant}
