# @package _global_
defaults:
  - zoo/stages
  - override /data: meshes
  - override /codec: adlpcc
  - _self_

# One alpha model trains on small crops and is fine-tuned at descending rates. Each then initializes two.
stages:
  adlpcc-base: {rate: r5, seed: 0, steps: 5000, lr: 1e-3, alphas: [0.7], init: null,
                crop: 32, batch: 3, crops: 8192, min_points: 200, quantiser: noise, dtype: float32}
  adlpcc-s3: {rate: r3, seed: 1, steps: 900, lr: 1e-3, alphas: [0.7], init: "${zoo}/adlpcc-base/model.safetensors"}
  adlpcc-s2: {rate: r2, seed: 2, steps: 700, lr: 1e-3, alphas: [0.7], init: "${zoo}/adlpcc-s3/model.safetensors"}
  adlpcc-s1: {rate: r1, seed: 3, steps: 900, lr: 1e-3, alphas: [0.7], init: "${zoo}/adlpcc-s2/model.safetensors"}
  adlpcc-s0: {rate: r0, seed: 4, steps: 900, lr: 1e-3, alphas: [0.7], init: "${zoo}/adlpcc-s1/model.safetensors"}
  adlpcc-r3: {rate: r3, seed: 5, steps: 200, lr: 3e-4, init: "${zoo}/adlpcc-s3/model.safetensors"}
  adlpcc-r2: {rate: r2, seed: 6, steps: 200, lr: 3e-4, init: "${zoo}/adlpcc-s2/model.safetensors"}
  adlpcc-r1: {rate: r1, seed: 7, steps: 200, lr: 3e-4, init: "${zoo}/adlpcc-s1/model.safetensors"}
  adlpcc-r0: {rate: r0, seed: 8, steps: 200, lr: 3e-4, init: "${zoo}/adlpcc-s0/model.safetensors"}

codec:
  alphas: ${oc.select:stages.${stage}.alphas,[0.6,0.75]}
  quantiser: ${oc.select:stages.${stage}.quantiser,round}
data:
  crop_size: ${oc.select:stages.${stage}.crop,64}
  batch_size: ${oc.select:stages.${stage}.batch,1}
  crops: ${oc.select:stages.${stage}.crops,8192}
  min_points: ${oc.select:stages.${stage}.min_points,500}
export:
  dtype: ${oc.select:stages.${stage}.dtype,float16}
module:
  rate_warmup_steps: 1000
trainer:
  precision: bf16-mixed
