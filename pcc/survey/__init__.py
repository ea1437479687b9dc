"""Lossless coding of LiDAR surveys in acquisition order. README.md describes the method and the syntax."""
