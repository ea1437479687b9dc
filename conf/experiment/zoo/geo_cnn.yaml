# @package _global_
defaults:
  - zoo/stages
  - override /data: meshes
  - override /codec: geo_cnn
  - _self_

stages:
  geo_cnn-base: {rate: r4, seed: 0, steps: 3000, lr: 1e-3, init: null,
                 crop: 32, batch: 3, crops: 8192, min_points: 200, quantiser: noise}
  geo_cnn-r4: {rate: r4, seed: 1, steps: 700, lr: 7e-4, init: "${zoo}/geo_cnn-base/model.safetensors"}
  geo_cnn-r3: {rate: r3, seed: 2, steps: 900, lr: 1e-3, init: "${zoo}/geo_cnn-r4/model.safetensors"}
  geo_cnn-r2: {rate: r2, seed: 3, steps: 700, lr: 1e-3, init: "${zoo}/geo_cnn-r3/model.safetensors"}
  geo_cnn-r1: {rate: r1, seed: 4, steps: 1100, lr: 1e-3, init: "${zoo}/geo_cnn-r2/model.safetensors"}

codec:
  alpha: 0.75  # version 2's value; version 1's 0.9 thickens the surface at the fixed threshold
  quantiser: ${oc.select:stages.${stage}.quantiser,round}
data:
  crop_size: ${oc.select:stages.${stage}.crop,64}
  batch_size: ${oc.select:stages.${stage}.batch,1}
  crops: ${oc.select:stages.${stage}.crops,8192}
  min_points: ${oc.select:stages.${stage}.min_points,500}
module:
  rate_warmup_steps: 1000
trainer:
  precision: bf16-mixed
