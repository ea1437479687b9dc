"""The encoder's analysis of the order of a sweep's rows, which `scan_coding` sends as side information."""

from dataclasses import dataclass

import numpy as np

from pcc.bitstream.primitives import (
    ByteReader,
    deflate_bytes,
    encode_length_prefixed,
    encode_signed_varints,
    encode_varints,
    inflate_bytes,
)
from pcc.codecs.range_image.rings import Rotation
from pcc.errors import StreamError
from pcc.jit import jit_alloc

_SPACING_UNIT = 4096
_SAMPLE_ROWS = 1 << 15


@dataclass(frozen=True)
class ScanOrder:
    """Rows run ring by ring if `firing_order` is empty, and otherwise firing by firing."""

    rotation: Rotation
    has_repeats: bool  # adjacent rows may share a laser and an azimuth, as dual returns do
    firing_order: np.ndarray  # int64 lasers in the order of one firing
    firing_offsets: np.ndarray  # int64 azimuth steps of each of those after the firing's start

    def to_bytes(self) -> bytes:
        rotation = self.rotation
        header = (
            rotation.direction < 0,
            self.has_repeats,
            round(rotation.spacing * _SPACING_UNIT),
            len(self.firing_order),
        )
        table = b"".join(
            encode_signed_varints(np.diff(column, prepend=0))
            for column in (self.firing_order, self.firing_offsets)
        )
        return encode_varints(header) + (encode_length_prefixed(deflate_bytes(table)) if table else b"")

    @classmethod
    def read(cls, reader: ByteReader, laser_count: int, period: int) -> "ScanOrder":
        is_reversed, has_repeats, spacing, count = (reader.read_varint() for _ in range(4))
        if not _SPACING_UNIT <= spacing <= period * _SPACING_UNIT or count > laser_count:
            raise StreamError(
                f"the scan order declares {count} lasers with spacing {spacing / _SPACING_UNIT:g}"
            )
        table = ByteReader(inflate_bytes(reader.read_length_prefixed(), 20 * count) if count else b"")
        differences = np.array([table.read_signed_varint() for _ in range(2 * count)], np.int64).reshape(
            2, count
        )
        order, offsets = differences.cumsum(axis=1)
        if count and not 0 <= order.min() <= order.max() < laser_count:
            raise StreamError(f"the firing order names a laser outside the {laser_count} of the calibration")
        return cls(
            Rotation(-1 if is_reversed else 1, spacing / _SPACING_UNIT),
            bool(has_repeats),
            order,
            offsets % period,
        )


