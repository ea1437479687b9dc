# @package _global_
defaults:
  - /experiment/zoo/gpu/base
  - override /data: meshes
  - override /codec: adlpcc
  - _self_

# One alpha model descends the rates (the `s` stages), and each rate point forks it into three.
stages:
  adlpcc-base: {rate: r5, seed: 0, seconds: 400, lr: 1e-3, alphas: [0.55], batch: 8, init: null, quantiser: noise}
  adlpcc-s3: {rate: r3, seed: 1, seconds: 160, lr: 7e-4, alphas: [0.55], batch: 8, init: "${zoo}/adlpcc-base/model.safetensors"}
  adlpcc-s2: {rate: r2, seed: 2, seconds: 180, lr: 7e-4, alphas: [0.55], batch: 8, init: "${zoo}/adlpcc-s3/model.safetensors"}
  adlpcc-s1: {rate: r1, seed: 3, seconds: 180, lr: 7e-4, alphas: [0.6], batch: 8, init: "${zoo}/adlpcc-s2/model.safetensors"}
  adlpcc-gpu-r4: {rate: r4, seed: 4, seconds: 125, lr: 2e-4, init: "${zoo}/adlpcc-base/model.safetensors"}
  adlpcc-gpu-r3: {rate: r3, seed: 5, seconds: 95, lr: 1.5e-4, init: "${zoo}/adlpcc-s3/model.safetensors"}
  adlpcc-gpu-r2: {rate: r2, seed: 6, seconds: 95, lr: 1.5e-4, init: "${zoo}/adlpcc-s2/model.safetensors"}
  adlpcc-gpu-r1: {rate: r1, seed: 7, seconds: 75, lr: 1.5e-4, alphas: [0.5, 0.6, 0.7], init: "${zoo}/adlpcc-s1/model.safetensors"}

codec:
  alphas: ${oc.select:stages.${stage}.alphas,[0.5,0.55,0.65]}
  quantiser: ${oc.select:stages.${stage}.quantiser,round}
data:
  crops: 24576
  batch_size: ${oc.select:stages.${stage}.batch,4}
module:
  rate_warmup_steps: 3000
trainer:
  benchmark: true
