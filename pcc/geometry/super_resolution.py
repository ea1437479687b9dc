"""LUT_SR (Borges, Garcia and de Queiroz): super-resolution of a downscaled cloud by self-similarity.

Downscaling the coarse cloud once more shows which children each 3x3x3 neighborhood tends to have. That lookup
table is then applied one scale up. The method needs no training and uses only integer arithmetic.
"""

import itertools
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from pcc.errors import PccError
from pcc.geometry import octree
from pcc.geometry.morton import OCTANTS, argsort_morton, mark_run_starts, morton_unique
from pcc.jit import jit_alloc

_MAX_COUNT_BITS = 26  # a solid grows eightfold in each stage
_AXIS_BITS = np.array([1, 2, 4])
# For each set of axes that have two children, the octants that exist.
_CANDIDATE_OCCUPANCY = np.array(
    [sum(1 << j for j in range(8) if j & ~axes == 0) for axes in range(8)], np.uint8
)


@dataclass(frozen=True)
class _Stage:
    """Downscaling by a ratio in (1, 2]: floor(x / ratio + half / 2)."""

    ratio: Fraction
    half: int

    def downscale(self, xyz: np.ndarray) -> np.ndarray:
        p, q = self.ratio.as_integer_ratio()
        return (2 * q * xyz + self.half * p) // (2 * p)

    def compute_first_child(self, xyz: np.ndarray) -> np.ndarray:
        p, q = self.ratio.as_integer_ratio()
        return -(-p * (2 * xyz - self.half) // (2 * q))

    def compute_classes(self, xyz: np.ndarray) -> np.ndarray:
        """Return a mask with one bit for each axis on which the voxel has two children."""
        return (self.compute_first_child(xyz + 1) - self.compute_first_child(xyz) - 1) @ _AXIS_BITS


def super_resolve(coarse: np.ndarray, scale: Fraction, count_bits: int = _MAX_COUNT_BITS) -> np.ndarray:
    """Estimate the voxels V from which `coarse` was downscaled, in Morton order.

    Args:
        coarse: The distinct round(V * scale), with halves rounded up: non-negative and in Morton order.
        scale: The downscaling factor, at most 1.
        count_bits: The result is limited to 2^count_bits points.

    Raises:
        PccError: The result would exceed that limit.
    """
    max_point_count = 1 << min(count_bits, _MAX_COUNT_BITS)
    for stage in _plan_stages(1 / scale) if len(coarse) else ():
        contexts, table = _build_lookup_table(coarse, stage)
        classes = stage.compute_classes(coarse)
        query_contexts = _compute_contexts(coarse, classes)
        rows = np.searchsorted(contexts, query_contexts).clip(max=len(contexts) - 1)
        slots = octree.compute_child_slots(
            np.where(contexts[rows] == query_contexts, table[rows], _CANDIDATE_OCCUPANCY[classes])
        )
        if len(slots) > max_point_count:
            raise PccError(f"at scale {scale}, LUT_SR would give more than {max_point_count} points")
        children = stage.compute_first_child(coarse).take(slots >> 3, axis=0) + OCTANTS.take(
            slots & 7, axis=0
        )
        coarse = morton_unique(children.clip(min=0))
    return coarse


def _plan_stages(ratio: Fraction) -> list[_Stage]:
    """Return the stages from coarse to fine: halvings, then the remaining ratio.

    Only the first has the rounding offset, which makes their composition exact.
    """
    ratios = []
    while ratio > 1:
        ratios.append(min(ratio, Fraction(2)))
        ratio /= ratios[-1]
    return [_Stage(ratio, half=int(index == 0)) for index, ratio in enumerate(ratios)]


def _build_lookup_table(coarse: np.ndarray, stage: _Stage) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted contexts one scale down, and the children that each has at least half the time."""
    observed_contexts, observed_occupancy = [], []
    # A shift by the numerator is one full period, and keeps the shifted voxels non-negative.
    shifts = (0, 1) if stage.ratio == 2 else (-1, 0, 1)
    for shift in itertools.product(shifts, repeat=3):
        shifted = coarse + (np.array(shift) + stage.ratio.numerator)
        parents = stage.downscale(shifted)
        octants = (shifted - stage.compute_first_child(parents)) @ _AXIS_BITS
        order = argsort_morton(parents)
        parents = parents.take(order, axis=0)
        starts = np.flatnonzero(mark_run_starts(parents))
        parents = parents.take(starts, axis=0)
        classes = stage.compute_classes(parents)
        observed_contexts.append(_compute_contexts(parents, classes)[classes > 0])
        observed_occupancy.append(
            np.bitwise_or.reduceat((1 << octants[order]).astype(np.uint8), starts)[classes > 0]
        )
    # Context and byte are sorted as one number. The record of class 0 keeps the table from being empty.
    records = np.concatenate(
        [[1], np.concatenate(observed_contexts) << 8 | np.concatenate(observed_occupancy)]
    )
    return _select_majority_children(*np.unique(records, return_counts=True))


def _compute_contexts(xyz: np.ndarray, classes: np.ndarray) -> np.ndarray:
    neighbors = octree.create_root_neighbors()
    for occupancy in octree.build_occupancy_levels(xyz, octree.compute_depth(xyz)):
        neighbors = octree.derive_child_neighbors(neighbors, occupancy)
    return np.packbits(neighbors >= 0, axis=1, bitorder="little").view("<u4")[:, 0] + (classes << 27)


@jit_alloc
def _select_majority_children(records: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    contexts, table = np.empty(len(records), np.int64), np.zeros(len(records), np.uint8)
    margins, context_count = np.zeros(8, np.int64), 0  # votes for each child minus votes against
    for row, record in enumerate(records):
        for child in range(8):
            margins[child] += counts[row] if record >> child & 1 else -counts[row]
        if row + 1 == len(records) or records[row + 1] >> 8 != record >> 8:
            for child in range(8):
                table[context_count] |= (margins[child] >= 0) << child
            contexts[context_count], table[context_count] = record >> 8, max(table[context_count], 1)
            margins[:] = 0
            context_count += 1
    return contexts[:context_count], table[:context_count]
