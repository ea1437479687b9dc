"""A cloud with the search structures and properties that the metrics derive from it."""

import copy
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from pcc.cloud import as_cloud
from pcc.errors import PccError
from pcc.geometry.grid import is_integral, require_finite
from pcc.geometry.kdtree import KdTree, build_tree, find_nearest_rows
from pcc.geometry.morton import argsort_stable, mark_run_starts
from pcc.geometry.normals import NEIGHBOR_COUNT, estimate_normals
from pcc.io.color import convert_to_rgb8, get_stored_rgb, infer_bit_depth
from pcc.jit import jit_no_alloc

SPACING_RANK = 4  # the neighbor whose distance is a point's spacing: the step, on a planar grid
_SPACING_SAMPLE_SIZE = 1 << 13
_GRID_TOLERANCE = 1e-3  # of the unit step: the rounding error of a translated grid
_MAX_ORIGIN_DISTANCE = 4  # in longest sides
_MAX_VOXEL_COORDINATE = 4096  # the reference programs do not translate a patch of a 12-bit voxel cloud
_COLOR_HEADROOM = 0.125  # of a bit depth's range, which a lossy decoder's unclipped output may exceed
_MAX_COORDINATE = 1e40  # its sixth power fits a float64


class Surface:
    """A cloud indexed for comparison: sorted, with duplicates merged. Reuse it to compare many times.

    Args:
        points: A PointCloud or an (N, 3) array.

    Raises:
        PccError: The cloud is empty, or a coordinate is not finite or exceeds 1e40.
    """

    def __init__(self, points: Any) -> None:
        cloud = as_cloud(points)
        cloud.require_known_columns()
        if len(cloud) == 0:
            raise PccError("a cloud with no points cannot be compared")
        require_finite(cloud.xyz)
        if max(-float(cloud.xyz.min()), float(cloud.xyz.max())) > _MAX_COORDINATE:
            raise PccError(f"coordinates beyond {_MAX_COORDINATE:g} cannot be compared")
        xyz = cloud.xyz if cloud.xyz.dtype == np.float32 else cloud.xyz.astype(np.float64, copy=False)
        self._order = _argsort_rows(xyz)
        xyz = xyz.take(self._order, axis=0)
        self._starts = np.flatnonzero(mark_run_starts(xyz))
        self.has_duplicates = len(self._starts) < len(xyz)
        self.xyz = (xyz.take(self._starts, axis=0) if self.has_duplicates else xyz).astype(
            np.float64, copy=False
        )
        self._file_normals, self._file_colors = cloud.normals, get_stored_rgb(cloud)

    @cached_property
    def tree(self) -> KdTree:
        return build_tree(self.xyz)

    @cached_property
    def neighbors(self) -> np.ndarray:
        """The (N, 16) rows of each point's nearest neighbors, the point itself first."""
        return find_nearest_rows(self.tree, self.tree, NEIGHBOR_COUNT)

    @cached_property
    def spacing(self) -> float:
        """The median distance to the fourth neighbor, over a strided sample."""
        sample = self.xyz[:: len(self.xyz) // _SPACING_SAMPLE_SIZE + 1]
        farthest = find_nearest_rows(self.tree, build_tree(sample), SPACING_RANK + 1)[:, -1]
        return float(np.median(np.linalg.norm(self.xyz[farthest] - sample, axis=1)))

    @cached_property
    def peak(self) -> float:
        """The default PSNR peak.

        On a unit grid it is 2^bits - 1, with the fewest bits that hold the extent, and otherwise the longest
        side. It depends only on differences of coordinates, so it is invariant to translation.
        """
        offsets = self.xyz - self.xyz[0]
        if 0 < self.longest_side < 0.5 or np.abs(offsets - np.rint(offsets)).max() > _GRID_TOLERANCE:
            return self.longest_side
        return float(2 ** max(round(self.longest_side).bit_length(), 1) - 1)

    @cached_property
    def longest_side(self) -> float:
        """The longest side of the bounding box."""
        box = self.tree.boxes[0]
        return float((box[3:] - box[:3]).max())

    @property
    def is_far_from_origin(self) -> bool:
        """Whether the coordinates are much larger than the extent, as in a georeferenced scan."""
        limit = max(_MAX_ORIGIN_DISTANCE * self.longest_side, _MAX_VOXEL_COORDINATE)
        return bool(self.longest_side > 0 and np.abs(self.tree.boxes[0]).max() > limit)

    @property
    def has_normals(self) -> bool:
        """Whether the cloud stores normals. Some tools write all-zero normals to mean none."""
        return self._file_normals is not None and bool(self._file_normals.any())

    @cached_property
    def normals(self) -> np.ndarray:
        """The (N, 3) stored normals, or estimated ones if there are none."""
        if self._file_normals is None or not self.has_normals:
            return estimate_normals(self.xyz, self.neighbors)
        if not np.isfinite(self._file_normals).all():
            raise PccError(
                "the reference has NaN or infinite normals, so D2 is undefined; "
                "remove them to use estimated normals"
            )
        normals = self._file_normals.take(self._order, axis=0)
        if self.has_duplicates:
            # pc_error keeps the first normal. The smallest is independent of the row order.
            is_duplicate = np.repeat(self.counts > 1, self.counts)
            positions = np.repeat(self._starts, self.counts)[is_duplicate]
            normals[is_duplicate] = normals[is_duplicate][
                np.lexsort((*normals[is_duplicate].T[::-1], positions))
            ]
            normals = normals[self._starts]
        return normals.astype(np.float64)

    @property
    def has_color(self) -> bool:
        return self._file_colors is not None

    @cached_property
    def unmerged_colors(self) -> np.ndarray:
        """The uint8 RGB of every input point, duplicates included, in sorted order."""
        if self._file_colors is None:
            raise PccError("the cloud has no color")
        return convert_to_rgb8(self._file_colors, self._color_bit_depth).take(self._order, axis=0)

    @cached_property
    def _color_bit_depth(self) -> int | None:
        """None for invalid color, which is an error only if a color metric is computed."""
        try:
            return None if self._file_colors is None else infer_bit_depth(self._file_colors, _COLOR_HEADROOM)
        except PccError:
            return None

    def match_color_depth(self, reference: "Surface") -> "Surface":
        """Return this cloud with the bit depth of `reference`, if their maxima are within a factor of 2.

        Otherwise a small coding error near the limit of a depth would rescale only one of the two.
        """
        rgb, reference_rgb = self._file_colors, reference._file_colors
        if rgb is None or reference_rgb is None or np.uint8 == rgb.dtype == reference_rgb.dtype:
            return self
        depths = {self._color_bit_depth, reference._color_bit_depth}
        if len(depths) == 1 or depths & {None, 1}:  # a depth of 1 denotes fractions
            return self
        if not float(reference_rgb.max()) / 2 < float(rgb.max()) < 2 * float(reference_rgb.max()):
            return self
        matched = copy.copy(self)
        with suppress(AttributeError):
            del matched.unmerged_colors  # invalidate the cached property
        matched._color_bit_depth = reference._color_bit_depth
        return matched

    def get_colors(self, rounding: float = 0.0) -> np.ndarray:
        """Return the (N, 3) uint8 RGB: the mean over duplicates, plus `rounding`, rounded down."""
        if not self.has_duplicates:
            return self.unmerged_colors
        return (self.average_duplicates(self.unmerged_colors) + rounding).astype(np.uint8)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of input points at each row of `xyz`."""
        return np.diff(self._starts, append=len(self._order))

    def average_duplicates(self, unmerged: np.ndarray) -> np.ndarray:
        """Return the mean of `unmerged`, which has a row for every input point, at each row of `xyz`."""
        return (np.add.reduceat(unmerged, self._starts, dtype=np.float64).T / self.counts).T

    def expand_duplicates(self, neighbors: np.ndarray, count: int) -> np.ndarray:
        """Return the first `count` columns of a `neighbors` table, with each row repeated per duplicate."""
        table = np.empty((len(neighbors), min(count, len(self._order))), np.uint32)
        _repeat_rows(neighbors, self.counts, table)
        return table


@jit_no_alloc
def _repeat_rows(neighbors: np.ndarray, counts: np.ndarray, table: np.ndarray) -> None:
    for row in range(len(table)):
        rank, repeat_count = 0, 0
        for column in range(table.shape[1]):
            table[row, column], repeat_count = neighbors[row, rank], repeat_count + 1
            if repeat_count == counts[neighbors[row, rank]]:
                rank, repeat_count = rank + 1, 0


def _argsort_rows(xyz: np.ndarray) -> np.ndarray:
    """Sort by x, y and z, several times faster than `np.lexsort`, by packing the ranks into one key."""
    keys = np.zeros(len(xyz), np.int64)
    for column in map(np.ascontiguousarray, xyz.T):
        if np.abs(column).max() < 2**20 and is_integral(column):
            ranks = (column - column.min()).astype(np.int64)
        else:
            ranks = np.unique(column, return_inverse=True)[1]
        size = int(ranks.max()) + 1
        if (int(keys.max()) + 1) * size >= 2**63:
            keys = np.unique(keys, return_inverse=True)[1]
        keys *= size
        keys += ranks
    return argsort_stable(keys)
