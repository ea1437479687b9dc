"""Parents and neighbors of a batch of voxel sets, computed on the host from NumPy coordinates."""

import numpy as np

from pcc.geometry.morton import WINDOW_CENTER
from pcc.geometry.neighbors import derive_neighbors
from pcc.jit import jit_alloc


def find_parents(xyz: np.ndarray, sizes: list[int]) -> tuple[np.ndarray, list[int], np.ndarray]:
    """Compute the next coarser level.

    Args:
        xyz: (N, 3) voxels of consecutive clouds, each in Morton order.
        sizes: The row count of each cloud.

    Returns:
        The distinct floor(xyz / 2) of each cloud, their counts, and each row's 8 * parent row + octant.
    """
    xyz = np.ascontiguousarray(xyz, np.int64)
    if sum(sizes) != len(xyz):
        raise ValueError(f"sizes sum to {sum(sizes)}, but xyz has {len(xyz)} rows")
    parent_xyz, slots, counts = np.empty_like(xyz), np.empty(len(xyz), np.int64), np.array(sizes, np.int64)
    _merge_siblings(xyz, counts, parent_xyz, slots)
    return parent_xyz[: counts.sum()], counts.tolist(), slots


def find_neighbors(xyz: np.ndarray, sizes: list[int]) -> np.ndarray:
    """Return `Level.neighbors` for `xyz` and `sizes`. It runs on one thread, for small levels."""
    table = np.full((len(xyz), 27), -1, np.int32)
    if max(sizes) <= 1:
        table[:, WINDOW_CENTER] = np.arange(len(xyz))
        return table
    parent_xyz, parent_sizes, slots = find_parents(xyz, sizes)
    siblings = np.full((len(parent_xyz), 8), -1, np.int32)
    siblings.reshape(-1)[slots] = np.arange(len(xyz))
    derive_neighbors(find_neighbors(parent_xyz, parent_sizes), siblings, table, 0, len(siblings))
    return table


@jit_alloc
def _merge_siblings(xyz: np.ndarray, counts: np.ndarray, parent_xyz: np.ndarray, slots: np.ndarray) -> None:
    """Fill `parent_xyz` and `slots`, and replace each cloud's row count in `counts` by its parent count."""
    start, parent = 0, -1
    for cloud in range(len(counts)):
        stop, previous_parent = start + counts[cloud], parent
        last_x = last_y = last_z = -1
        for row in range(start, stop):
            x, y, z = xyz[row, 0], xyz[row, 1], xyz[row, 2]
            parent += ((x ^ last_x) | (y ^ last_y) | (z ^ last_z)) >> 1 != 0 or row == start
            parent_xyz[parent, 0], parent_xyz[parent, 1], parent_xyz[parent, 2] = x >> 1, y >> 1, z >> 1
            slots[row] = 8 * parent + (x & 1) + 2 * (y & 1) + 4 * (z & 1)
            last_x, last_y, last_z = x, y, z
        start, counts[cloud] = stop, parent - previous_parent
