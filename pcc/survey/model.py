"""The adaptive probability model of survey data, in integer arithmetic. Each function encodes and decodes.

The logit of a binary decision is the sum of one weight from each active context. Every weight has a variance
and is updated as in a Kalman filter, like those of `pcc.entropy.mixing`.
"""

import numpy as np

from pcc.entropy.binary import LOGIT_BITS, code_bit, lookup_sigmoid
from pcc.entropy.mixing import code_bypass_bits
from pcc.jit import count_leading_zeros, jit_inline, jit_internal

# The coder's state and buffer, the table of (weight, variance) pairs, and the offsets of the active rows.
type Model = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

PADDING = 4  # rows of zeros before the first point of a chunk, so that every point has predecessors
MAX_DECISIONS = 130  # binary decisions in one call of `code_integer`
_NODE_COUNT = 32  # binary decisions in a context's row
_START, _UP, _DOWN, _MANTISSA, _SECOND_MANTISSA, _SIGN, _LEVEL = 0, 1, 9, 17, 23, 27, 31
_MAX_BIT_LENGTH = 60
_PROCESS_NOISE = 60  # variances have 24 fractional bits
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D


def create_model(coder: tuple[np.ndarray, np.ndarray], is_best: bool) -> Model:
    """Return an untrained model that codes with `coder`. With `is_best`, it uses more contexts."""
    row_bits, context_count, variance = (14, 12, 1 << 20) if is_best else (11, 4, 1 << 22)
    initial_pair = np.array([0, variance], np.int32).view(np.int64)
    table = np.full(_NODE_COUNT << row_bits, initial_pair[0]).view(np.int32)
    return *coder, table, np.zeros(context_count + 1, np.int64)


@jit_inline
def clamp_magnitude(value: int, bit_count: int) -> int:
    """Clamp `value` to ±2^bit_count."""
    return min(max(value, -(1 << bit_count)), 1 << bit_count)


@jit_inline
def compute_log2(value: int) -> int:
    """Return a piecewise linear log2(|value| + 1), with 8 fractional bits."""
    value = abs(value) + 1
    zero_count = count_leading_zeros(value)
    return (63 - zero_count << 8) + (value << zero_count >> 55 & 255)


@jit_inline
def get_bit_length(value: int) -> int:
    """Return the bit length of |value|, which is below 64."""
    return 63 - count_leading_zeros(2 * abs(value) + 1)


@jit_inline
def quantize_signed(value: int) -> int:
    """Return a context in [0, 128) from the sign and the bit length of `value`."""
    return 2 * get_bit_length(value) + (value < 0)


@jit_inline
def _hash_context(table: np.ndarray, slot: int, context: int) -> int:
    hashed = np.uint64(context * 16 + slot + 1) * np.uint64(_HASH_MULTIPLIER)
    hashed = (hashed ^ hashed >> np.uint64(29)) * np.uint64(_HASH_MULTIPLIER)
    return np.int64(hashed >> np.uint64(36)) & len(table) - 2 * _NODE_COUNT  # type: ignore[return-value]


@jit_inline
def select_contexts(model: Model, first_slot: int, contexts: tuple[int, int, int, int]) -> None:
    """Activate four `contexts`, each below 2^58. Slots 1 to 4 always exist, and 5 to 12 with `is_best`."""
    table, rows = model[2], model[3]
    rows[first_slot] = _hash_context(table, first_slot, contexts[0])
    rows[first_slot + 1] = _hash_context(table, first_slot + 1, contexts[1])
    rows[first_slot + 2] = _hash_context(table, first_slot + 2, contexts[2])
    rows[first_slot + 3] = _hash_context(table, first_slot + 3, contexts[3])


@jit_inline
def has_extra_contexts(model: Model) -> bool:
    """Return whether `model` was created with `is_best`."""
    return len(model[3]) > 5


