# @package _global_
defaults:
  - /experiment/zoo/gpu/base
  - override /data: meshes
  - _self_

stages:
  pcgc-gpu-r7: {rate: r7, seed: 7, seconds: 315, lr: 1.5e-3, init: pcgc-r6}
  pcgc-gpu-r6: {rate: r6, seed: 8, seconds: 85, lr: 7e-4, init: "${zoo}/pcgc-gpu-r7/model.safetensors"}
  pcgc-gpu-r5: {rate: r5, seed: 9, seconds: 85, lr: 7e-4, init: "${zoo}/pcgc-gpu-r6/model.safetensors"}
  pcgc-gpu-r4: {rate: r4, seed: 10, seconds: 125, lr: 1e-3, init: "${zoo}/pcgc-gpu-r5/model.safetensors"}
  pcgc-gpu-r3: {rate: r3, seed: 11, seconds: 140, lr: 1e-3, init: "${zoo}/pcgc-gpu-r4/model.safetensors"}
  pcgc-gpu-r2: {rate: r2, seed: 12, seconds: 140, lr: 1e-3, init: "${zoo}/pcgc-gpu-r3/model.safetensors"}
  pcgc-gpu-r1: {rate: r1, seed: 13, seconds: 85, lr: 1e-3, init: "${zoo}/pcgc-gpu-r2/model.safetensors"}

codec:
  quantiser: round
data:
  crops: 12288
  crop_size: 96
  batch_size: 6
