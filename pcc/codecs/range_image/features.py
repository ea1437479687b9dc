"""The network's inputs, computed for a batch of points that lie on different rings.

Rings advance as a wavefront: a point joins a batch once its context on both reference rings is coded.
Each quantity is a row of BATCH_SIZE float32 lanes in one flat workspace, named by its offset below.
"""

from typing import Any, NamedTuple

import numpy as np

from pcc.codecs.range_image.rings import PADDING, RangeImage
from pcc.jit import jit_inline, jit_internal, jit_no_alloc
from pcc.jit.simd.float32 import (
    VECTOR_WIDTH,
    approximate_log2,
    clamp_max,
    clamp_min,
    float32x32,
    store_vector,
)
from pcc.jit.simd.int16 import FIXED_ONE, allocate_aligned

BATCH_SIZE = VECTOR_WIDTH
COMPONENT_COUNT = 4
_BASIC_INPUTS, _EXTENDED_INPUTS, _GUIDE_INPUTS = 32, 16, 8
_RADIUS, _EXTENDED_RADIUS, _MAX_PARALLAX = 2, 4, 16.0
_STATISTIC_COUNT = 4

_ROW_COUNTS = (
    10,
    9,
    7,
    9,
    7,
    _STATISTIC_COUNT,
    1,
    COMPONENT_COUNT,
    1,
    _BASIC_INPUTS + _EXTENDED_INPUTS + _GUIDE_INPUTS,
)
(
    _PREVIOUS,  # the values before the point on its ring, nearest first
    _ABOVE_WINDOW,  # the values around its neighbor on the first reference
    _SECOND_WINDOW,  # and on the second
    _POSITIONS,
    _GUIDES,
    _STATISTICS,  # running means along the ring
    _ELEVATION,
    ANCHORS,  # the predictions from which the mixture's means are offset
    LOG_SCALE,  # log2 of the typical difference between neighboring values
    _FEATURES,
    _WORKSPACE_SIZE,
) = (BATCH_SIZE * int(row) for row in np.cumsum([0, *_ROW_COUNTS]))
_ABOVE, _SECOND = _ABOVE_WINDOW + 4 * BATCH_SIZE, _SECOND_WINDOW + 3 * BATCH_SIZE


class Wavefront(NamedTuple):
    """The state of one substream's traversal."""

    values: np.ndarray  # (slots,) float32; 0 until coded
    guide: np.ndarray  # (slots,) float32 range indices when another channel is coded, else empty
    is_extended: bool  # selects the wider context
    rings: np.ndarray  # the substream's rings that have points
    cursors: np.ndarray  # each ring's next slot
    statistics: np.ndarray  # (rings, _STATISTIC_COUNT) float32
    batch: np.ndarray  # (2, BATCH_SIZE): the ring and the slot of each lane
    workspace: np.ndarray


def count_inputs(is_extended: bool, is_guided: bool) -> int:
    return _BASIC_INPUTS + is_extended * _EXTENDED_INPUTS + is_guided * _GUIDE_INPUTS


def create_wavefront(
    image: RangeImage, substream: int, values: np.ndarray, guide: np.ndarray | None, is_extended: bool
) -> Wavefront:
    rings = np.arange(*image.substreams[substream : substream + 2])
    workspace = allocate_aligned((_WORKSPACE_SIZE,), np.float32)
    workspace[:] = 0
    return Wavefront(
        values,
        np.empty(0, np.float32) if guide is None else guide,
        is_extended,
        rings[image.bounds[rings, 0] < image.bounds[rings, 1]],
        image.bounds[:, 0].copy(),
        np.zeros((len(image.bounds), _STATISTIC_COUNT), np.float32),
        np.zeros((2, BATCH_SIZE), np.int64),
        workspace,
    )


@jit_internal
def prepare_batch(image: RangeImage, wavefront: Wavefront, inputs: np.ndarray, input_count: int) -> int:
    """Select the next batch, and write its rows of `input_count` int16 `inputs`. Return 0 at the end."""
    count = _gather_context(image, wavefront)
    workspace = wavefront.workspace
    _compute_features(workspace, wavefront.is_extended, len(wavefront.guide) > 0)
    for lane in range(count):
        ring = np.uint32(wavefront.batch[0, lane])
        wavefront.cursors[ring] += 1
        for index in range(_STATISTIC_COUNT):
            wavefront.statistics[ring, index] = workspace[np.uint32(_STATISTICS + index * BATCH_SIZE + lane)]
        for block in range(0, input_count, 8):
            source, target = (
                np.uint64(_FEATURES + block * BATCH_SIZE + lane),
                np.uint64(lane * input_count + block),
            )
            for index in range(8):
                inputs[target + np.uint64(index)] = np.int32(
                    workspace[source + np.uint64(index * BATCH_SIZE)]
                )
    return count


