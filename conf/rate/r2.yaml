name: r2
weight: ${rates.r2}  # the Lagrange multiplier, from the codec's `rates`
