"""The poses of the scans in an E57 or PTX file.

The coordinates of such a file are in each scanner's frame, where they lie on a lattice and compress well.
metadata["poses"] has one 4x4 matrix per scan, which maps its column vectors to the file's common frame.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pcc.utils.format_errors import INVALID_METADATA, translate_errors

POSES_KEY = "poses"
SCAN_INDEX = "scan_index"  # the attribute with each point's scan, in a file of several


def create_pose_metadata(poses: Sequence[np.ndarray]) -> dict[str, Any]:
    """Return the metadata entry for the 4x4 `poses`, or no entry if all of them are the identity."""
    is_identity = all(np.array_equal(pose, np.eye(4)) for pose in poses)
    return {} if is_identity else {POSES_KEY: [pose.tolist() for pose in poses]}


def create_scan_indices(scan_sizes: Sequence[int]) -> dict[str, np.ndarray]:
    """Return the scan index attribute for consecutive scans, or no attribute for a single scan."""
    indices = np.arange(len(scan_sizes), dtype=np.min_scalar_type(len(scan_sizes)))
    return {SCAN_INDEX: np.repeat(indices, scan_sizes)} if len(scan_sizes) > 1 else {}


def group_scan_rows(scan_indices: np.ndarray | None, scan_count: int) -> list[Any]:
    """Return the row indices of each scan. Without `scan_indices`, there is one scan of all rows."""
    if scan_indices is None:
        return [slice(None)]
    sizes = np.bincount(scan_indices, minlength=scan_count)
    if len(sizes) > scan_count:
        raise ValueError(f"{SCAN_INDEX} reaches {len(sizes) - 1}, and there are {scan_count} scans")
    return np.split(np.argsort(scan_indices, kind="stable"), np.cumsum(sizes[:-1]))


def transform_scans(xyz: np.ndarray, scan_indices: np.ndarray | None, poses: Any) -> np.ndarray:
    """Return `xyz` in the common frame, as float64."""
    transformed = np.empty(xyz.shape)
    with translate_errors(INVALID_METADATA), np.errstate(invalid="ignore"):
        matrices = np.array(poses, np.float64).reshape(-1, 4, 4)
        scan_rows = group_scan_rows(scan_indices if len(matrices) > 1 else None, len(matrices))
        if len(scan_rows) != len(matrices):
            raise ValueError(f"there are {len(matrices)} poses, and no {SCAN_INDEX} attribute")
        for rows, matrix in zip(scan_rows, matrices, strict=True):
            # Unlike a BLAS product, elementwise operations round in the same way on every machine.
            transformed[rows] = (
                sum(xyz[rows, axis, None] * matrix[:3, axis] for axis in range(3)) + matrix[:3, 3]
            )
    return transformed
