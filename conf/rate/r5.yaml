name: r5
weight: ${rates.r5}  # the Lagrange multiplier, from the codec's `rates`
