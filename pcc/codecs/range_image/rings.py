"""The range image: a sweep's points regrouped into rings, with each point's neighbors on two other rings."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pcc.jit import jit_alloc, jit_inline
from pcc.sensor.indices import AZIMUTH_FRACTION_BITS, RingLayout

PADDING = 12  # empty slots before and after each ring, so that context windows need no bounds checks
EMPTY_POSITION = -1e6
_MIN_SUBSTREAM_POINTS = 25_000


@dataclass(frozen=True)
class Rotation:
    """How the azimuth index advances from one firing to the next."""

    direction: int  # 1 or -1
    spacing: float  # azimuth steps per firing, at least 1


class RangeImage(NamedTuple):
    """Rings in one padded array of slots. Ring 2 l holds laser l's first returns, and 2 l + 1 its others."""

    bounds: np.ndarray  # (rings, 2) int64: each ring's first slot and end
    references: np.ndarray  # (rings, 2) int64: the two earlier rings that give context, or -1
    parallax: np.ndarray  # (rings, 2) float32: firings by which each reference is shifted at range index 1
    elevation: np.ndarray  # (rings,) float32, in radians
    positions: np.ndarray  # (slots,) float32: the unwrapped azimuth in firings, or EMPTY_POSITION
    neighbors: np.ndarray  # (slots, 2) int32: the slot with the nearest position in each reference
    slots: np.ndarray  # (points,) int32, in row order
    substreams: np.ndarray  # the first ring of each independently coded group of rings, then the ring count

    def scatter_values(self, values: np.ndarray) -> np.ndarray:
        """Convert one value per point to a float32 value per slot."""
        padded = np.zeros(len(self.positions), np.float32)
        padded[self.slots] = values
        return padded


def count_substreams(point_count: int, max_substreams: int) -> int:
    return min(max(point_count // _MIN_SUBSTREAM_POINTS, 1), max_substreams)


def build_range_image(
    laser: np.ndarray, azimuth: np.ndarray, layout: RingLayout, rotation: Rotation, max_substreams: int
) -> RangeImage:
    """Group points into rings.

    Args:
        laser: int32 laser index of each of at least one point, in row order.
        azimuth: int32 azimuth index of each point.
        layout: The lasers' geometry.
        rotation: The direction and spacing of the firings.
        max_substreams: Upper bound of the number of ring groups. Small sweeps get fewer.
    """
    scale = rotation.direction / (1 << AZIMUTH_FRACTION_BITS)
    substream_count = count_substreams(len(laser), max_substreams)
    bounds, positions, slots = _group_points(
        laser,
        azimuth,
        layout.azimuth_offset * scale,
        layout.azimuth_period,
        rotation.direction,
        rotation.spacing,
    )
    laser_ends = np.cumsum(bounds[:, 1] - bounds[:, 0])[1::2]
    splits = np.searchsorted(laser_ends, np.arange(1, substream_count) * len(laser) // substream_count) + 1
    substreams = np.unique([0, *(2 * splits), len(bounds)])
    references, neighbors = _find_neighbors(bounds, positions, substreams)
    parallax = np.repeat(layout.parallax * (scale / rotation.spacing), 2)
    return RangeImage(
        bounds,
        references,
        ((parallax[:, None] - parallax[references]) * (references >= 0)).astype(np.float32),
        np.repeat(np.clip(layout.elevation * 1e-6, -2, 2), 2).astype(np.float32),
        positions,
        neighbors,
        slots,
        substreams,
    )


@jit_inline
def wrap_increment(increment: int, period: int) -> int:
    """Reduce a difference of two azimuths in [0, period) to at most an eighth of a revolution backwards."""
    increment += period if increment < 0 else 0
    return increment - period if increment >= period - (period >> 3) else increment


@jit_alloc
def _group_points(
    laser: np.ndarray, azimuth: np.ndarray, offsets: np.ndarray, period: int, direction: int, spacing: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    laser_count = len(offsets)
    counts, slots = np.zeros(2 * laser_count, np.int64), np.empty(len(laser), np.int32)
    unwrapped, latest_azimuth = np.empty(len(laser), np.int64), np.full(laser_count, -1)
    first, latest = np.zeros(laser_count, np.int64), np.zeros(laser_count, np.int64)
    for row in range(len(laser)):
        index = np.uint32(laser[row])
        if latest_azimuth[index] < 0:
            first[index] = latest[index] = direction * azimuth[row]
        else:
            latest[index] += wrap_increment(direction * (azimuth[row] - latest_azimuth[index]), period)
        slots[row] = ring = 2 * index + (azimuth[row] == latest_azimuth[index])
        counts[np.uint32(ring)] += 1
        unwrapped[row], latest_azimuth[index] = latest[index], azimuth[row]
    bounds, end, longest = np.empty((2 * laser_count, 2), np.int64), 0, 0
    for ring in range(2 * laser_count):
        bounds[ring, 0] = bounds[ring, 1] = end + PADDING
        end += counts[ring] + (PADDING if counts[ring] else 0)
        longest = ring if counts[ring] > counts[longest] else longest
    origins = np.empty(laser_count)
    for other in range(laser_count):  # whole revolutions align each ring's midpoint with the longest ring's
        distance = first[longest >> 1] + latest[longest >> 1] - first[other] - latest[other]
        origins[other] = (distance + period) // (2 * period) * period + offsets[other]
    positions, inverse_spacing = np.full(end + PADDING, EMPTY_POSITION, np.float32), 1 / spacing
    for row in range(len(laser)):
        ring = np.uint32(slots[row])
        slots[row] = slot = bounds[ring, 1]
        positions[np.uint32(slot)] = (unwrapped[row] + origins[ring >> 1]) * inverse_spacing
        bounds[ring, 1] += 1
    return bounds, positions, slots


@jit_alloc
def _find_neighbors(
    bounds: np.ndarray, positions: np.ndarray, substreams: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    references, neighbors = np.full((len(bounds), 2), -1), np.zeros((len(positions), 2), np.int32)
    for substream in range(len(substreams) - 1):
        above = second_above = repeat_above = -1
        for ring in range(substreams[substream], substreams[substream + 1]):
            if bounds[ring, 0] == bounds[ring, 1]:
                continue
            if ring & 1:
                references[ring, 0], references[ring, 1], repeat_above = above, repeat_above, ring
            else:
                references[ring, 0], references[ring, 1] = above, second_above
                above, second_above = ring, above
            for side in range(2):
                reference = references[ring, side]
                if reference >= 0:
                    _match_positions(positions, bounds[ring], bounds[reference], neighbors, side)
    return references, neighbors


@jit_inline
def _match_positions(
    positions: np.ndarray, ring: np.ndarray, reference: np.ndarray, neighbors: np.ndarray, side: int
) -> None:
    """Merge two rings, each given as its first slot and its end."""
    nearest, last = np.uint64(reference[0]), np.uint64(reference[1] - 1)
    for slot in range(ring[0], ring[1]):
        doubled_position = 2 * positions[np.uint64(slot)]
        while nearest < last:
            following = nearest + np.uint64(1)
            if positions[nearest] + positions[following] >= doubled_position:
                break
            nearest = following
        neighbors[np.uint64(slot), side] = nearest
