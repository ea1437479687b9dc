name: r4
weight: ${rates.r4}  # the Lagrange multiplier, from the codec's `rates`
