name: exact
weight: 1  # the weight of a lossless codec's auxiliary losses
