"""The octree over which color is coded: the nodes of each level, and the links between adjacent nodes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pcc.errors import PccError
from pcc.geometry.morton import OCTANTS, WINDOW, WINDOW_CENTER, WINDOW_OCTANT, WINDOW_PARENT, mark_run_starts
from pcc.geometry.octree import CHILD_COUNTS, compute_parents
from pcc.jit import count_trailing_zeros, jit_inline, jit_no_alloc
from pcc.jit.simd.float32 import float32x4, store_vector

_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
CHILD_RANKS = (_BITS.cumsum(axis=1) - _BITS).astype(np.uint8)  # [occupancy, octant]: earlier child count
_AXES = np.abs(WINDOW).sum(axis=1)
NEIGHBOR_WEIGHTS = (2 / (1 << _AXES)).astype(np.float32)  # a binomial kernel
SHARES_FACE = (_AXES == 1).astype(np.float32)

# A parent's children and their neighbors form a 4 x 4 x 4 grid, with one bit of an int64 for each position.
_positions = (OCTANTS[:, None] + WINDOW + 1) @ np.array([1, 4, 16])
_NEIGHBOR_MASKS = np.bitwise_or.reduce(1 << _positions, axis=1)
_PARENT_NEIGHBOR, _OCTANT, _WINDOW_INDEX = (
    np.zeros(64, np.uint8),
    np.zeros(64, np.uint8),
    np.zeros((8, 64), np.uint8),
)
_PARENT_NEIGHBOR[_positions], _OCTANT[_positions] = WINDOW_PARENT, WINDOW_OCTANT
_WINDOW_INDEX[np.arange(8)[:, None], _positions] = np.arange(27)
_position_bits = np.zeros((27, 8), np.int64)
_position_bits[_PARENT_NEIGHBOR, _OCTANT] = 1 << np.arange(64)
_OCCUPANCY_MASKS = _position_bits @ _BITS.T  # [window index, occupancy]


class LevelNodes(NamedTuple):
    """The nodes of one octree level, in Morton order."""

    counts: np.ndarray  # float32: the point count of each node
    sqrt_counts: np.ndarray  # float32
    link_starts: np.ndarray  # (nodes + 1,)
    links: np.ndarray  # 32 * row + window index, for the node itself and for each adjacent node


class LevelSplit(NamedTuple):
    """Two consecutive levels, and the mapping from parents to children."""

    parents: LevelNodes
    children: LevelNodes
    occupancy: np.ndarray  # (parents,) bytes
    starts: np.ndarray  # (parents + 1,) the row of each parent's first child


def iterate_level_splits(voxel_coordinates: np.ndarray) -> Iterator[tuple[LevelSplit, np.ndarray]]:
    """Yield each split from the root down, with the (children + 1,) index of each child's first point."""
    if voxel_coordinates.min() < 0:
        raise PccError("voxel_coordinates must not be negative")
    xyz, levels = _separate_duplicates(voxel_coordinates), []
    point_starts = np.arange(len(xyz) + 1, dtype=np.int32)
    while len(xyz) > 1:
        xyz, occupancy = compute_parents(xyz)
        starts = np.zeros(len(xyz) + 1, np.uint32)
        starts[1:] = CHILD_COUNTS.take(occupancy).cumsum()
        if starts[-1] != len(point_starts) - 1:
            raise PccError("voxel_coordinates must be in Morton order")
        levels.append((occupancy, starts, point_starts))
        point_starts = point_starts.take(starts)
    parents = _create_nodes(point_starts, np.arange(2, dtype=np.uint32), np.array([WINDOW_CENTER], np.uint32))
    while levels:
        occupancy, starts, point_starts = levels.pop()
        max_link_count = min(27 * (len(point_starts) - 1), 64 * len(parents.links))
        children = _create_nodes(
            point_starts, np.zeros(len(point_starts), np.uint32), np.empty(max_link_count, np.uint32)
        )
        split = LevelSplit(parents, children, occupancy, starts)
        _link_children(split, np.empty((27, 2), np.uint32))
        yield split, point_starts
        parents = children._replace(links=children.links[: children.link_starts[-1]])


