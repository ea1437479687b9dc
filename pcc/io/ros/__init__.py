"""The PointCloud2 topics of ROS 1 bags, ROS 2 bags and MCAP files, as sequences of sweeps."""
