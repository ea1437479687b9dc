"""The 3x3x3 neighbors of each voxel, derived from the parent level without a search."""

import numpy as np

from pcc.geometry.morton import WINDOW_OCTANT, WINDOW_PARENT
from pcc.jit import jit_cached

_WINDOW_CHILD_INDEX = (WINDOW_PARENT * 8 + WINDOW_OCTANT).astype(np.uint8)


@jit_cached(nogil=True)
def derive_neighbors(
    parent_neighbors: np.ndarray, child_rows: np.ndarray, table: np.ndarray, start: int, stop: int
) -> None:
    """Fill the neighbor table for the children of a range of parents. Arrays are int32, with -1 for empty.

    Args:
        parent_neighbors: The (P, 27) neighbor table of the parent level.
        child_rows: The (P, 8) row of each parent's child in each octant.
        table: The (N, 27) output.
        start: The first parent row.
        stop: One past the last parent row.
    """
    parent_neighbor_children = np.empty(27 * 8, np.int32)
    for parent in range(start, stop):
        for window_index in range(27):
            parent_neighbor = parent_neighbors[parent, window_index]
            row, absent_mask = np.uint32(max(parent_neighbor, 0)), parent_neighbor >> 31
            for octant in range(8):
                parent_neighbor_children[window_index * 8 + octant] = child_rows[row, octant] | absent_mask
        for octant in range(8):
            if child_rows[parent, octant] >= 0:
                row = np.uint32(child_rows[parent, octant])
                for window_index in range(27):
                    table[row, window_index] = parent_neighbor_children[
                        _WINDOW_CHILD_INDEX[octant, window_index]
                    ]
