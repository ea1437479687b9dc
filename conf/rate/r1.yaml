name: r1
weight: ${rates.r1}  # the Lagrange multiplier, from the codec's `rates`
