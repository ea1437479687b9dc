"""The mixture density: from the network's outputs to coded symbols, and the gradient of their likelihood.

A component's tail probability at z scales from its mean is 0.5 / q^4, with q = 1 + z + 2.5 z^2. That is
close to a logistic distribution, with heavier tails. Unlike a rounded exponential it is monotonic in
float32, so every value from 0 to `max_value` gets a frequency of at least 1.
"""

from typing import Any

import numpy as np

from pcc.codecs.range_image.features import (
    ANCHORS,
    BATCH_SIZE,
    COMPONENT_COUNT,
    LOG_SCALE,
    clip_lanes,
    compute_exp2,
)
from pcc.codecs.range_image.intervals import (
    FREQUENCY_BITS,
    TOTAL_FREQUENCY,
    consume_interval,
    encode_interval,
    peek_frequency,
)
from pcc.jit import jit_inline, jit_internal
from pcc.jit.simd.float32 import clamp_max, clamp_min, float32x4, float32x32, store_vector
from pcc.jit.simd.int16 import FIXED_ONE, WEIGHT_BITS, allocate_aligned

MAX_VALUE = (1 << 22) - 1  # values and the midpoints between them are exact in float32
OUTPUT_COUNT = 3 * COMPONENT_COUNT  # base-2 logits, shifts of the means, base-2 log scales
MAX_LOGIT, MIN_LOG_SCALE, MAX_LOG_SCALE = 12, -5, 18
SCALE_UNIT = 8  # z counts this many of the scales that the network predicts
MAX_DEVIATION = 300
_LN2 = 0.6931471805599453
_COMPONENT_ROWS = COMPONENT_COUNT * BATCH_SIZE

_ROW_COUNTS = OUTPUT_COUNT, OUTPUT_COUNT, COMPONENT_COUNT, 1, 1, 1, 1, 1, 1
(
    _OUTPUTS,  # the network's outputs, and later the gradients with respect to them
    _WEIGHTS,  # followed by _MEANS and _GAINS
    _MASSES,
    SYMBOLS,
    _LOWER,
    _UPPER,
    _CENTER,
    _SPREAD,
    _LANE_INDICES,
    _WORKSPACE_SIZE,
) = (BATCH_SIZE * int(row) for row in np.cumsum([0, *_ROW_COUNTS]))
_MEANS, _GAINS = _WEIGHTS + _COMPONENT_ROWS, _WEIGHTS + 2 * _COMPONENT_ROWS

# A component's quantiles, in scales. They only start the decoder's search, and cannot change its result.
_QUANTILE_BITS = 8
_tails = (np.arange(1 << _QUANTILE_BITS - 1) + 0.5) / (1 << _QUANTILE_BITS)
_deviations = (np.sqrt(10 * (2 * _tails) ** -0.25 - 9) - 1) / 5 * SCALE_UNIT
_QUANTILES = np.concatenate([-_deviations, _deviations[::-1]]).astype(np.float32)


def create_mixture() -> np.ndarray:
    """Return a workspace for the mixtures of one batch."""
    mixture = allocate_aligned((_WORKSPACE_SIZE,), np.float32)
    mixture[:] = 0
    mixture[_LANE_INDICES:] = np.arange(BATCH_SIZE)
    return mixture


@jit_internal
def load_parameters(
    mixture: np.ndarray, outputs: np.ndarray, stride: int, count: int, context: np.ndarray
) -> None:
    """Convert `count` rows of int16 `outputs`, given the anchors in the wavefront's workspace `context`."""
    for lane in range(count):
        for index in range(OUTPUT_COUNT):
            mixture[np.uint64(_OUTPUTS + index * BATCH_SIZE + lane)] = outputs[
                np.uint64(lane * stride + index)
            ]
    total = float32x32(0)
    for row in range(0, _COMPONENT_ROWS, BATCH_SIZE):
        weight = compute_exp2(clip_lanes(float32x32(mixture, _OUTPUTS + row) * (1 / FIXED_ONE), MAX_LOGIT))
        store_vector(mixture, _WEIGHTS + row, weight)
        total += weight
    normalizer, center, density = 1 / total, float32x32(0), float32x32(0)
    for row in range(0, _COMPONENT_ROWS, BATCH_SIZE):
        log_scale = float32x32(mixture, _OUTPUTS + 2 * _COMPONENT_ROWS + row) * (1 / FIXED_ONE) + float32x32(
            context, LOG_SCALE
        )
        scale = compute_exp2(clamp_max(clamp_min(log_scale, MIN_LOG_SCALE), MAX_LOG_SCALE))
        shift = float32x32(mixture, _OUTPUTS + _COMPONENT_ROWS + row) * (1 / FIXED_ONE)
        weight, gain = float32x32(mixture, _WEIGHTS + row) * normalizer, (1 / SCALE_UNIT) / scale
        mean = float32x32(context, ANCHORS + row) + shift * (scale + 0.5)
        store_vector(mixture, _WEIGHTS + row, weight)
        store_vector(mixture, _MEANS + row, mean)
        store_vector(mixture, _GAINS + row, gain)
        center, density = center + mean * weight * gain, density + weight * gain
    store_vector(mixture, _CENTER, center / density)
    store_vector(mixture, _SPREAD, (1 / SCALE_UNIT) / density)


