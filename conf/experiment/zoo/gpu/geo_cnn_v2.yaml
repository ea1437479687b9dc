# @package _global_
defaults:
  - /experiment/zoo/gpu/base
  - override /data: meshes
  - override /codec: geo_cnn_v2
  - _self_

# The base stage learns on small crops, above the highest rate so that latent channels stay active.
# Every rate point trains on the block size that is coded.
stages:
  geo_cnn_v2-base: {rate: base, seed: 0, seconds: 315, lr: 1e-3, init: null,
                    crop: 32, batch: 24, min_points: 200, quantiser: noise}
  geo_cnn_v2-r5: {rate: r5, seed: 1, seconds: 210, lr: 7e-4, init: "${zoo}/geo_cnn_v2-base/model.safetensors"}
  geo_cnn_v2-r4: {rate: r4, seed: 2, seconds: 125, lr: 6e-4, init: "${zoo}/geo_cnn_v2-r5/model.safetensors"}
  geo_cnn_v2-r3: {rate: r3, seed: 3, seconds: 125, lr: 6e-4, init: "${zoo}/geo_cnn_v2-r4/model.safetensors"}
  geo_cnn_v2-r2: {rate: r2, seed: 4, seconds: 125, lr: 6e-4, init: "${zoo}/geo_cnn_v2-r3/model.safetensors"}
  geo_cnn_v2-r1: {rate: r1, seed: 5, seconds: 105, lr: 6e-4, init: "${zoo}/geo_cnn_v2-r2/model.safetensors"}

rates:
  base: 1.6e-2
codec:
  quantiser: ${oc.select:stages.${stage}.quantiser,round}
data:
  crops: 24576
  crop_size: ${oc.select:stages.${stage}.crop,64}
  batch_size: ${oc.select:stages.${stage}.batch,6}
  min_points: ${oc.select:stages.${stage}.min_points,500}
module:
  rate_warmup_steps: 4000
trainer:
  benchmark: true
