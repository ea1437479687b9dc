"""Components of the codecs that convolve dense voxel blocks: layers, entropy models and thresholds."""
