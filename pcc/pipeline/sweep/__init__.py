"""LiDAR sweeps as whole clouds: the sensor model, the range image codec and their attribute columns."""
