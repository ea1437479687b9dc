"""Octrees as occupancy bytes, level by level. Bit j of a node's byte is its child in octant j."""

import numpy as np

from pcc.geometry.morton import WINDOW_CENTER
from pcc.geometry.neighbors import derive_neighbors
from pcc.jit import jit_alloc

_CHILD_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
CHILD_COUNTS = _CHILD_BITS.sum(axis=1, dtype=np.int64)
_CHILD_OCTANTS = np.argsort(1 - _CHILD_BITS, axis=1, kind="stable")  # for each byte, occupied octants first


def compute_depth(xyz: np.ndarray) -> int:
    """Return the number of octree levels that the non-negative voxels `xyz` need."""
    return int(xyz.max(initial=0)).bit_length()


def build_occupancy_levels(xyz: np.ndarray, depth: int) -> list[np.ndarray]:
    """Return the uint8 occupancy bytes of each level, root first.

    Args:
        xyz: (N, 3) distinct voxels in Morton order.
        depth: The number of levels.
    """
    levels = []
    for _ in range(depth):
        xyz, occupancy = compute_parents(xyz)
        levels.append(occupancy)
    return levels[::-1]


@jit_alloc
def compute_parents(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the parent voxels of the Morton-ordered `xyz`, and their occupancy bytes."""
    parents, occupancy = np.empty((len(xyz), 3), np.int64), np.zeros(len(xyz), np.uint8)
    last = -1
    for x, y, z in xyz:
        if last < 0 or (parents[last, 0] ^ x >> 1) | (parents[last, 1] ^ y >> 1) | (
            parents[last, 2] ^ z >> 1
        ):
            last += 1
            parents[last, 0], parents[last, 1], parents[last, 2] = x >> 1, y >> 1, z >> 1
        occupancy[last] |= 1 << ((x & 1) + 2 * (y & 1) + 4 * (z & 1))
    return parents[: last + 1], occupancy[: last + 1]


def compute_child_slots(occupancy: np.ndarray) -> np.ndarray:
    """Return 8 * parent row + octant for every child of the `occupancy` bytes, in Morton order."""
    return np.flatnonzero(np.unpackbits(occupancy, bitorder="little"))


@jit_alloc
def expand_level(xyz: np.ndarray, occupancy: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the child voxels, each child's parent row, and the (P + 1,) offsets of each parent's children.

    Args:
        xyz: The (P, 3) parent voxels.
        occupancy: Their occupancy bytes.
    """
    starts = np.zeros(len(xyz) + 1, np.int64)
    for row, byte in enumerate(occupancy):
        starts[row + 1] = starts[row] + CHILD_COUNTS[byte]
    children, parents = np.empty((starts[-1], 3), np.int64), np.empty(starts[-1], np.int64)
    for row, byte in enumerate(occupancy):
        for rank in range(CHILD_COUNTS[byte]):
            child, octant = starts[row] + rank, _CHILD_OCTANTS[byte, rank]
            parents[child] = row
            for axis in range(3):
                children[child, axis] = 2 * xyz[row, axis] + (octant >> axis & 1)
    return children, parents, starts


def create_root_level() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the root level, in the form that `expand_level` returns."""
    return np.zeros((1, 3), np.int64), np.zeros(1, np.int64), np.arange(2)


def create_root_neighbors() -> np.ndarray:
    """Return the (1, 27) neighbor table of the root level."""
    return np.where(np.arange(27) == WINDOW_CENTER, 0, -1).astype(np.int32)[None]


def derive_child_neighbors(neighbors: np.ndarray, occupancy: np.ndarray) -> np.ndarray:
    """Return the (N, 27) neighbor table of the children of a level with these `neighbors` and `occupancy`."""
    slots = compute_child_slots(occupancy)
    child_rows = np.full(8 * len(occupancy), -1, np.int32)
    child_rows[slots] = np.arange(len(slots))
    table = np.empty((len(slots), 27), np.int32)
    derive_neighbors(neighbors, child_rows.reshape(-1, 8), table, 0, len(occupancy))
    return table
