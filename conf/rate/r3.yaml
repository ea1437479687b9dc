name: r3
weight: ${rates.r3}  # the Lagrange multiplier, from the codec's `rates`