@jit_inline
def _copy_window(
    workspace: np.ndarray, target: int, source: np.ndarray, slot: int, first: int, stop: int, stride: int
) -> None:
    for offset in range(first, stop):
        workspace[np.uint64(target + offset * BATCH_SIZE)] = source[np.uint64(slot + stride * offset)]


@jit_inline
def _locate_neighbor(
    image: RangeImage, cursors: np.ndarray, ring: int, slot: int, side: int, proximity: float, radius: int
) -> int:
    """Return the slot in the same direction on a reference ring, or -1 if its window is not coded yet."""
    reference = image.references[np.uint64(ring), side]
    if reference < 0:
        return PADDING // 2
    shift = min(max(image.parallax[np.uint64(ring), side] * proximity, -_MAX_PARALLAX), _MAX_PARALLAX)
    first, last = image.bounds[np.uint64(reference), 0], image.bounds[np.uint64(reference), 1] - 1
    neighbor = image.neighbors[np.uint64(slot), side] + int(shift + _MAX_PARALLAX + 0.5) - int(_MAX_PARALLAX)
    neighbor = min(max(neighbor, first), last)
    return neighbor if cursors[np.uint64(reference)] > min(neighbor + radius, last) else -1


@jit_internal
def _gather_context(image: RangeImage, wavefront: Wavefront) -> int:
    values, guide, workspace, cursors = (
        wavefront.values,
        wavefront.guide,
        wavefront.workspace,
        wavefront.cursors,
    )
    positions, radius, lane = image.positions, _EXTENDED_RADIUS if wavefront.is_extended else _RADIUS, 0
    for index in range(len(wavefront.rings)):
        ring = wavefront.rings[index]
        slot = cursors[np.uint64(ring)]
        if slot == image.bounds[np.uint64(ring), 1]:
            continue
        distance = guide[np.uint64(slot)] if len(guide) else values[np.uint64(slot - 1)]
        proximity = 1 / distance if distance > 0 else 0.0
        above = _locate_neighbor(image, cursors, ring, slot, 0, proximity, radius)
        second = _locate_neighbor(image, cursors, ring, slot, 1, proximity, radius - 1)
        if above < 0 or second < 0:
            continue
        wavefront.batch[0, np.uint64(lane)], wavefront.batch[1, np.uint64(lane)] = ring, slot
        _copy_window(workspace, _PREVIOUS + lane, values, slot - 1, 0, 6, -1)
        _copy_window(workspace, _ABOVE + lane, values, above, -2, 3, 1)
        _copy_window(workspace, _SECOND + lane, values, second, -1, 2, 1)
        if wavefront.is_extended:
            _copy_window(workspace, _PREVIOUS + lane, values, slot - 1, 6, 10, -1)
            _copy_window(workspace, _ABOVE + lane, values, above, -4, 5, 1)
            _copy_window(workspace, _SECOND + lane, values, second, -3, 4, 1)
        _copy_window(workspace, _POSITIONS + lane, positions, slot - 2, 0, 5, 1)
        _copy_window(workspace, _POSITIONS + 5 * BATCH_SIZE + lane, positions, above - 1, 0, 3, 1)
        workspace[np.uint64(_POSITIONS + 8 * BATCH_SIZE + lane)] = positions[np.uint64(second)]
        if len(guide):
            _copy_window(workspace, _GUIDES + lane, guide, slot - 2, 0, 5, 1)
            workspace[np.uint64(_GUIDES + 5 * BATCH_SIZE + lane)] = guide[np.uint64(above)]
            workspace[np.uint64(_GUIDES + 6 * BATCH_SIZE + lane)] = guide[np.uint64(second)]
        for statistic in range(_STATISTIC_COUNT):
            target = np.uint64(_STATISTICS + statistic * BATCH_SIZE + lane)
            workspace[target] = wavefront.statistics[np.uint64(ring), statistic]
        workspace[np.uint64(_ELEVATION + lane)] = image.elevation[np.uint64(ring)]
        lane += 1
        if lane == BATCH_SIZE:
            break
    return lane


@jit_inline
def clip_lanes(lanes: Any, limit: Any) -> Any:
    return clamp_max(clamp_min(lanes, 0 - limit), limit)


