"""Evaluation of codecs on real bitstreams: rate, distortion, computational cost and error images."""
