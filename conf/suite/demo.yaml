# @package _global_
# Generated shapes, so it needs no data and no external program.
name: demo
input: null
convention: mpeg_voxel
save_decoded: true
anchors: [draco]
curves:
  causal_octree: {bpp: [0.05, 0.1, 0.2, 0.4]}
  pcgc: {model: [pcgc-r1, pcgc-r2, pcgc-r4, pcgc-r6]}
  adlpcc: {model: [adlpcc-r0, adlpcc-r1, adlpcc-r2]}
  geo_cnn: {model: [geo_cnn-r1, geo_cnn-r2, geo_cnn-r3]}
  draco: {anchor: draco, scale: [0.125, 0.25, 0.5, 0.75, 0.875]}
