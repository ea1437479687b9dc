"""The context of an octree node. Training, the encoder and the decoder all build it here."""

import numpy as np

from pcc.geometry import octree
from pcc.geometry.grid import Grid
from pcc.jit import jit_alloc

WINDOW_SIDE = 9
BASIC_POSITION_CHANNELS = 4
EXTENDED_POSITION_CHANNELS = 22
_ELEVATION_PERIODS = 2.0 ** -np.arange(1, 9)


class ContextOctree:
    """An octree that is built level by level, as in a decoder. Level 0 is the root.

    Args:
        depth: The level of the voxels.
        grid: Their grid, which locates the sensor.
    """

    def __init__(self, depth: int, grid: Grid) -> None:
        self.depth, self.grid = depth, grid
        # Two virtual levels above the root give every node a grandparent.
        self._xyz = [np.zeros((1, 3), np.int64)] * 3
        self._occupancy = [np.ones(1, np.uint8)] * 2
        self._first_child = [np.array([0, 1])] * 2
        self._parents = [np.zeros(1, np.int64)] * 3
        self._neighbors = [octree.create_root_neighbors()]

    @classmethod
    def from_voxels(cls, xyz: np.ndarray, grid: Grid) -> "ContextOctree":
        """Return the complete octree of the Morton-ordered voxels `xyz`."""
        tree = cls(max(octree.compute_depth(xyz), 1), grid)
        for occupancy in octree.build_occupancy_levels(xyz, tree.depth):
            tree.append_level(occupancy)
        return tree

    def append_level(self, occupancy: np.ndarray) -> None:
        """Expand the deepest level, given the `occupancy` byte of each of its nodes."""
        xyz, parents, first_child = octree.expand_level(self._xyz[-1], occupancy)
        self._occupancy.append(occupancy)
        self._xyz.append(xyz)
        self._parents.append(parents)
        self._first_child.append(first_child)

    def get_xyz(self, level: int) -> np.ndarray:
        return self._xyz[level + 2]

    def get_occupancy(self, level: int) -> np.ndarray:
        return self._occupancy[level + 2]

    def get_parent_rows(self, level: int) -> np.ndarray:
        """Return the row of each node's parent in the level above."""
        return self._parents[level + 2]

    def compute_octants(self, level: int, rows: np.ndarray) -> np.ndarray:
        return (self.get_xyz(level)[rows] & 1) @ np.array([1, 2, 4])

    def gather_windows(self, level: int, rows: np.ndarray) -> np.ndarray:
        """Return the (len(rows), 9^3) uint8 occupancy of `level` around each node, with axes (x, y, z)."""
        while len(self._neighbors) <= level:
            parent_level = len(self._neighbors) - 1
            self._neighbors.append(
                octree.derive_child_neighbors(self._neighbors[parent_level], self._occupancy[parent_level])
            )
        grandparents = self.get_parent_rows(level - 1)[self.get_parent_rows(level)[rows]]
        first_rows = self._first_child[level], self._first_child[level + 1]
        return _fill_windows(self.get_xyz(level), rows, self._neighbors[level][grandparents], *first_rows)

    def gather_siblings(self, level: int, rows: np.ndarray, occupancy: np.ndarray) -> np.ndarray:
        """Return the (len(rows), 4^3) uint8 children of each node's earlier siblings, with axes (z, y, x)."""
        return _fill_sibling_grids(
            self.get_xyz(level),
            rows,
            self._first_child[level + 1][self.get_parent_rows(level)[rows]],
            occupancy,
        )

    def compute_position_features(self, level: int, rows: np.ndarray, extended: bool) -> np.ndarray:
        """Return each node's direction from the origin, and its log range in units of the node's side.

        Unlike the paper's meters, these are scale-invariant. `extended` adds the octant, the height and
        triangle waves of the elevation, from which laser rings can be learned. Only correctly rounded
        IEEE 754 operations are used, so the values are identical on every machine.
        """
        side = 2.0 ** (self.depth - level)
        x, y, z = (self.get_xyz(level)[rows] + 0.5 + (np.array(self.grid.origin) - 0.5) / side).T
        distance = np.sqrt(x * x + y * y + z * z + 0.25)
        columns = [x / distance, y / distance, 4 * z / distance, _approximate_log2(distance) / 2 - 3]
        if extended:
            columns += [
                *np.eye(8)[self.compute_octants(level, rows)].T,
                np.sign(z) * _approximate_log2(1 + np.abs(z)) / 3,
            ]
            columns += [np.abs((z / distance / period) % 1 * 4 - 2) - 1 for period in _ELEVATION_PERIODS]
            columns += [z / distance * 16 + 3]
        return np.column_stack(columns)


def _approximate_log2(values: np.ndarray) -> np.ndarray:
    """Interpolate log2 linearly between powers of two."""
    mantissa, exponent = np.frexp(values)
    return exponent + 2 * mantissa - 2


@jit_alloc
def _fill_windows(
    xyz: np.ndarray,
    rows: np.ndarray,
    grandparent_neighbors: np.ndarray,
    first_child: np.ndarray,
    first_grandchild: np.ndarray,
) -> np.ndarray:
    """A window lies within the grandparent's 27 neighbors, whose grandchildren are consecutive rows."""
    windows = np.zeros((len(rows), WINDOW_SIDE**3), np.uint8)
    for index, row in enumerate(rows):
        left, front, bottom = xyz[row, 0] - 4, xyz[row, 1] - 4, xyz[row, 2] - 4
        for neighbor in grandparent_neighbors[index]:
            if neighbor < 0:
                continue
            for other in range(
                first_grandchild[first_child[neighbor]], first_grandchild[first_child[neighbor + 1]]
            ):
                x, y, z = xyz[other, 0] - left, xyz[other, 1] - front, xyz[other, 2] - bottom
                if min(x, y, z) >= 0 and max(x, y, z) < WINDOW_SIDE:
                    windows[index, (x * WINDOW_SIDE + y) * WINDOW_SIDE + z] = 1
    return windows


@jit_alloc
def _fill_sibling_grids(
    xyz: np.ndarray, rows: np.ndarray, first_sibling: np.ndarray, occupancy: np.ndarray
) -> np.ndarray:
    grids = np.zeros((len(rows), 64), np.uint8)
    for index, row in enumerate(rows):
        for sibling in range(first_sibling[index], row):
            corner = 2 * (xyz[sibling, 0] & 1) + 8 * (xyz[sibling, 1] & 1) + 32 * (xyz[sibling, 2] & 1)
            for j in range(8):
                grids[index, corner + (j & 1) + 4 * (j >> 1 & 1) + 16 * (j >> 2)] = (
                    occupancy[sibling] >> j & 1
                )
    return grids
