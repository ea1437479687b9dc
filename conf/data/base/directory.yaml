# @package data
root: ???  # the directory of training files, searched recursively
val_root: null  # null uses the `val` directories below root, or else val_fraction of the files
val_fraction: 0.05  # selected by a hash of the relative paths