@jit_inline
def compute_exp2(exponent: Any) -> Any:
    """Approximate 2^exponent, for |exponent| <= 24, from sums and products alone."""
    reduced = exponent * (0.6931471805599453 / 32)
    power = 1 + reduced * (1 + reduced * (0.5 + reduced * (1 / 6 + reduced * (1 / 24))))
    for _ in range(5):
        power = power * power
    return power


@jit_inline
def _compute_log_magnitude(difference: Any) -> Any:
    return approximate_log2(1 + clamp_min(difference, 0 - difference))


@jit_inline
def _compute_signed_log(difference: Any) -> Any:
    return approximate_log2(1 + clamp_min(difference, 0)) - approximate_log2(1 + clamp_min(0 - difference, 0))


@jit_inline
def _load_row(workspace: np.ndarray, first_row: int, index: int) -> Any:
    return float32x32(workspace, first_row + index * BATCH_SIZE)


@jit_inline
def _store_feature(workspace: np.ndarray, index: int, feature: Any) -> None:
    store_vector(workspace, _FEATURES + index * BATCH_SIZE, clip_lanes(feature, 8) * FIXED_ONE)


def _pair_rows(*groups: tuple[int, range | tuple[int, ...], int]) -> np.ndarray:
    """Expand (first row, indices, subtrahend's row) to (minuend's row, subtrahend's row)."""
    return np.array([(row + index * BATCH_SIZE, base) for row, indices, base in groups for index in indices])


_BASIC_DIFFERENCES = _pair_rows(
    (_PREVIOUS, range(1, 6), _PREVIOUS),
    (_ABOVE, (-1, 0, 1), _PREVIOUS),
    (_ABOVE, (-2, -1, 1, 2), _ABOVE),
    (_SECOND, (-1, 1), _SECOND),
    (_SECOND, (0,), _PREVIOUS),
    (_SECOND, (0,), _ABOVE),
    (ANCHORS, (0,), _PREVIOUS),
    (_STATISTICS, (0,), _PREVIOUS),
)
_EXTENDED_DIFFERENCES = _pair_rows(
    (_PREVIOUS, range(6, 10), _PREVIOUS),
    (_ABOVE, (-4, -3, 3, 4), _ABOVE),
    (_SECOND, (-3, -2, 2, 3), _SECOND),
    (_PREVIOUS, (2,), _PREVIOUS + BATCH_SIZE),
    (_PREVIOUS, (3,), _PREVIOUS + 2 * BATCH_SIZE),
    (_PREVIOUS, (1,), _ABOVE),
    (ANCHORS, (1,), ANCHORS),
)
# Indices into _POSITIONS, and the usual difference in firings.
_POSITION_DIFFERENCES = np.array(
    [(2, 1, 1), (1, 0, 1), (3, 2, 1), (4, 3, 1), (6, 2, 0), (7, 5, 2), (8, 2, 0)]
)


@jit_internal
def _store_differences(workspace: np.ndarray, first_feature: int, pairs: np.ndarray, gain_row: int) -> None:
    for index in range(len(pairs)):
        difference = float32x32(workspace, pairs[index, 0]) - float32x32(workspace, pairs[index, 1])
        feature = _compute_signed_log(difference * float32x32(workspace, gain_row)) * 0.5
        _store_feature(workspace, first_feature + index, feature)


