# @package _global_
# input= is a directory of voxelized frames.
name: 8iVFB
convention: mpeg_voxel
anchors: [gpcc_octree, gpcc_trisoup]
published: [pcgcv2, adlpcc, pcc_geo_cnn_v2, sparsepcgc, unicorn_v3]
curves:
  causal_octree_best: {effort: best, bpp: [0.02, 0.045, 0.1, 0.2, 0.3]}
  causal_octree_fast: {effort: fast, bpp: [0.02, 0.045, 0.1, 0.2, 0.3]}
  pcgc: {model: [pcgc-r1, pcgc-r2, pcgc-r4, pcgc-r6]}
  adlpcc: {model: [adlpcc-r0, adlpcc-r1, adlpcc-r2, adlpcc-r3]}
  geo_cnn: {model: [geo_cnn-r1, geo_cnn-r2, geo_cnn-r3, geo_cnn-r4]}
  lut_sr: {model: lut_sr, options: {scale: [1/4, 1/2, 3/4, 7/8, 15/16]}}
  gpcc_octree: {anchor: gpcc, preset: smallest, scale: [0.125, 0.25, 0.5, 0.75, 0.875, 0.9375]}
  gpcc_trisoup: {anchor: gpcc, preset: smallest, trisoup: [5, 4, 3, 2]}
  gpcc_lut_sr: {anchor: gpcc, preset: smallest, lut_sr: true, scale: [0.25, 0.5, 0.75, 0.875]}
  draco: {anchor: draco, scale: [0.125, 0.25, 0.5, 0.75]}
