"""Checks that a .bin, .npy or .npz file holds points.

These formats do not declare their content, and data sets also use them for labels, poses and calibration.
Lossless coding restores such a file exactly. Rounding, merging or reordering its rows would destroy it.
"""

from pathlib import Path

import numpy as np

from pcc.cloud import PointCloud
from pcc.errors import FormatError

_MAX_MATRIX_ROW_COUNT = 16  # calibration files hold a few 3x4 or 4x4 matrices
_MIN_MAGNITUDE, _MAX_MAGNITUDE = 1e-18, 1e18
_MAX_IMPLAUSIBLE_FRACTION = 0.1
_MAX_SAMPLE_SIZE = 65_536  # coordinate values


def _is_headerless(path: Path) -> bool:
    return path.suffix.lower() in (".bin", ".npy", ".npz")


def require_point_data(path: Path, cloud: PointCloud, has_column_names: bool) -> None:
    """Reject a headerless file whose values are evidently not the points that they were read as.

    Args:
        path: The file. Formats with a header always pass.
        cloud: What was read from it, including any non-finite rows.
        has_column_names: Whether the user named the columns, which asserts that the rows are points.
    """
    cloud.require_known_columns()
    if path.suffix.lower() == ".bin" and len(cloud):
        values = _sample_coordinates(cloud)
        with np.errstate(invalid="ignore"):  # signalling NaNs
            magnitudes = np.abs(values[np.isfinite(values) & (values != 0)])
        is_implausible = (magnitudes < _MIN_MAGNITUDE) | (magnitudes > _MAX_MAGNITUDE)
        if not len(magnitudes) or is_implausible.mean() > _MAX_IMPLAUSIBLE_FRACTION:
            raise FormatError("its values are not float32 coordinates; it may hold labels or float64 values")
    if _is_headerless(path) and not has_column_names and _contains_rotations(cloud):
        raise FormatError("its rows are poses, not points; if they are points, name them with --columns")


def reject_auxiliary_data(path: Path, cloud: PointCloud) -> None:
    """Apply a stricter check to the `cloud` of a `path` that was found by searching a directory."""
    if not _is_headerless(path):
        return
    if len(cloud) <= _MAX_MATRIX_ROW_COUNT:
        raise FormatError(f"its {len(cloud)} rows may be a calibration matrix")
    rows = _sample_coordinates(cloud)
    rows = rows[np.isfinite(rows).all(axis=1)]
    rows = rows[rows.any(axis=1)]  # sensors write missing returns as NaN or as zeros
    if (rows == np.rint(rows)).all() and 2 * len(np.unique(rows, axis=0)) <= len(rows):
        raise FormatError("its rows repeat a few integers, so they may be labels")


def _sample_coordinates(cloud: PointCloud) -> np.ndarray:
    return cloud.xyz[:: 3 * len(cloud) // _MAX_SAMPLE_SIZE + 1]


def _contains_rotations(cloud: PointCloud) -> bool:
    """Whether the rows are flattened 3x3, 3x4 or 4x4 transforms, or the rows of 3x4 or 4x4 transforms."""
    column_count = 3 + sum(int(np.prod(values.shape[1:])) for values in cloud.attributes.values())
    if column_count not in (4, 9, 12, 16):
        return False
    rows = cloud.xyz[:_MAX_SAMPLE_SIZE]
    with np.errstate(all="ignore"):
        if column_count == 4 and not (
            len(rows) >= 3 and np.allclose(rows[:3] @ rows[:3].T, np.eye(3), atol=1e-3)
        ):
            return False
        norms = np.linalg.norm(rows[rows.any(axis=1)], axis=1)
    return len(norms) > 0 and np.allclose(norms, 1, atol=1e-3)
