"""The integer grid between a file's coordinates and a codec."""

from dataclasses import dataclass, field

import numpy as np

from pcc.errors import PccError, require_positive
from pcc.geometry.morton import argsort_morton, compute_bounds, morton_unique
from pcc.jit import jit_alloc

GRID_BITS = 32
_DEFAULT_GRID_BITS = 10


@dataclass(frozen=True)
class Grid:
    """A uniform grid on which voxel v lies at (v + origin) * step, in the input's units."""

    step: float = 1.0
    origin: tuple[int, int, int] = (0, 0, 0)

    def compute_positions(self, voxels: np.ndarray, dtype: str = "f8") -> np.ndarray:
        """Return the (N, 3) positions of voxels, in the input's units.

        Args:
            voxels: (N, 3) integer voxel coordinates.
            dtype: The NumPy type code of the result. float64 is used if this type would round a position.
        """
        origin = np.array(self.origin, np.float64)
        if dtype == "f4" and _write_positions(
            voxels, origin, self.step, narrow := np.empty(voxels.shape, np.float32)
        ):
            return narrow
        _write_positions(voxels, origin, self.step, wide := np.empty(voxels.shape, np.float64))
        if dtype in ("f4", "f8"):
            return wide
        with np.errstate(invalid="ignore", over="ignore"):
            narrow = wide.astype(dtype)
        return narrow if (narrow == wide).all() else wide


@jit_alloc
def _write_positions(voxels: np.ndarray, origin: np.ndarray, step: float, output: np.ndarray) -> bool:
    """Write the positions to `output`. Return False as soon as its dtype rounds one."""
    for row in range(len(voxels)):
        for axis in range(3):
            output[row, axis] = position = (voxels[row, axis] + origin[axis]) * step
            if output[row, axis] != position:
                return False
    return True


@dataclass(frozen=True)
class Voxels:
    """The input and output of a geometry codec.

    Attributes:
        xyz: (N, 3) int64 voxel coordinates: non-negative, distinct and in Morton order.
        grid: The grid that maps them to positions.
        attributes: An (N,) array for each of the codec's `learned_attributes`.
    """

    xyz: np.ndarray
    grid: Grid = Grid()
    attributes: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.xyz)

    def select_rows(self, rows: np.ndarray) -> "Voxels":
        """Return the voxels at the indices `rows`, with their attributes."""
        return Voxels(
            self.xyz[rows], self.grid, {name: values[rows] for name, values in self.attributes.items()}
        )

    def move_to(self, xyz: np.ndarray) -> "Voxels":
        """Return the voxels at the distinct new coordinates `xyz`, sorted again, on the default grid."""
        if not self.attributes:
            return Voxels(morton_unique(xyz))
        return Voxels(xyz, attributes=self.attributes).select_rows(argsort_morton(xyz))


def is_integral(xyz: np.ndarray) -> bool:
    """Return whether every value of `xyz` is an integer."""
    return xyz.dtype.kind in "iu" or bool((xyz == np.rint(xyz)).all())


def require_finite(xyz: np.ndarray, advice: str = "") -> None:
    """Raise PccError if the (N, 3) `xyz` holds NaN or infinity. `advice` is appended to the message."""
    if not np.isfinite(xyz).all():
        rows = np.flatnonzero(~np.isfinite(xyz).all(axis=1))
        raise PccError(
            f"{len(rows)} points have NaN or infinite coordinates, the first in row {rows[0]}{advice}"
        )


def measure_longest_side(xyz: np.ndarray) -> float:
    """Return the longest side of the bounding box of the (N, 3) `xyz`, or 0 if it is empty."""
    if len(xyz) == 0:
        return 0.0
    low, high = compute_bounds(xyz)
    return float((high.astype(np.float64) - low).max())


def fit_bounding_box_step(xyz: np.ndarray) -> float:
    """Return 1 if `xyz` is integral, and otherwise the step of a 10-bit grid over its bounding box."""
    require_finite(xyz)
    if is_integral(xyz):
        return 1.0
    return (measure_longest_side(xyz) or float(np.abs(xyz).max())) / (2**_DEFAULT_GRID_BITS - 1)


def voxelise(xyz: np.ndarray, step: float, alignment: int = 1) -> Voxels:
    """Quantize points to a grid and merge the duplicates.

    Args:
        xyz: (N, 3) finite coordinates.
        step: The quantization step, in the units of `xyz`.
        alignment: The grid's origin is a multiple of this number of voxels.

    Raises:
        PccError: A coordinate is not finite, or `step` is too small for a 32-bit grid to hold the cloud.
    """
    step = require_positive("the step", step)
    require_finite(xyz)
    if len(xyz) == 0:
        return Voxels(np.empty((0, 3), np.int64), Grid(step))
    xyz = _convert_to_float(xyz)
    with np.errstate(over="ignore"):
        low, high = np.rint(_compute_min_max(xyz) / step)
    if max(-low.min(), high.max()) >= 2**53:
        raise PccError(f"coordinates are too large to count in steps of {step:g}; use a larger step")
    origin = np.floor(low / alignment) * alignment
    if (high - origin).max() >= 2**GRID_BITS:
        raise PccError(f"the cloud spans more than 2^{GRID_BITS} steps of {step:g}; use a larger step")
    x, y, z = map(int, origin)
    grid = Grid(step, (x, y, z))
    return Voxels(morton_unique(compute_voxel_coordinates(grid, xyz), overwrite=True), grid)


def compute_voxel_coordinates(grid: Grid, xyz: np.ndarray) -> np.ndarray:
    """Return the (N, 3) int64 voxel of each point of `xyz`, on a `grid` that holds them all."""
    _quantize_points(
        _convert_to_float(xyz),
        grid.step,
        np.array(grid.origin, np.float64),
        voxel_coordinates := np.empty(xyz.shape, np.int64),
    )
    return voxel_coordinates


def _convert_to_float(xyz: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(xyz, np.float32 if xyz.dtype == np.float32 else np.float64)


@jit_alloc
def _compute_min_max(xyz: np.ndarray) -> np.ndarray:
    low = high = xyz[0, 0], xyz[0, 1], xyz[0, 2]
    for row in range(len(xyz)):
        x, y, z = xyz[row, 0], xyz[row, 1], xyz[row, 2]
        low = min(low[0], x), min(low[1], y), min(low[2], z)
        high = max(high[0], x), max(high[1], y), max(high[2], z)
    return np.array((low, high), np.float64)


@jit_alloc
def _quantize_points(xyz: np.ndarray, step: float, origin: np.ndarray, voxel_coordinates: np.ndarray) -> None:
    for row in range(len(xyz)):
        for axis in range(3):
            voxel_coordinates[row, axis] = np.rint(xyz[row, axis] / step) - origin[axis]
