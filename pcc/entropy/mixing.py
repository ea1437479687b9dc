"""Adaptive context-mixing models over the binary coder. They need no training.

Each function both encodes and decodes.
"""

import numpy as np

from pcc.entropy.binary import LOGIT_BITS, PROBABILITY_BITS, code_bit, lookup_sigmoid
from pcc.jit import count_leading_zeros, jit_inline, jit_internal

CONTEXT_COUNT = 256  # values of each of a residual's two caller-defined contexts
_PROCESS_NOISE = 2e-5  # the variance that is added to a context's logit at each update
_LEVEL_COUNT, _NODE_COUNT = 48, 64
RESIDUAL_STATE_COUNT = (_LEVEL_COUNT + 2 * CONTEXT_COUNT) * _NODE_COUNT


def create_context_states(count: int) -> np.ndarray:
    """Return the initial (count, 2) states: the logit of each context, and its variance."""
    return np.tile([0.0, 0.6], (count, 1))


@jit_inline
def code_mixed_bit(
    state: np.ndarray, buffer: np.ndarray, context_states: np.ndarray, rows: tuple[int, ...], bit: int
) -> int:
    """Code one bit under the sum of several contexts' logits, and return it.

    The logits are updated as in a Kalman filter, so rare contexts adapt quickly.

    Args:
        state: The coder state.
        buffer: The coder's buffer.
        context_states: From `create_context_states`; updated in place.
        rows: The indices of the active contexts.
        bit: The bit to encode. A decoder ignores it.
    """
    logit = variance = 0.0
    for row in rows:
        logit += context_states[np.uint32(row), 0]
        variance += context_states[np.uint32(row), 1]
    probability = lookup_sigmoid(int(np.floor(logit * (1 << LOGIT_BITS))))
    bit = code_bit(state, buffer, bit, probability)
    expected = probability / (1 << PROBABILITY_BITS)
    curvature = expected * (1 - expected)
    gain = 1 / (1 + curvature * variance)
    for row in rows:
        context_variance = context_states[np.uint32(row), 1]
        context_states[np.uint32(row), 0] += context_variance * gain * (bit - expected)
        context_states[np.uint32(row), 1] = (
            context_variance - context_variance * context_variance * curvature * gain + _PROCESS_NOISE
        )
    return bit


@jit_internal
def code_bypass_bits(state: np.ndarray, buffer: np.ndarray, value: int, bit_count: int) -> int:
    """Code the low `bit_count` bits of `value` with probability 1/2 each, and return them."""
    coded_bits = 0
    for bit_position in range(bit_count - 1, -1, -1):
        coded_bits = 2 * coded_bits + code_bit(
            state, buffer, value >> bit_position & 1, 1 << PROBABILITY_BITS - 1
        )
    return coded_bits


@jit_inline
def quantize_magnitude(magnitude: float) -> int:
    """Return about 4 log2(4 magnitude + 1), for a non-negative `magnitude`."""
    scaled = int(min(magnitude, 2.0**56) * 16) + 4
    shift = 61 - count_leading_zeros(scaled)
    return 4 * shift + (scaled >> shift & 3)


@jit_internal
def _code_node(
    state: np.ndarray,
    buffer: np.ndarray,
    context_states: np.ndarray,
    rows: tuple[int, int, int],
    node: int,
    bit: int,
) -> int:
    return code_mixed_bit(
        state, buffer, context_states, (rows[0] + node, rows[1] + node, rows[2] + node), bit
    )


@jit_internal
def code_residual(
    state: np.ndarray,
    buffer: np.ndarray,
    context_states: np.ndarray,
    value: int,
    max_value: int,
    prediction: float,
    magnitude_level: int,
    first_context: int,
    second_context: int,
) -> int:
    """Code an integer relative to a prediction, and return it.

    The residual is folded with its more probable sign first, and binarized as an Elias gamma code whose
    unit depends on `magnitude_level`. The result is in range even if the stream is corrupt.

    Args:
        state: The coder state.
        buffer: The coder's buffer.
        context_states: From `create_context_states`; updated in place. It has RESIDUAL_STATE_COUNT rows.
        value: The integer to encode, in [0, max_value]. A decoder ignores it.
        max_value: The largest possible value.
        prediction: The expected value.
        magnitude_level: `quantize_magnitude` of the expected absolute residual.
        first_context: A context in [0, CONTEXT_COUNT).
        second_context: Another context in [0, CONTEXT_COUNT).
    """
    prediction = min(prediction, float(max_value)) if prediction > 0 else 0.0
    center = int(prediction + 0.5)
    sign = 1 if prediction >= center else -1
    signed_residual = (value - center) * sign
    rank = 2 * signed_residual - 1 if signed_residual > 0 else -2 * signed_residual
    shift = max(magnitude_level - 8 >> 2, 0)
    level_context = (
        magnitude_level if magnitude_level < _LEVEL_COUNT else _LEVEL_COUNT - 4 + (magnitude_level & 3)
    )
    rows = (
        level_context * _NODE_COUNT,
        (_LEVEL_COUNT + first_context) * _NODE_COUNT,
        (_LEVEL_COUNT + CONTEXT_COUNT + second_context) * _NODE_COUNT,
    )
    fraction_context = min(int(abs(prediction - center) * 6), 2) if magnitude_level < 8 else 0
    if _code_node(state, buffer, context_states, rows, fraction_context, int(rank == 0)):
        return min(center, max_value)
    gamma_value, length = (rank - 1 >> shift) + 1, 0
    while length + shift < 60:
        node = 3 + fraction_context if length == 0 else 5 + min(length, 26)
        if not _code_node(state, buffer, context_states, rows, node, int(gamma_value >> length > 1)):
            break
        length += 1
    coded_bits, modeled_bit_count = 1, min(length, 2)
    for bit_position in range(length - 1, length - 1 - modeled_bit_count, -1):
        node = 32 + 4 * min(length - 1, 7) + coded_bits
        coded_bits = 2 * coded_bits + _code_node(
            state, buffer, context_states, rows, node, gamma_value >> bit_position & 1
        )
    coded_bits = coded_bits << length - modeled_bit_count | code_bypass_bits(
        state, buffer, gamma_value, length - modeled_bit_count
    )
    rank = (coded_bits - 1 << shift | code_bypass_bits(state, buffer, rank - 1, shift)) + 1
    return min(max(center + sign * (rank + 1 >> 1 if rank & 1 else -(rank >> 1)), 0), max_value)
