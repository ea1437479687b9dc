name: r6
weight: ${rates.r6}  # the Lagrange multiplier, from the codec's `rates`