@jit_inline
def _code_with_rows(model: Model, row_count: int, node: int, bit: int, logit: int) -> int:
    """Code `bit` under the first `row_count` active rows. `logit` and the weights have 16 fractional bits."""
    state, buffer, table, rows = model
    variance = 0
    for slot in range(row_count):
        index = np.uint32(rows[slot] + 2 * node)
        logit += table[index]
        variance += table[index + np.uint32(1)]
    probability = lookup_sigmoid(logit >> 16 - LOGIT_BITS)
    bit = code_bit(state, buffer, bit, probability)
    error = (bit << 16) - probability
    if abs(error) > 8:
        curvature = probability * (65536 - probability) >> 16
        gain = np.int64(np.uint32(1 << 31) // np.uint32(65536 + (curvature * variance >> 24)))
        step, shrinkage = gain * error >> 15, gain * curvature >> 15
        for slot in range(row_count):
            index = np.uint32(rows[slot] + 2 * node)
            variance = np.int64(table[index + np.uint32(1)])  # type: ignore[assignment]
            table[index] += variance * step + (1 << 23) >> 24
            table[index + np.uint32(1)] = (
                variance + _PROCESS_NOISE - ((variance * variance >> 16) * shrinkage >> 24)
            )
    return bit


@jit_inline
def _code_decision(model: Model, row_count: int, node: int, bit: int) -> int:
    if row_count == 5:  # a constant count lets LLVM unroll the loops of the small model
        return _code_with_rows(model, 5, node, bit, 0)
    return _code_with_rows(model, row_count, node, bit, 0)


@jit_inline
def code_flag(model: Model, bit: int, context: int, rarity: int) -> int:
    """Code `bit` under `context` alone, and return it. Its initial probability is about e^-rarity."""
    model[3][0] = _hash_context(model[2], 14, context)
    return _code_with_rows(model, 1, _LEVEL, bit, -(min(rarity, 11) << 16))


@jit_internal
def code_symbol(model: Model, symbol: int, max_symbol: int, context: int) -> int:
    """Code `symbol` in [0, `max_symbol`] in unary, so frequent symbols should be small, and return it.

    `context` takes slot 0. A flag is a symbol whose `max_symbol` is 1.
    """
    table, rows = model[2], model[3]
    rows[0] = _hash_context(table, 0, context)
    for candidate in range(max_symbol):
        node = candidate % _NODE_COUNT
        if candidate and not node:
            for slot in range(len(rows)):
                rows[slot] = _hash_context(table, slot, rows[slot])
        if _code_decision(model, len(rows), node, int(symbol == candidate)):
            return candidate
    return max_symbol


@jit_internal
def code_integer(model: Model, value: int, prediction: int, expected_error: int) -> int:
    """Code a signed integer, and return it. The result is below 2^61 in magnitude for any stream.

    The active contexts first correct the logarithm of `expected_error`. The residual's bit length is then
    coded in unary, outwards from that level.

    Args:
        model: A model whose contexts have been selected.
        value: The integer to encode, below 2^59 in magnitude. A decoder ignores it.
        prediction: The expected value, with 8 fractional bits.
        expected_error: The expected absolute residual, with 8 fractional bits.
    """
    state, buffer, table, rows = model
    row_count = len(rows)
    center = prediction + 128 >> 8
    fraction = prediction - (center << 8)
    residual = center - value if fraction < 0 else value - center
    level, variance = compute_log2(expected_error + 128) - (7 << 8) << 8, 0
    for slot in range(1, row_count):
        level += table[np.uint32(rows[slot] + 2 * _LEVEL)]
        variance += table[np.uint32(rows[slot] + 2 * _LEVEL + 1)]
    quarter_bits = min(max(level >> 14, 0), 4 * _MAX_BIT_LENGTH - 4)
    rows[0] = _hash_context(table, 15, 8 * quarter_bits + (abs(fraction) // 26 if quarter_bits < 10 else 0))
    start = max(quarter_bits + 1 >> 2, 1)

    magnitude = abs(residual)
    true_length, length = get_bit_length(magnitude), start
    if _code_decision(model, row_count, _START, int(true_length >= start)):
        direction, last_length, first_node = 1, _MAX_BIT_LENGTH, _UP
    else:
        direction, last_length, first_node, length = -1, 0, _DOWN, start - 1
    node = first_node
    while length != last_length and _code_decision(model, row_count, node, int(true_length != length)):
        length += direction
        node = min(node + 1, first_node + 7)

    coded, remaining = min(length, 1), max(length - 1, 0)
    node, mantissa_rows = _MANTISSA + min(max(length - start + 2, 0), 5), row_count if row_count > 5 else 1
    for _ in range(min(remaining, 2 if row_count > 5 or length > start + 1 else 1)):
        remaining -= 1
        coded = 2 * coded + _code_with_rows(model, mantissa_rows, node, magnitude >> remaining & 1, 0)
        node = _SECOND_MANTISSA + 2 * (length > start) + (coded & 1)
    if remaining:
        coded = coded << remaining | code_bypass_bits(state, buffer, magnitude, remaining)

    gain = np.int64(np.uint32(1 << 31) // np.uint32(variance + (1 << 25) >> 12))
    step = ((compute_log2(2 * coded) << 8) - level) * gain >> 19
    for slot in range(1, row_count):
        index = np.uint32(rows[slot] + 2 * _LEVEL)
        variance = np.int64(table[index + np.uint32(1)])  # type: ignore[assignment]
        table[index] += variance * step + (1 << 23) >> 24
        table[index + np.uint32(1)] = variance + _PROCESS_NOISE - ((variance * variance >> 16) * gain >> 27)

    if coded and _code_decision(
        model, row_count, _SIGN + min(max(length - start + 1, 0), 3), int(residual < 0)
    ):
        coded = -coded
    return center - coded if fraction < 0 else center + coded
