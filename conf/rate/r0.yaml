name: r0
weight: ${rates.r0}  # the Lagrange multiplier, from the codec's `rates`
