"""Rate-distortion results from the literature, which are always labeled as published."""

PUBLISHED_SUFFIX = " (published)"
DATASET_MEAN = "mean"  # the `cloud` of a row that is an average over a data set
