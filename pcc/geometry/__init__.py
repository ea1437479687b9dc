"""Voxel grids, Morton order, octrees, neighbor search, normals and mesh voxelization."""
