# @package data
areas: [50000, 1000000]  # each crop scales its mesh to a surface area in this range, in square voxels
val_area: 100000  # the surface area of a validation mesh
rays: [2, 3, 4]  # each crop draws one rasterization density; more rays per voxel give a thicker surface
resampled: 0  # the probability that a crop is instead rounded from finer, subsampled and noisy points