@jit_inline
def _compute_centered_cdf(deviation: Any) -> Any:
    """Return a component's cumulative probability minus one half."""
    magnitude = clamp_min(deviation, 0 - deviation)
    base = 1 + magnitude * (1 + magnitude * 2.5)
    square = base * base
    return (0.5 - 0.5 / (square * square)) * clip_lanes(deviation * 1e20, 1)


@jit_inline
def _scale_probability(centered_cdf: Any, max_value: int) -> Any:
    """The margin of 1024 covers float32 rounding, so that the last value keeps a frequency."""
    return clamp_max(clamp_min(centered_cdf + 0.5, 0), 1) * (TOTAL_FREQUENCY - 1024 - max_value)


@jit_internal
def _evaluate_batch(mixture: np.ndarray, offset: float, target_row: int, max_value: int) -> None:
    """Store each lane's scaled cumulative probability at its symbol plus `offset`."""
    edge, total = float32x32(mixture, SYMBOLS) + offset, float32x32(0)
    for row in range(0, _COMPONENT_ROWS, BATCH_SIZE):
        deviation = (edge - float32x32(mixture, _MEANS + row)) * float32x32(mixture, _GAINS + row)
        total += _compute_centered_cdf(deviation) * float32x32(mixture, _WEIGHTS + row)
    store_vector(mixture, target_row, _scale_probability(total, max_value))


@jit_inline
def _get_frequency(mixture: np.ndarray, index: int, symbol: int, max_value: int) -> int:
    """Return the total frequency of the values below `symbol`, whose lower edge was evaluated at `index`."""
    frequency = int(mixture[np.uint64(index)]) + symbol
    return 0 if symbol == 0 else TOTAL_FREQUENCY if symbol > max_value else frequency


@jit_internal
def select_symbols(
    mixture: np.ndarray, thresholds: np.ndarray, slots: np.ndarray, count: int, max_value: int
) -> None:
    """Move a symbol by one, in its threshold's direction, if that multiplies its frequency by |threshold|."""
    for index in range(4):
        _evaluate_batch(mixture, index - 1.5, _MASSES + index * BATCH_SIZE, max_value)
    for lane in range(count):
        threshold, symbol = thresholds[np.uint64(slots[lane])], mixture[np.uint64(SYMBOLS + lane)]
        step, edge = 1 if threshold > 0 else -1, _MASSES + BATCH_SIZE + lane
        mass = mixture[np.uint64(edge + BATCH_SIZE)] - mixture[np.uint64(edge)]
        edge += step * BATCH_SIZE
        other_mass = mixture[np.uint64(edge + BATCH_SIZE)] - mixture[np.uint64(edge)]
        if threshold != 0 and other_mass > mass * abs(threshold) and 0 <= symbol + step <= max_value:
            mixture[np.uint64(SYMBOLS + lane)] = symbol + step


@jit_internal
def encode_symbols(
    mixture: np.ndarray, state: np.ndarray, buffer: np.ndarray, count: int, max_value: int
) -> float:
    """Write the first `count` lanes of SYMBOLS, and return the product of their probabilities."""
    _evaluate_batch(mixture, -0.5, _LOWER, max_value)
    _evaluate_batch(mixture, 0.5, _UPPER, max_value)
    likelihood = 1.0
    for lane in range(count):
        symbol = int(mixture[np.uint64(SYMBOLS + lane)])
        start = _get_frequency(mixture, _LOWER + lane, symbol, max_value)
        stop = _get_frequency(mixture, _UPPER + lane, symbol + 1, max_value)
        encode_interval(state, buffer, start, stop)
        likelihood *= (stop - start) * (1 / TOTAL_FREQUENCY)
    return likelihood


