"""A cloud's coordinates in the form that the sensor model takes."""

import math
import struct
from dataclasses import dataclass

import numpy as np

from pcc.cloud import PointCloud
from pcc.errors import StreamError

_LATTICE = struct.Struct("<4d")  # the scale, and the offset of each axis


@dataclass(frozen=True)
class SensorPoints:
    """A LAS file's coordinates are its integers, so that an error bound holds in the file that is written.

    Attributes:
        values: (N, 3) coordinates.
        unit: The cloud's units, taken as metres, per unit of `values`.
        origin: The sensor's position, in `values`.
        lattice: The section that converts `values` back, or empty if they are the cloud's own.
    """

    values: np.ndarray
    unit: float = 1.0
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    lattice: bytes = b""


def convert_to_sensor_points(cloud: PointCloud) -> SensorPoints | None:
    """Return None for LAS coordinates whose axes have different scales."""
    try:
        scales, offsets = (
            np.array(cloud.metadata["las"][key], np.float64).reshape(3) for key in ("scales", "offsets")
        )
    except (LookupError, TypeError, ValueError):
        return SensorPoints(cloud.xyz)
    if not (0 < (scale := float(scales[0])) < math.inf and (scales == scale).all()):
        return None
    with np.errstate(all="ignore"):
        integers = np.rint((cloud.xyz - offsets) / scale).astype(np.int32)
    lattice = _LATTICE.pack(scale, *offsets)
    if convert_from_lattice(integers, lattice).tobytes() != cloud.xyz.tobytes():  # they were edited
        return SensorPoints(cloud.xyz)
    x, y, z = (0 - offsets / scale).tolist()
    return SensorPoints(integers, scale, (x, y, z), lattice)


def convert_from_lattice(values: np.ndarray, lattice: bytes) -> np.ndarray:
    """Return the cloud's coordinates, given the `values` and `lattice` of its `SensorPoints`."""
    if not lattice:
        return values
    if len(lattice) != _LATTICE.size:
        raise StreamError(f"the sweep's lattice section has {len(lattice)} bytes, not {_LATTICE.size}")
    scale, *offsets = _LATTICE.unpack(lattice)
    with np.errstate(all="ignore"):
        return values * scale + np.array(offsets)
