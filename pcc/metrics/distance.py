"""The neighbor search from one cloud into another, and its errors as MPEG's pc_error 0.14.2 defines them."""

from functools import cached_property

import numpy as np

from pcc.geometry.kdtree import Ties, find_nearest_rows, find_nearest_ties
from pcc.jit import jit_no_alloc
from pcc.metrics.colors import convert_to_yuv
from pcc.metrics.surface import Surface

_TIE_TOLERANCE = 1e-8  # pc_error's tolerance on squared distances


class DirectedDistance:
    """The cached searches from `source` into `target`. Results have one row for each source point."""

    def __init__(self, source: Surface, target: Surface) -> None:
        self.source, self.target = source, target
        self._neighbor_cache: tuple[int, np.ndarray] | None = None

    @cached_property
    def ties(self) -> Ties:
        # An absolute tolerance would make every point of a tiny cloud a tie, so it scales with the cloud.
        return find_nearest_ties(
            self.target.tree, self.source.tree, _TIE_TOLERANCE * min(1.0, self.target.longest_side) ** 2
        )

    def find_neighbors(self, count: int) -> np.ndarray:
        """Return each point's nearest target rows, in at least `count` columns if there are as many."""
        if self._neighbor_cache is None or self._neighbor_cache[0] < count:
            self._neighbor_cache = count, find_nearest_rows(self.target.tree, self.source.tree, count)
        return self._neighbor_cache[1]

    def release_neighbors(self) -> None:
        self._neighbor_cache = None

    def compute_d2(self, target_normals: np.ndarray) -> np.ndarray:
        """Return each point's squared error along `target_normals`, averaged over its ties."""
        errors = np.empty(len(self.source.xyz))
        _compute_plane_errors(self.ties, self.source.xyz, self.target.xyz, target_normals, errors)
        return errors

    def compute_yuv_errors(self) -> np.ndarray:
        """Return the (3,) mean squared errors against the rounded mean color of each point's ties."""
        sources, colors = self.ties.sources, self.target.get_colors().take(self.ties.targets, axis=0)
        sums = np.column_stack([np.bincount(sources, column) for column in colors.T])
        matched_colors = (sums / np.bincount(sources)[:, None] + 0.5).astype(np.uint8)
        return np.square(
            convert_to_yuv(matched_colors) - convert_to_yuv(self.source.get_colors()), dtype=np.float64
        ).mean(axis=1)


def transfer_normals(forward: DirectedDistance, backward: DirectedDistance) -> np.ndarray:
    """Return the decoded cloud's normals, derived from those of the reference.

    A decoded point takes the mean normal of the reference points whose nearest neighbor it is. If there are
    none, it takes that of its own nearest reference points.

    Args:
        forward: The search from the reference into the decoded cloud.
        backward: The opposite search.
    """
    normals, counts = np.zeros(forward.target.xyz.shape), np.zeros(len(forward.target.xyz), np.int32)
    _average_normals(forward.ties, backward.ties, forward.source.normals, normals, counts)
    return normals


@jit_no_alloc
def _average_normals(
    forward: Ties, backward: Ties, reference_normals: np.ndarray, sums: np.ndarray, counts: np.ndarray
) -> None:
    for pair in range(len(forward.is_exact)):
        if forward.is_exact[pair]:
            counts[forward.targets[pair]] += 1
            for axis in range(3):
                sums[forward.targets[pair], axis] += reference_normals[forward.sources[pair], axis]
    for pair in range(len(backward.is_exact)):
        if (
            backward.is_exact[pair] and counts[backward.sources[pair]] <= 0
        ):  # negative counts mark the fallback
            counts[backward.sources[pair]] -= 1
            for axis in range(3):
                sums[backward.sources[pair], axis] += reference_normals[backward.targets[pair], axis]
    for row in range(len(sums)):
        for axis in range(3):
            sums[row, axis] /= abs(counts[row])


@jit_no_alloc
def _compute_plane_errors(
    ties: Ties, source: np.ndarray, target: np.ndarray, normals: np.ndarray, errors: np.ndarray
) -> None:
    total, count = 0.0, 0
    for pair in range(len(ties.sources)):
        row, target_row, projection = ties.sources[pair], ties.targets[pair], 0.0
        for axis in range(3):
            projection += (source[row, axis] - target[target_row, axis]) * normals[target_row, axis]
        is_same_source = pair > 0 and ties.sources[pair - 1] == row  # a source's pairs are contiguous
        total, count = total * is_same_source + projection * projection, count * is_same_source + 1
        errors[row] = total / count
