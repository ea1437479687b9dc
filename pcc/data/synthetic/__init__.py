"""Procedural surfaces and simulated LiDAR sweeps, so that training needs no download."""