def analyze_scan_order(laser: np.ndarray, azimuth: np.ndarray, laser_count: int, period: int) -> ScanOrder:
    """Choose the side information for at least one point's int32 `laser` and `azimuth` indices."""
    increments = _collect_increments(laser, azimuth, laser_count, period, len(laser) // 8192 + 1)
    direction = -1 if 2 * np.count_nonzero(increments < 0) > len(increments) else 1
    increments, spacing = np.abs(increments), 1.0
    if len(increments):
        typical = np.partition(increments, len(increments) * 2 // 5)[len(increments) * 2 // 5]
        spacing = float(increments[increments <= typical * 1.3 + 0.8].mean())
    rotation = Rotation(direction, min(round(spacing * _SPACING_UNIT) / _SPACING_UNIT, period))
    has_repeats = bool(((laser[1:] == laser[:-1]) & (azimuth[1:] == azimuth[:-1])).any())
    if is_ring_by_ring(laser):
        return ScanOrder(rotation, has_repeats, np.empty(0, np.int64), np.empty(0, np.int64))
    order = _find_firing_order(laser, laser_count)
    return ScanOrder(
        rotation,
        has_repeats,
        *_find_firing_offsets(order, laser, direction * azimuth, rotation.spacing, period),
    )


def is_ring_by_ring(laser: np.ndarray) -> bool:
    return bool(np.count_nonzero(laser[1:] != laser[:-1]) <= len(laser) // 8)


def align_azimuths(
    laser: np.ndarray, azimuth: np.ndarray, tolerances: np.ndarray, order: ScanOrder, period: int
) -> np.ndarray:
    """Move each azimuth by up to its tolerance, in steps, towards its firing's start plus its laser's offset.

    A firing's start is a mean over its points, in which those with small tolerances weigh most.
    """
    rank, direction = _rank_lasers(order.firing_order, laser), order.rotation.direction
    starts = direction * azimuth - order.firing_offsets[rank]
    is_first = np.diff(rank, prepend=len(order.firing_order)) < 0
    firing = np.cumsum(is_first) - 1
    deviations = (starts - starts[is_first][firing] + period // 2) % period - period // 2
    weights = 1 / (tolerances + 1) ** 2
    means = np.rint(np.bincount(firing, weights * deviations) / np.bincount(firing, weights))
    moves = np.clip(means[firing] - deviations, -tolerances, tolerances).astype(np.int64)
    return (azimuth + direction * moves) % period


def find_class_stride(row_class: np.ndarray, candidates: list[int]) -> int:
    """Return the distance in rows at which the row classes repeat best."""
    sample = row_class[max(len(row_class) // 2 - _SAMPLE_ROWS // 2, 0) :][:_SAMPLE_ROWS]
    strides = [stride for stride in dict.fromkeys(candidates) if 2 < stride < len(sample) // 2]
    return min(strides, key=lambda stride: float((sample[stride:] != sample[:-stride]).mean()), default=3)


@jit_alloc
def _collect_increments(
    laser: np.ndarray, azimuth: np.ndarray, laser_count: int, period: int, stride: int
) -> np.ndarray:
    """Return the nonzero azimuth increments along the rings, in one of every `stride` blocks of rows."""
    increments, count, latest = np.empty(len(laser), np.int32), 0, np.empty(laser_count, np.int64)
    block_rows = max(512, 8 * laser_count)
    for first in range(0, len(laser), block_rows * stride):
        latest[:] = -1
        for row in range(first, min(first + block_rows, len(laser))):
            if latest[laser[row]] >= 0 and azimuth[row] != latest[laser[row]]:
                increments[count] = (azimuth[row] - latest[laser[row]] + period // 2) % period - period // 2
                count += 1
            latest[laser[row]] = azimuth[row]
    return increments[:count]


def _find_firing_order(laser: np.ndarray, laser_count: int) -> np.ndarray:
    """Sort the lasers topologically by their transitions, starting from the one with the most returns."""
    transitions = np.bincount(laser[:-1] * laser_count + laser[1:], minlength=laser_count**2).reshape(
        laser_count, -1
    )
    np.fill_diagonal(transitions, 0)
    counts = np.bincount(laser, minlength=laser_count)
    pending, order = np.where(counts > 0, transitions.sum(axis=0), np.inf), [int(counts.argmax())]
    divisors = np.maximum(counts, 1)
    for _ in range(np.count_nonzero(counts) - 1):
        pending -= transitions[order[-1]]
        pending[order[-1]] = np.inf
        order.append(int(((pending - 1e-3 * transitions[order[-1]]) / divisors).argmin()))
    return np.array(order)


def _find_firing_offsets(
    order: np.ndarray, laser: np.ndarray, azimuth: np.ndarray, spacing: float, period: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rotate `order` to start where the azimuth's increment varies most, and fit the lasers' offsets."""
    count, rank, stride = len(order), _rank_lasers(order, laser), len(laser) // _SAMPLE_ROWS * 2 + 1
    before, after = rank[:-1:stride], rank[1::stride]
    increments = (azimuth[1::stride] - azimuth[:-1:stride] + period // 2) % period - period // 2
    increments = increments - spacing * (after < before)
    offsets, errors, weights = np.zeros(count), increments, np.ones(len(before))
    for _ in range(3):  # reweighted least squares, since whole firings may lie between two rows
        offsets += _solve_differences(before, after, errors, weights, count)
        errors = increments - (offsets[after] - offsets[before])
        weights = 1 / (1 + errors**2)
    is_adjacent = (after - before) % count == 1
    squares = np.bincount(after, is_adjacent * np.minimum(errors**2, 4), count)
    start = int((squares / (np.bincount(after, is_adjacent, count) + 8)).argmax())
    offsets[:start] += spacing
    weights *= (after - start) % count > (before - start) % count
    offsets += _solve_differences(before, after, errors, weights, count)
    offsets -= offsets[np.bincount(rank).argmax()]
    return np.roll(order, -start), np.roll(np.rint(offsets).astype(np.int64) % period, -start)


def _rank_lasers(order: np.ndarray, laser: np.ndarray) -> np.ndarray:
    ranks = np.zeros(order.max() + 1, np.int64)
    ranks[order] = np.arange(len(order))
    return ranks[laser]


def _solve_differences(
    before: np.ndarray, after: np.ndarray, differences: np.ndarray, weights: np.ndarray, count: int
) -> np.ndarray:
    """Return `count` values x that minimize the weighted squares of x[after] - x[before] - differences."""
    adjacency = np.bincount(before * count + after, weights, count**2).reshape(count, count)
    adjacency = adjacency + adjacency.T
    laplacian = np.diag(adjacency.sum(axis=1) + 1e-5) - adjacency
    weighted = weights * differences
    return np.linalg.solve(
        laplacian, np.bincount(after, weighted, count) - np.bincount(before, weighted, count)
    )
