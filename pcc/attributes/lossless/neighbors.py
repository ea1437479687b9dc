"""Approximate nearest neighbors among the preceding points in Morton order, from an octree traversal."""

import numpy as np

from pcc.geometry import octree
from pcc.geometry.morton import WINDOW_CENTER, mark_run_starts
from pcc.jit import jit_no_alloc
from pcc.jit.simd.int16 import TOP_K, select_smallest_keys

NEIGHBOR_COUNT = 10
_MAX_NEIGHBORHOOD_POINTS = 96  # a node is split while its 3 x 3 x 3 neighborhood has more points than this
_CANDIDATES_PER_NODE = 18  # the candidates of 27 nodes are indexed with 9 bits


def find_causal_neighbors(voxel_coordinates: np.ndarray) -> np.ndarray:
    """Return (N, NEIGHBOR_COUNT) int32 row indices, nearest first. The first point's neighbor is itself.

    Args:
        voxel_coordinates: (N, 3) int64 in Morton order.
    """
    neighbors = np.zeros((len(voxel_coordinates), NEIGHBOR_COUNT), np.int32)
    starts = np.append(np.flatnonzero(mark_run_starts(voxel_coordinates)), len(voxel_coordinates))
    xyz = voxel_coordinates[starts[:-1]]
    levels: list[tuple[np.ndarray, np.ndarray]] = []
    while len(xyz) > 1 or not levels:
        xyz, occupancy = octree.compute_parents(xyz)
        starts = starts[np.append(0, np.cumsum(octree.CHILD_COUNTS[occupancy]))]
        levels.append((starts, occupancy))
    table, is_pending = octree.create_root_neighbors(), np.ones(1, bool)
    scratch = np.empty((3, 27 * _CANDIDATES_PER_NODE + TOP_K), np.int32)
    while is_pending.any():
        starts, occupancy = levels.pop()
        _find_level_neighbors(voxel_coordinates, starts, table, is_pending, not levels, neighbors, scratch)
        if is_pending.any():
            table = octree.derive_child_neighbors(table, occupancy)
            is_pending = is_pending.repeat(octree.CHILD_COUNTS[occupancy])
    return neighbors


@jit_no_alloc
def _find_level_neighbors(
    voxel_coordinates: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    is_pending: np.ndarray,
    is_last_level: bool,
    neighbors: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Find the neighbors of the points in each pending node that needs no further split."""
    candidates, keys, nearest_keys = scratch[0], scratch[1], scratch[2]
    for node in range(len(table)):
        if not is_pending[node]:
            continue
        point_count = adjacent_count = 0
        for window_index in range(27):
            other = table[node, window_index]
            if other >= 0:
                point_count += starts[other + 1] - starts[other]
                if other < node and window_index != WINDOW_CENTER:
                    for row in range(
                        max(starts[other], starts[other + 1] - _CANDIDATES_PER_NODE), starts[other + 1]
                    ):
                        candidates[adjacent_count] = row
                        adjacent_count += 1
        if point_count > _MAX_NEIGHBORHOOD_POINTS and not is_last_level:
            continue
        is_pending[node] = False
        for row in range(starts[node], starts[node + 1]):
            count = adjacent_count
            # Add the node's own preceding points, or the preceding rows if no adjacent node has any.
            for other in range(max(starts[node] if adjacent_count else 0, row - _CANDIDATES_PER_NODE), row):
                candidates[count] = other
                count += 1
            for index in range(count):
                other, distance = np.uint32(candidates[index]), 0
                for axis in range(3):
                    distance += (voxel_coordinates[other, axis] - voxel_coordinates[row, axis]) ** 2
                # A positive float's bit pattern is monotonic, so it ranks distances of any magnitude.
                keys[index] = np.float32(distance).view(np.int32) & ~511 | index
            select_smallest_keys(keys, count, nearest_keys)
            for rank in range(NEIGHBOR_COUNT if count else 0):
                neighbors[row, rank] = candidates[nearest_keys[rank % count] & 511]
