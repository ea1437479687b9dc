"""The positions of octree nodes relative to the sensor, and each node's nearest neighbors.

The candidate neighbors of a node are its siblings and the children of its parent's neighbors, so no
spatial search is needed. Lengths are in sixteenths of the level's cell size.
"""

import numpy as np

from pcc.geometry.morton import OCTANTS
from pcc.geometry.octree import CHILD_COUNTS
from pcc.jit import jit_alloc, jit_inline, jit_internal, jit_no_alloc
from pcc.jit.simd.int16 import INT32_MAX, TOP_K, select_smallest_keys

# A position record: x, y, z (which wrap, so only differences are meaningful), the horizontal range and
# direction, the tangent of the elevation, and the occupancy byte.
X, Y, Z, RANGE, COSINE, SINE, SLOPE, BYTE = range(8)
CELL_CENTER, CENTROID = range(2)  # a node's two records: its cell, and once coded its children
UNIT_BITS = 24  # fractional bits of directions and slopes
_MAX_COORDINATE = 1 << 25  # squares stay exact in float64
_MAX_SQUARED_DISTANCE = (1 << 23) - 2  # a sort key's low byte is the candidate index

_child_bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_CENTROIDS = (_child_bits @ (8 * OCTANTS) + CHILD_COUNTS[:, None] // 2) // CHILD_COUNTS.clip(1)[:, None] - 4


@jit_inline
def _store_position(
    positions: np.ndarray, node: int, record_index: int, x: int, y: int, z: int, polar: bool
) -> None:
    positions[node, record_index, X], positions[node, record_index, Y], positions[node, record_index, Z] = (
        x,
        y,
        z,
    )
    if polar:
        x, y = min(max(x, -_MAX_COORDINATE), _MAX_COORDINATE), min(max(y, -_MAX_COORDINATE), _MAX_COORDINATE)
        distance = max(int(np.sqrt(float(x * x + y * y))), 1)
        inverse, z = int(2.0**52 / distance), min(max(z, -32 * distance), 32 * distance)
        positions[node, record_index, RANGE] = distance
        positions[node, record_index, COSINE] = x * inverse >> 52 - UNIT_BITS
        positions[node, record_index, SINE] = y * inverse >> 52 - UNIT_BITS
        positions[node, record_index, SLOPE] = z * inverse >> 52 - UNIT_BITS


@jit_no_alloc
def locate_cells(xyz: np.ndarray, shift: np.ndarray, polar: bool, positions: np.ndarray) -> None:
    """Fill the CELL_CENTER record of each node, and mark the node as not yet coded.

    Args:
        xyz: (N, 3) node coordinates.
        shift: The center of the cell (0, 0, 0), relative to the sensor.
        polar: Whether to compute range, direction and slope too.
        positions: (N, 2, 8) int32 output.
    """
    for node in range(len(xyz)):
        x, y, z = 16 * xyz[node, 0] + shift[0], 16 * xyz[node, 1] + shift[1], 16 * xyz[node, 2] + shift[2]
        _store_position(positions, node, CELL_CENTER, x, y, z, polar)
        positions[node, CENTROID, BYTE] = 0


@jit_internal
def locate_children(positions: np.ndarray, node: int, byte: int, polar: bool) -> None:
    """Fill the CENTROID record of `node` in `positions` from its occupancy `byte`."""
    x, y, z = (
        positions[node, CELL_CENTER, X],
        positions[node, CELL_CENTER, Y],
        positions[node, CELL_CENTER, Z],
    )
    _store_position(
        positions,
        node,
        CENTROID,
        x + _CENTROIDS[byte, 0],
        y + _CENTROIDS[byte, 1],
        z + _CENTROIDS[byte, 2],
        polar,
    )
    positions[node, CENTROID, BYTE] = byte


@jit_inline
def compute_offsets(
    positions: np.ndarray, node: int, neighbor: int, record_index: int
) -> tuple[np.int64, np.int64, np.int64]:
    """Return the x, y and z offsets from the center of `node` to a record of `neighbor`."""
    return (
        np.int64(np.int32(positions[neighbor, record_index, X] - positions[node, CELL_CENTER, X])),
        np.int64(np.int32(positions[neighbor, record_index, Y] - positions[node, CELL_CENTER, Y])),
        np.int64(np.int32(positions[neighbor, record_index, Z] - positions[node, CELL_CENTER, Z])),
    )


@jit_inline
def compute_polar_offsets(
    positions: np.ndarray, node: int, neighbor: int, record_index: int
) -> tuple[int, int, int]:
    """Return the range difference to `neighbor`, and its ray's lateral and vertical offsets at `node`."""
    distance = positions[node, CELL_CENTER, RANGE]
    lateral = (
        positions[node, CELL_CENTER, X] * positions[neighbor, record_index, SINE]
        - positions[node, CELL_CENTER, Y] * positions[neighbor, record_index, COSINE]
    )
    vertical = (positions[neighbor, record_index, SLOPE] * distance >> UNIT_BITS) - positions[
        node, CELL_CENTER, Z
    ]
    return positions[neighbor, record_index, RANGE] - distance, lateral >> UNIT_BITS, vertical


@jit_alloc
def derive_nearest_neighbors(
    positions: np.ndarray,
    child_starts: np.ndarray,
    parent_lists: np.ndarray,
    neighbor_lists: np.ndarray,
    parent_range: tuple[int, int],
    angular: bool,
    isolation_distance: int,
) -> None:
    """Fill the neighbor lists of the children of a range of parents.

    Args:
        positions: The children's records, from `locate_cells`.
        child_starts: The index of each parent's first child.
        parent_lists: The parents' neighbor lists.
        neighbor_lists: (N, neighbor count) output, sorted by distance and padded with -1. Neighbors beyond
            _MAX_SQUARED_DISTANCE are dropped.
        parent_range: The start and stop index of the parents.
        angular: Whether to use an angular distance, in which range has a small weight.
        isolation_distance: A node whose nearest neighbor is at least this many cells away gets an empty list.
    """
    candidates, keys = np.zeros(256, np.int32), np.empty(256, np.int32)
    nearest_keys, neighbor_count = np.empty(TOP_K, np.int32), neighbor_lists.shape[1]
    for parent in range(*parent_range):
        first, count = child_starts[parent], 0
        for slot in range(-1, neighbor_count):
            parent_neighbor = parent if slot < 0 else parent_lists[parent, slot]
            if parent_neighbor < 0:
                break
            start = child_starts[np.uint32(parent_neighbor)]
            for rank in range(8):
                candidates[np.uint32(count + rank)] = start + rank
            count += child_starts[np.uint32(parent_neighbor + 1)] - start
        for row in range(first, child_starts[parent + 1]):
            node = np.uint32(row)
            for index in range(count):
                if angular:
                    a, b, c = compute_polar_offsets(
                        positions, node, np.uint32(candidates[index]), CELL_CENTER
                    )
                    a, b, c = a >> 8, min(abs(b) >> 3, 4096), min(abs(c) >> 2, 4096)
                else:
                    a, b, c = compute_offsets(positions, node, np.uint32(candidates[index]), CELL_CENTER)
                    a, b, c = a >> 4, b >> 4, c >> 4
                squared_distance = a * a + b * b + c * c
                keys[index] = (
                    squared_distance << 8 | index if squared_distance <= _MAX_SQUARED_DISTANCE else INT32_MAX
                )
            keys[row - first] = INT32_MAX
            select_smallest_keys(keys, count, nearest_keys)
            is_isolated = nearest_keys[0] >> 8 >= isolation_distance * isolation_distance
            for slot in range(neighbor_count):
                neighbor_lists[node, slot] = (
                    -1
                    if is_isolated or nearest_keys[slot] == INT32_MAX
                    else candidates[np.uint8(nearest_keys[slot])]
                )
