"""Any cloud within a Euclidean error bound: rounding to a lattice, followed by lossless coding."""

import math
from dataclasses import replace

import numpy as np

from pcc.attributes.lossless.integer_mapping import map_to_integers
from pcc.pipeline.methods.base import EncodedGeometry, Tile
from pcc.pipeline.methods.lossless import LosslessMethod, get_las_lattices

_MARGIN = 1 - 1e-9  # keeps the bound for a caller whose distance formula rounds differently


class BoundedMethod(LosslessMethod):
    """Keeps every point, with its attributes, within `max_error`. `LosslessMethod` decodes the stream."""

    def encode(self, tile: Tile) -> EncodedGeometry | None:
        if (max_error := self.config.max_error) is None:
            return None
        xyz, las_lattices = tile.cloud.xyz, get_las_lattices(tile.cloud)
        xyz = xyz.astype(xyz.dtype.newbyteorder("="), copy=False)
        axes = [
            _round_axis(
                values, max_error * _MARGIN / math.sqrt(3), las_lattices[axis] if las_lattices else None
            )
            for axis, values in enumerate(xyz.T)
        ]
        cloud = replace(tile.cloud, xyz=np.column_stack([values for values, _ in axes]))
        use_octree = True if self.config.loaded_model else None
        return self.encode_points(cloud, use_octree, [lattice for _, lattice in axes])


def _round_axis(
    values: np.ndarray, max_error: float, las_lattice: tuple[float, float] | None
) -> tuple[np.ndarray, tuple[float, float] | None]:
    """Return values within `max_error` of `values` in the same type, and their lattice's step and offset.

    Integers and LAS coordinates stay on their own lattice, since no other can be written to their file.
    """
    is_float, offset = values.dtype.kind == "f", las_lattice[1] if las_lattice else 0.0
    with np.errstate(all="ignore"):
        exact = values.astype(np.float64)
        max_magnitude = np.abs(exact[np.isfinite(exact)]).max(initial=0)
        if not is_float and max_magnitude >= 2**52:  # float64 could not verify the bound
            return values, None
        resolution = float(np.spacing(values.dtype.type(max_magnitude))) if is_float else 0.0
        tolerance = min(max_error - min(resolution, max_error / 2), 2.0**52)
        if las_lattice or not is_float:
            unit = abs(las_lattice[0]) if las_lattice else 1.0
            step = unit * (2 * float(np.floor(np.divide(tolerance, unit))) + 1)
        else:
            mapping = map_to_integers(values).mapping
            unit, step = mapping.scale / mapping.divisor, 2 * tolerance
        if not step > unit:
            return values, las_lattice
        rounded = (np.rint((exact - offset) / step) * step + offset + 0.0).astype(values.dtype)
        return np.where(np.abs(rounded - exact) <= max_error, rounded, values), (step, offset)
