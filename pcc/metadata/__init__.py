"""The parts of a cloud's metadata that `PointCloud` itself interprets: LAS records and the CRS."""