@jit_internal
def _compute_features(workspace: np.ndarray, is_extended: bool, is_guided: bool) -> None:
    previous, above = float32x32(workspace, _PREVIOUS), float32x32(workspace, _ABOVE)
    slope = previous - _load_row(workspace, _PREVIOUS, 1)
    earlier_slope = _load_row(workspace, _PREVIOUS, 1) - _load_row(workspace, _PREVIOUS, 2)
    slope_above = above - _load_row(workspace, _ABOVE, -1)
    log_scale = _compute_log_magnitude(slope_above) * 0.5
    for index in range(5):
        difference = _load_row(workspace, _PREVIOUS, index) - _load_row(workspace, _PREVIOUS, index + 1)
        log_scale = log_scale + _compute_log_magnitude(difference)
    activity = _load_row(workspace, _STATISTICS, 1)
    log_scale = (log_scale + activity * 2.5) * 0.125
    store_vector(workspace, LOG_SCALE, log_scale)
    scale = compute_exp2(log_scale)
    gain_row = _POSITIONS  # overwritten below, once the positions have been read

    smoothed = float32x32(0)
    for index in range(1, 4):
        smoothed = smoothed + clip_lanes(_load_row(workspace, _PREVIOUS, index) - previous, scale * 3)
    trend = clamp_min(clamp_max(slope, earlier_slope), 0) + clamp_max(clamp_min(slope, earlier_slope), 0)
    store_vector(workspace, ANCHORS, previous + smoothed * 0.25)
    store_vector(workspace, ANCHORS + BATCH_SIZE, float32x32(0) if is_guided else previous + slope_above)
    store_vector(workspace, ANCHORS + 2 * BATCH_SIZE, previous if is_guided else previous + trend)
    store_vector(workspace, ANCHORS + 3 * BATCH_SIZE, above)

    for index in range(len(_POSITION_DIFFERENCES)):
        later, earlier = _POSITION_DIFFERENCES[index, 0], _POSITION_DIFFERENCES[index, 1]
        gap = _load_row(workspace, _POSITIONS, later) - _load_row(workspace, _POSITIONS, earlier)
        _store_feature(
            workspace, index, clip_lanes(_compute_signed_log(gap - _POSITION_DIFFERENCES[index, 2]), 4)
        )
    store_vector(workspace, gain_row, 1 / scale)

    step, level = clip_lanes(slope / scale, 2), float32x32(workspace, _STATISTICS)
    autocorrelation, correlation = _load_row(workspace, _STATISTICS, 2), _load_row(workspace, _STATISTICS, 3)
    earlier_slope_above = _load_row(workspace, _ABOVE, -1) - _load_row(workspace, _ABOVE, -2)
    autocorrelation += (step * clip_lanes(earlier_slope / scale, 2) - autocorrelation) * (1 / 48)
    correlation += (step * clip_lanes(earlier_slope_above / scale, 2) - correlation) * (1 / 32)
    activity += (clamp_max(_compute_log_magnitude(slope), activity + 3) - activity) * (1 / 24)
    store_vector(workspace, _STATISTICS, previous + clip_lanes(level - previous, scale * 4) * 0.875)
    store_vector(
        workspace, _STATISTICS + BATCH_SIZE, clamp_min(activity, 2.0**-10)
    )  # the bound prevents subnormals
    store_vector(workspace, _STATISTICS + 2 * BATCH_SIZE, autocorrelation + 2.0**-20)
    store_vector(workspace, _STATISTICS + 3 * BATCH_SIZE, correlation + 2.0**-20)

    _store_feature(workspace, 7, float32x32(1))
    _store_feature(workspace, 8, log_scale * 0.5 - 1)
    _store_feature(workspace, 9, activity - log_scale)
    _store_feature(workspace, 10, autocorrelation * 2)
    _store_feature(workspace, 11, correlation * 2)
    _store_feature(workspace, 12, float32x32(workspace, _ELEVATION) * 4)
    _store_feature(workspace, 13, approximate_log2(1 + previous) * 0.5 - (2 if is_guided else 5))
    _store_differences(workspace, 14, _BASIC_DIFFERENCES, gain_row)
    if is_extended:
        _store_differences(workspace, _BASIC_INPUTS, _EXTENDED_DIFFERENCES, gain_row)
    if is_guided:
        first_feature = _BASIC_INPUTS + is_extended * _EXTENDED_INPUTS
        distance = _load_row(workspace, _GUIDES, 2)
        gain = 256 / (distance + 1)
        for index in range(7):
            difference = (_load_row(workspace, _GUIDES, index) - distance) * gain
            _store_feature(workspace, first_feature + index, _compute_signed_log(difference) * 0.5)
        _store_feature(workspace, first_feature + 2, approximate_log2(1 + distance) * 0.5 - 5)
        curvature = _load_row(workspace, _GUIDES, 1) + _load_row(workspace, _GUIDES, 3) - distance * 2
        _store_feature(workspace, first_feature + 7, _compute_log_magnitude(curvature * gain) * 0.5)


@jit_no_alloc
def collect_examples(
    image: RangeImage, wavefront: Wavefront, inputs: np.ndarray, input_count: int, targets: np.ndarray
) -> int:
    """Traverse a substream whose values are all known, and return the number of training examples.

    Args:
        image: The range image.
        wavefront: A new traversal.
        inputs: Receives the int16 inputs, flattened.
        input_count: The number of inputs per point.
        targets: Receives (points, COMPONENT_COUNT + 2) float32: the anchors, the log scale and the value.
    """
    total = 0
    while True:
        count = prepare_batch(image, wavefront, inputs[total * input_count :], input_count)
        if count == 0:
            return total
        for lane in range(count):
            for index in range(COMPONENT_COUNT + 1):
                targets[total + lane, index] = wavefront.workspace[ANCHORS + index * BATCH_SIZE + lane]
            targets[total + lane, COMPONENT_COUNT + 1] = wavefront.values[wavefront.batch[1, lane]]
        total += count
