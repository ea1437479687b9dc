# @package data
crops: 8192  # the total over all training files; they are sampled once and cached
crop_size: 64  # the side of a crop, in voxels
min_points: 500  # crops with fewer voxels are discarded
batch_size: 4  # per device
augment: true  # each draw applies a random one of the cube's 48 symmetries
workers: 0  # data loader processes; 0 loads in the main process
seed: ${seed}
