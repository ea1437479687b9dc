"""The learned codec for LiDAR sweeps. README.md describes its data flow and stream syntax."""
