# @package _global_
defaults:
  - zoo/stages
  - override /data: meshes
  - _self_

stages:
  pcgc-base: {rate: r6, seed: 0, steps: 9000, lr: 2e-3, init: null, quantiser: noise, crop: 64, batch: 2}
  pcgc-r6: {rate: r6, seed: 1, steps: 1200, lr: 1e-3, init: "${zoo}/pcgc-base/model.safetensors"}
  pcgc-r4: {rate: r4, seed: 2, steps: 2400, lr: 1e-3, init: "${zoo}/pcgc-r6/model.safetensors"}
  pcgc-r2: {rate: r2, seed: 4, steps: 2600, lr: 1e-3, init: "${zoo}/pcgc-r4/model.safetensors"}
  pcgc-r1: {rate: r1, seed: 5, steps: 1000, lr: 1e-3, init: "${zoo}/pcgc-r2/model.safetensors"}

codec:
  quantiser: ${oc.select:stages.${stage}.quantiser,round}
data:
  crop_size: ${oc.select:stages.${stage}.crop,96}
  batch_size: ${oc.select:stages.${stage}.batch,1}
module:
  rate_warmup_steps: 3000