@jit_internal
def decode_symbols(
    mixture: np.ndarray, state: np.ndarray, buffer: np.ndarray, count: int, max_value: int
) -> None:
    """Read the first `count` lanes of SYMBOLS.

    The search starts where a single component would put the symbol. Each step tests four evenly spaced
    candidates, whose stride grows until they bracket the symbol and then shrinks.
    """
    for lane in range(count):
        frequency = peek_frequency(state)
        low, high, start, stop = 0, max_value + 1, 0, TOTAL_FREQUENCY  # the symbol is in [low, high)
        spread = mixture[np.uint64(_SPREAD + lane)]
        quantile = _QUANTILES[np.uint64(frequency >> FREQUENCY_BITS - _QUANTILE_BITS)]
        stride = 1 + int(spread * np.float32(0.3))
        first = int(mixture[np.uint64(_CENTER + lane)] + spread * quantile + np.float32(1)) - (
            3 * stride + 1 >> 1
        )
        while high - low > 1:
            first = max(min(first, high - 1 - 3 * stride), low + 1)
            edges, total = float32x4(mixture, _LANE_INDICES) * stride + first - 0.5, float32x4(0)
            for row in range(0, _COMPONENT_ROWS, BATCH_SIZE):
                index = lane + row
                deviation = (edges - mixture[np.uint64(_MEANS + index)]) * mixture[np.uint64(_GAINS + index)]
                total += _compute_centered_cdf(deviation) * mixture[np.uint64(_WEIGHTS + index)]
            scaled = _scale_probability(total, max_value)
            store_vector(mixture, _LOWER, scaled)
            passed = 0
            for index in range(4):
                candidate = first + stride * index
                passed += (int(scaled[index]) + candidate <= frequency) & (candidate < high)
            candidate = first + stride * passed
            if (passed < 4) & (candidate < high):
                high, stop = candidate, int(mixture[np.uint64(_LOWER + passed)]) + candidate
            if passed > 0:
                low = candidate - stride
                start = int(mixture[np.uint64(_LOWER + passed - 1)]) + low
            stride = min((high - low + 4) // 5, 4 * stride)
            first = low + stride if passed else high - 4 * stride
        consume_interval(state, buffer, start, stop)
        mixture[np.uint64(SYMBOLS + lane)] = low


@jit_inline
def _compute_density(deviation: Any) -> Any:
    magnitude = clamp_min(deviation, 0 - deviation)
    inverse = 1 / (1 + magnitude * (1 + magnitude * 2.5))
    square = inverse * inverse
    return (2 + magnitude * 10) * inverse * square * square


@jit_internal
def store_gradients(mixture: np.ndarray, errors: np.ndarray, stride: int, count: int, max_value: int) -> None:
    """Write the log-likelihood's gradient with respect to the outputs, as `count` rows of int16 `errors`."""
    symbols, likelihood = float32x32(mixture, SYMBOLS), float32x32(1e-7)
    lower_edge = symbols - 0.5 - clamp_min(1 - symbols, 0) * 1e9  # the first and last values take the tails
    upper_edge = symbols + 0.5 + clamp_min(symbols - (max_value - 1), 0) * 1e9
    for row in range(0, _COMPONENT_ROWS, BATCH_SIZE):
        weight, mean, gain = (
            float32x32(mixture, _WEIGHTS + row),
            float32x32(mixture, _MEANS + row),
            float32x32(mixture, _GAINS + row),
        )
        lower = clip_lanes((lower_edge - mean) * gain, MAX_DEVIATION)
        upper = clip_lanes((upper_edge - mean) * gain, MAX_DEVIATION)
        mass = (_compute_centered_cdf(upper) - _compute_centered_cdf(lower)) * weight
        lower_density, upper_density = _compute_density(lower) * weight, _compute_density(upper) * weight
        shift = float32x32(mixture, _OUTPUTS + _COMPONENT_ROWS + row) * (1 / FIXED_ONE / SCALE_UNIT)
        store_vector(mixture, _OUTPUTS + row, mass)
        shift_gradient = (lower_density - upper_density) * (gain * 0.5 + 1 / SCALE_UNIT)
        store_vector(mixture, _OUTPUTS + _COMPONENT_ROWS + row, shift_gradient)
        scale_gradient = (lower_density * (lower + shift) - upper_density * (upper + shift)) * _LN2
        store_vector(mixture, _OUTPUTS + 2 * _COMPONENT_ROWS + row, scale_gradient)
        likelihood += mass
    inverse = 1 / likelihood
    for row in range(0, OUTPUT_COUNT * BATCH_SIZE, BATCH_SIZE):
        gradient = float32x32(mixture, _OUTPUTS + row) * inverse
        if row < _COMPONENT_ROWS:
            gradient = (gradient - float32x32(mixture, _WEIGHTS + row)) * _LN2
        store_vector(mixture, _OUTPUTS + row, clip_lanes(gradient, 4) * (1 << WEIGHT_BITS))
    for lane in range(count):
        for index in range(OUTPUT_COUNT):
            error = mixture[np.uint64(_OUTPUTS + index * BATCH_SIZE + lane)]
            errors[np.uint64(lane * stride + index)] = np.int32(error)
