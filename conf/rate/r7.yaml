name: r7
weight: ${rates.r7}  # the Lagrange multiplier, from the codec's `rates`
