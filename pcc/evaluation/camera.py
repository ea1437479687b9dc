"""An orthographic camera that is fitted to a cloud."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pcc.cloud import as_cloud
from pcc.errors import PccError, require_positive
from pcc.geometry.grid import is_integral, measure_longest_side
from pcc.geometry.morton import compute_bounds

_IMAGE_SIZES = range(64, 8193)
# Rotations from a file's axes to right, up and towards the viewer.
_UP_ROTATIONS = {
    "x": ((0, -1, 0), (1, 0, 0), (0, 0, 1)),
    "-x": ((0, 1, 0), (-1, 0, 0), (0, 0, 1)),
    "y": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "-y": ((1, 0, 0), (0, -1, 0), (0, 0, -1)),
    "z": ((1, 0, 0), (0, 0, 1), (0, -1, 0)),
    "-z": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
}
_FILL_FRACTION = 0.94  # of the image's side


@dataclass(frozen=True)
class Camera:
    center: np.ndarray  # (3,), in the cloud's units
    up: str
    azimuth: float  # degrees
    elevation: float
    scale: float = 1  # pixels per unit
    width: int = 0
    height: int = 0

    def compute_rotation(self) -> np.ndarray:
        """Return the (3, 3) matrix whose rows point right, up and towards the viewer."""
        azimuth, elevation = math.radians(self.azimuth), math.radians(self.elevation)
        yaw = [
            (math.cos(azimuth), 0, -math.sin(azimuth)),
            (0, 1, 0),
            (math.sin(azimuth), 0, math.cos(azimuth)),
        ]
        pitch = [
            (1, 0, 0),
            (0, math.cos(elevation), -math.sin(elevation)),
            (0, math.sin(elevation), math.cos(elevation)),
        ]
        return np.array(pitch) @ yaw @ _UP_ROTATIONS[self.up]

    def rotate_about_up_axis(self, degrees: float) -> "Camera":
        """Return the camera with `degrees` added to its azimuth."""
        return replace(self, azimuth=self.azimuth + degrees)


def fit_camera(
    points: Any,
    size: int = 1080,
    *,
    up: str | None = None,
    azimuth: float | None = None,
    elevation: float | None = None,
    zoom: float = 1,
    turning: bool = False,
) -> Camera:
    """Return a camera that frames a cloud. A few distant outliers of a scan are left outside the frame.

    Args:
        points: A PointCloud or an (N, 3) array, with finite coordinates.
        size: The longer side of the image, in pixels.
        up: The vertical axis: x, y, z, -x, -y or -z. By default it is inferred.
        azimuth: The rotation about the vertical axis, in degrees. By default the wider side is shown.
        elevation: In degrees. The default is 0 for a human figure and 35 for a scan.
        zoom: The magnification. At 1, the cloud fills the frame.
        turning: Keep the cloud in the frame at every azimuth.
    """
    if size not in _IMAGE_SIZES:
        raise PccError(f"the size must be from {_IMAGE_SIZES[0]} to {_IMAGE_SIZES[-1]} pixels, not {size}")
    if up not in (None, *_UP_ROTATIONS):
        raise PccError(f"up must be one of {', '.join(_UP_ROTATIONS)}, not {up!r}")
    if not math.isfinite((azimuth or 0) + (elevation or 0)):
        raise PccError("the azimuth and the elevation must be finite")
    cloud = as_cloud(points)
    xyz = cloud.xyz.astype(np.float64)
    low, high = np.quantile(xyz[:: len(xyz) // 50_000 + 1], (0.01, 0.99), axis=0)
    depths = xyz[:, 2]
    depth_sign = np.sign(depths[0]) * ("shape" in cloud.metadata and depths.min() * depths.max() > 0)
    up = (
        up or {1: "-y", -1: "y"}.get(depth_sign) or _infer_up_axis(xyz, high - low)
    )  # a depth camera looks along z
    margin = 0.1 * (high - low).max()
    if 0 < 15 * margin < measure_longest_side(xyz) and (up == "z" or not is_integral(xyz)):
        xyz = xyz[((xyz >= low - margin) & (xyz <= high + margin)).all(axis=1)]
    extent_x, extent_y, extent_z = np.abs(np.array(_UP_ROTATIONS[up]) @ (high - low))
    if azimuth is None:
        azimuth = 90 if extent_x < extent_z / 2 and not depth_sign else 0
    if elevation is None:
        elevation = 35 if (up == "z" or extent_y < min(extent_x, extent_z) / 2) and not depth_sign else 0
    camera = Camera(np.mean(compute_bounds(xyz), axis=0), up, azimuth, elevation)
    if turning:
        view_x, view_y, view_z = np.array(_UP_ROTATIONS[up]) @ (xyz - camera.center).T
        radii, elevation_radians = np.hypot(view_x, view_z), math.radians(camera.elevation)
        spans = 2 * np.array(
            [
                radii.max(),
                (
                    np.abs(view_y * math.cos(elevation_radians)) + radii * abs(math.sin(elevation_radians))
                ).max(),
            ]
        )
    else:
        low, high = compute_bounds((xyz - camera.center) @ camera.compute_rotation().T)
        camera = replace(camera, center=camera.center + (low + high) / 2 @ camera.compute_rotation())
        spans = (high - low)[:2]
    longest_span = spans.max() or 1.0
    # H.264 needs even dimensions, and a title needs a minimum width.
    fractions = (
        (spans / longest_span * _FILL_FRACTION + 1 - _FILL_FRACTION).clip(0.4) if spans.any() else (1, 1)
    )
    width, height = (2 * round(size * fraction / 2) for fraction in fractions)
    scale = _FILL_FRACTION * size * require_positive("the zoom", zoom) / longest_span
    return replace(camera, scale=scale, width=width, height=height)


def _infer_up_axis(xyz: np.ndarray, extent: np.ndarray) -> str:
    """Scanners use z as the vertical axis, and voxelized human figures use y."""
    x, y, z = extent
    if z < min(x, y) / 4:
        return "z"
    return "y" if y > 2 * max(x, z) or is_integral(xyz) else "z"