def _create_nodes(point_starts: np.ndarray, link_starts: np.ndarray, links: np.ndarray) -> LevelNodes:
    counts = np.diff(point_starts).astype(np.float32)
    return LevelNodes(counts, np.sqrt(counts), link_starts, links)


def _separate_duplicates(voxel_coordinates: np.ndarray) -> np.ndarray:
    """Give points that share a voxel distinct voxels on a finer grid, preserving their order."""
    voxel_coordinates = np.require(voxel_coordinates, np.int64, ["C", "W"])
    if (is_distinct := mark_run_starts(voxel_coordinates)).all():
        return voxel_coordinates
    rows = np.arange(len(voxel_coordinates))
    ranks = rows - np.maximum.accumulate(rows * is_distinct)
    for shift in reversed(range(0, int(ranks.max()).bit_length(), 3)):
        voxel_coordinates = 2 * voxel_coordinates + OCTANTS.take(ranks >> shift & 7, axis=0)
    return voxel_coordinates


@jit_no_alloc
def _link_children(split: LevelSplit, parent_neighbors: np.ndarray) -> None:
    parents, children, occupancy, starts = split
    count = child = 0
    for parent in range(len(occupancy)):
        occupied_mask = 0
        for link in get_link_range(parents, parent):
            parent_neighbor, window_index = get_link_target(parents, link)
            occupied_mask |= _OCCUPANCY_MASKS[window_index, occupancy[parent_neighbor]]
            parent_neighbors[window_index, 0], parent_neighbors[window_index, 1] = (
                starts[parent_neighbor],
                occupancy[parent_neighbor],
            )
        octants = np.int64(occupancy[parent])
        while octants:
            octant = count_trailing_zeros(octants)
            octants &= octants - 1
            neighbor_mask = occupied_mask & _NEIGHBOR_MASKS[octant]
            while neighbor_mask:
                position = count_trailing_zeros(neighbor_mask)
                neighbor_mask &= neighbor_mask - 1
                row = (
                    parent_neighbors[_PARENT_NEIGHBOR[position], 0]
                    + CHILD_RANKS[parent_neighbors[_PARENT_NEIGHBOR[position], 1], _OCTANT[position]]
                )
                children.links[np.uint64(count)] = 32 * np.int64(row) + _WINDOW_INDEX[octant, position]
                count += 1
            child += 1
            children.link_starts[child] = count


@jit_inline
def get_link_range(nodes: LevelNodes, row: int) -> range:
    return range(np.int64(nodes.link_starts[row]), np.int64(nodes.link_starts[row + 1]))


@jit_inline
def get_link_target(nodes: LevelNodes, link: int) -> tuple[Any, Any]:
    """Return the row and the window index of the node that `link` points to."""
    packed = np.int64(nodes.links[np.uint64(link)])
    return packed >> 5, packed & 31


@jit_no_alloc
def _compute_blur_delta(nodes: LevelNodes, values: np.ndarray, deltas: np.ndarray) -> None:
    for row in range(len(values)):
        center, total, weights = float32x4(values, 4 * row), float32x4(0), np.float32(0)
        for link in get_link_range(nodes, row):
            neighbor, window_index = get_link_target(nodes, link)
            weight = NEIGHBOR_WEIGHTS[window_index] * nodes.sqrt_counts[neighbor]
            total += weight * (float32x4(values, 4 * neighbor) - center)
            weights += weight
        store_vector(deltas, 4 * row, total / weights)


def compute_blur_delta(nodes: LevelNodes, values: np.ndarray, deltas: np.ndarray) -> np.ndarray:
    """Fill and return `deltas`: the blurred (nodes, 4) `values` minus the values."""
    _compute_blur_delta(nodes, values, deltas)
    return deltas
