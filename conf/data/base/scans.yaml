# @package data
crops: 512  # augmented copies of uncropped scans, cached; every scan gets at least one
crop_size: null
min_points: 1
batch_size: 2
turn: 1  # the probability that a copy is rotated by a random angle about z
steps: [0.03, 0.12]  # the log-uniform range of each copy's quantization step, in the files' units
step: 0.064  # the quantization step of validation scans
relative: false  # true measures `steps` in each scan's median nearest-neighbor distance
varied: 0  # the probability that a copy is subsampled and stretched to imitate another sensor
most_voxels: null  # a larger copy is reduced to this many consecutive voxels in Morton order
