# @package _global_
# input= is a directory of sweeps. Under this convention, depths 10 to 14 are steps of 256 to 16 mm.
name: KITTI
convention: kitti_reno
depths: [10, 11, 12, 13, 14]
anchors: [gpcc]
published: [reno, sparsepcgc, unicorn_v1, octattention]  # each is drawn only under its own convention
model_settings: {depth: "${depths}"}
curves:
  causal_octree_best: {effort: best, depth: "${depths}"}
  causal_octree_fast: {effort: fast, depth: "${depths}"}
  sibling_octree: {model: sibling_octree-small, depth: "${depths}"}
  sibling_octree_refined: {model: sibling_octree-small, decode_options: {refine: true}, depth: "${depths}"}
  gpcc: {anchor: gpcc, preset: smallest, depth: "${depths}"}
  draco: {anchor: draco, depth: "${depths}"}
