"""Attribute coding, given the decoded geometry: lossless for any attribute, and lossy for color."""

COLOR_QPS = range(4, 52)  # the quantization parameters of lossy color
