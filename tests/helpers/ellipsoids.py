import numpy as np


def sample_ellipsoid(radii, seed=0, count=3000):
    directions = np.random.default_rng(seed).normal(size=(count, 3))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True) * radii
