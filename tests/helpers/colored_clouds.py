"""Synthetic clouds with color, and comparisons of their rows."""

import numpy as np

import pcc
from pcc.testing import sphere


def pack_rows(cloud):
    """Return the bytes of each point with all its attributes."""
    columns = (cloud.xyz, *cloud.attributes.values())
    return [b"".join(values[row : row + 1].tobytes() for values in columns) for row in range(len(cloud))]


def get_schema(cloud):
    return cloud.xyz.dtype, [(name, values.dtype, values.shape) for name, values in cloud.attributes.items()]


def create_colored_cloud(xyz):
    """Return a cloud with smooth color, and with labels whose means are not valid labels."""
    rgb = np.rint(127 + 120 * np.sin(xyz / [7, 11, 5])).astype(np.uint8)
    label = np.where(xyz[:, 0] % 7 < 3, 10, 250).astype(np.uint8)
    return pcc.PointCloud(xyz, dict(zip(("red", "green", "blue"), rgb.T, strict=True)) | {"label": label})


CHANNELS = ("red", "green", "blue")


def create_colored_sphere(dtype, low, high):
    xyz = sphere(10)
    rgb = low + (high - low) * (xyz / 20)
    rgb = (rgb if np.dtype(dtype).kind == "f" else np.rint(rgb)).astype(dtype)
    return pcc.PointCloud(xyz, dict(zip(CHANNELS, rgb.T.copy(), strict=True)))
