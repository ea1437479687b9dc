"""The literature's conventions for the quantization step and the PSNR peak. Their results do not compare."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pcc.errors import PccError
from pcc.geometry.grid import is_integral, measure_longest_side
from pcc.metrics import Surface

_KITTI_PEAK = 59.70  # meters
_MAX_ORIGIN_DISTANCE = 2**20  # in steps; a more distant cloud is translated, identically for every codec


def _measure_radius(xyz: np.ndarray) -> float:
    return float(np.abs(xyz - xyz.mean(axis=0, dtype=np.float64)).max())


def _compute_millimeter_step(xyz: np.ndarray, depth: int) -> float:
    return 2.0 ** (18 - depth) / 1000


def _compute_normalized_step(xyz: np.ndarray, depth: int) -> float:
    return 2 * _measure_radius(xyz) / (2**depth - 1)


def _compute_min_corner(xyz: np.ndarray) -> np.ndarray:
    return xyz.min(axis=0).astype(np.float64)


def _compute_normalized_corner(xyz: np.ndarray) -> np.ndarray:
    return xyz.mean(axis=0, dtype=np.float64) - _measure_radius(xyz)


def _require_integers(xyz: np.ndarray) -> np.ndarray:
    if not is_integral(xyz):
        raise PccError("convention=mpeg_voxel requires integer coordinates; convention=native accepts any")
    return xyz


@dataclass(frozen=True)
class Convention:
    """All lengths are in the units of the file, and PSNR is always 10 log10(3 peak^2 / MSE).

    Attributes:
        compute_step: Maps coordinates and an octree depth to the quantization step.
        compute_peak: Maps the reference to the PSNR peak. None selects the default peak of the metrics.
        compute_grid_point: Maps coordinates to any one point of the quantization grid.
        prepare_reference: Maps the file's coordinates to those that distortion is measured against.
    """

    compute_step: Callable[[np.ndarray, int], float]
    compute_peak: Callable[[Surface], float] | None = None
    compute_grid_point: Callable[[np.ndarray], np.ndarray] = lambda xyz: np.zeros(3)
    prepare_reference: Callable[[np.ndarray], np.ndarray] = lambda xyz: xyz

    def compute_offset(self, xyz: np.ndarray, step: float | None) -> np.ndarray | None:
        """Return the translation to subtract from `xyz` so that the grid lies on multiples of `step`.

        It is less than a step unless the cloud is very distant, so a LiDAR sensor stays near the origin.
        """
        if not step:
            return None
        offset, corner = self.compute_grid_point(xyz) % step, np.floor(_compute_min_corner(xyz) / step)
        if np.abs(corner).max() > _MAX_ORIGIN_DISTANCE:
            offset += corner * step
        return offset if offset.any() else None


CONVENTIONS = {
    "native": Convention(lambda xyz, depth: measure_longest_side(xyz) / (2**depth - 1)),
    "mpeg_voxel": Convention(
        lambda xyz, depth: 2.0 ** max(int(np.abs(xyz).max()).bit_length() - depth, 0),
        prepare_reference=_require_integers,
    ),
    "kitti_mpeg": Convention(
        _compute_millimeter_step,
        lambda _: 30.0,
        prepare_reference=lambda xyz: np.rint(xyz.astype(np.float64) * 1000) / 1000,
    ),
    "millimeter": Convention(  # multiplies as decoders do, so that a 1 mm grid is exactly lossless
        _compute_millimeter_step,
        lambda _: _KITTI_PEAK,
        prepare_reference=lambda xyz: np.rint(xyz.astype(np.float64) * 1000) * 0.001,
    ),
    "kitti_reno": Convention(_compute_millimeter_step, lambda _: _KITTI_PEAK),
    "kitti_ehem": Convention(lambda _, depth: 400 / (2**depth - 1), lambda _: _KITTI_PEAK),
    "kitti_octattention": Convention(
        _compute_normalized_step, lambda surface: _measure_radius(surface.xyz), _compute_normalized_corner
    ),
    "kitti_voxelcontext": Convention(
        _compute_normalized_step,
        lambda surface: _measure_radius(surface.xyz) / math.sqrt(3),
        _compute_normalized_corner,
    ),
    "kitti_pccs": Convention(
        lambda xyz, depth: measure_longest_side(xyz) / 2**depth, lambda _: _KITTI_PEAK, _compute_min_corner
    ),
}


def get_convention(name: str) -> Convention:
    """Return the convention `name`, or raise a `PccError` that lists the valid names."""
    if name not in CONVENTIONS:
        raise PccError(f"unknown convention {name!r}; the conventions are {', '.join(CONVENTIONS)}")
    return CONVENTIONS[name]
