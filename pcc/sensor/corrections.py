"""Adaptive binary coding of the differences between values and their real-valued predictions.

A difference is counted in lattice steps for integers, and in units in the last place (ULPs) for floats.
"""

import numpy as np

from pcc.entropy import binary
from pcc.entropy.binary import code_bit, get_byte_count
from pcc.errors import StreamError
from pcc.jit import count_leading_zeros, jit_inline, jit_internal, jit_no_alloc

# Row modes. Each has its own contexts. A sequential row is predicted by the previous row of its mode.
PREDICTED, PREDICTED_OTHER, SEQUENTIAL, SEQUENTIAL_OTHER, SKIPPED = range(5)

_INTEGER, _FLOAT32, _FLOAT64 = range(3)
_NO_DIFFERENCES, _SPARSE, _DENSE = range(3)  # the first byte of a section
_MAX_COLUMN_COUNT = 3
_MAX_ROW_BYTES = 2048
_MAX_PREDICTION = 2.0**62
_STATE_BITS = 24
_MAX_ADAPTATION_COUNT = 1023
_RECIPROCALS = np.array([(2 << 16) // (2 * count + 3) for count in range(_MAX_ADAPTATION_COUNT + 1)])

# Offsets of the context sets of one row mode.
_BUCKET_COUNT = 48
_GOLOMB_SIZE = 32
_REPEAT = 0
_ROW_FLAG = _REPEAT + 2
_ZERO_FLAG = _ROW_FLAG + 2 * _BUCKET_COUNT
_SIGN = _ZERO_FLAG + 3 * _MAX_COLUMN_COUNT * _BUCKET_COUNT
_MAGNITUDE = _SIGN + _BUCKET_COUNT
_CONTEXT_COUNT = _MAGNITUDE + _BUCKET_COUNT * _GOLOMB_SIZE


def encode_corrections(
    values: np.ndarray, predictions: np.ndarray, modes: np.ndarray, groups: np.ndarray
) -> bytes:
    """Code `values` given their predictions.

    Args:
        values: (N, C) integers, float32 or float64, with C <= 3.
        predictions: (N, C) float64. They must be identical in the decoder.
        modes: (N,) uint8 row modes.
        groups: (N,) non-negative int32. Each group has its own estimate of the error magnitude.
    """
    value_type, predictions = _get_value_type(values.dtype), _require_float64(predictions)
    bits = np.require(
        values.view(f"i{values.itemsize}") if value_type != _INTEGER else values, np.int64, ["C", "W"]
    )
    expected, buckets = _round_predictions(value_type, predictions)
    is_miss = bits != expected
    if modes.max(initial=0) >= SEQUENTIAL:
        is_miss[np.flatnonzero(modes >= SEQUENTIAL)] = False
    if (
        not (miss_count := np.count_nonzero(is_miss))
        and not ((modes >= SEQUENTIAL) & (modes != SKIPPED)).any()
    ):
        return bytes([_NO_DIFFERENCES])
    density = _DENSE if 2 * miss_count > np.count_nonzero(modes < SEQUENTIAL) * values.shape[1] else _SPARSE
    capacity = 4 * bits.size + _MAX_ROW_BYTES
    while True:
        state, buffer = binary.create_encoder()[0], np.empty(capacity, np.uint8)
        if _run_coder(state, buffer, (value_type, density, False), bits, (expected, buckets), modes, groups):
            return bytes([density]) + binary.finish_stream(state, buffer)
        capacity *= 4


def decode_corrections(
    data: bytes, dtype: np.dtype, predictions: np.ndarray, modes: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Invert `encode_corrections`. `SKIPPED` rows of the result hold their rounded predictions."""
    if not data or data[0] > _DENSE:
        raise StreamError("a correction section of the sweep is corrupt")
    value_type, predictions = _get_value_type(dtype), _require_float64(predictions)
    bits, buckets = _round_predictions(value_type, predictions)
    if data[0] != _NO_DIFFERENCES:
        state, buffer = binary.create_decoder(data[1:])
        _run_coder(state, buffer, (value_type, data[0], True), bits, (bits, buckets), modes, groups)
        binary.check_truncation(state, buffer)
    if value_type == _INTEGER:
        return bits.astype(dtype, copy=False)
    return bits.astype(f"i{dtype.itemsize}", copy=False).view(dtype)


def encode_integers(columns: list[np.ndarray]) -> bytes:
    """Code short int64 arrays of side information, each with its own magnitude estimate."""
    values = np.concatenate(columns).astype(np.int64)[:, None]
    return encode_corrections(values, *_describe_integers([len(column) for column in columns]))


def decode_integers(data: bytes, lengths: list[int]) -> list[np.ndarray]:
    values = decode_corrections(data, np.dtype(np.int64), *_describe_integers(lengths))
    return np.split(values[:, 0], np.cumsum(lengths)[:-1])


def _describe_integers(lengths: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    groups = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    return np.zeros((len(groups), 1)), np.full(len(groups), PREDICTED, np.uint8), groups


def _get_value_type(dtype: np.dtype) -> int:
    return _INTEGER if dtype.kind != "f" else {4: _FLOAT32, 8: _FLOAT64}[dtype.itemsize]


def _require_float64(predictions: np.ndarray) -> np.ndarray:
    return np.require(predictions, np.float64, ["C", "W"])


def _run_coder(
    state: np.ndarray,
    buffer: np.ndarray,
    settings: tuple[int, int, bool],
    bits: np.ndarray,
    predictions: tuple[np.ndarray, np.ndarray],
    modes: np.ndarray,
    groups: np.ndarray,
) -> bool:
    groups = np.require(groups, np.int32, ["C", "W"])
    contexts = np.zeros((SKIPPED, _CONTEXT_COUNT, 2), np.int32)
    contexts[..., 0] = 1 << _STATE_BITS - 1
    scales = np.zeros((SKIPPED, int(groups.max(initial=0)) + 1, _MAX_COLUMN_COUNT, 2), np.int64)
    history = np.zeros((SKIPPED, 4), np.int64)
    history[:, 0] = -1
    return _code_rows(state, buffer, settings, bits, predictions, modes, groups, contexts, scales, history)


def _round_predictions(value_type: int, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the int64 bits of each prediction's nearest value, and its uint8 bucket.

    A bucket is twice the clipped logarithm of the distance to the nearest rounding boundary, plus 1 if
    the prediction is below the value.
    """
    bits, buckets = np.empty(predictions.shape, np.int64), np.empty(predictions.shape, np.uint8)
    _fill_predictions(value_type, predictions.reshape(-1), bits.reshape(-1), buckets.reshape(-1))
    return bits, buckets


@jit_inline
def _get_ulp_exponent(value_type: int, bits: int) -> int:
    if value_type == _INTEGER:
        return 0
    return (bits >> 23 & 0xFF) - 150 if value_type == _FLOAT32 else max((bits >> 52 & 0x7FF) - 1075, -1000)


@jit_inline
def _get_bucket(exponent: int, remainder: float) -> int:
    margin = np.int64(exponent + 1022 << 52).view(np.float64) - abs(remainder)
    logarithm = int(np.float64(margin).view(np.int64) >> 52) - 1023
    return 2 * min(max(logarithm + _BUCKET_COUNT, 0), _BUCKET_COUNT - 1) + (remainder < 0)


@jit_inline
def _order_bits(value_type: int, bits: int) -> int:
    """Map a float's bits to an integer that increases with the float. It is its own inverse."""
    if value_type == _INTEGER or bits >= 0:
        return bits
    return bits ^ (0x7FFFFFFF if value_type == _FLOAT32 else 0x7FFFFFFFFFFFFFFF)


@jit_inline
def _code_inlined_flag(
    state: np.ndarray, buffer: np.ndarray, contexts: np.ndarray, index: int, flag: int
) -> int:
    context = contexts[np.uint32(index)]
    estimate, count = context[0], np.uint32(context[1])
    flag = code_bit(state, buffer, flag, min(max(estimate >> _STATE_BITS - 16, 1), 65535))
    context[0] = estimate + (((flag << _STATE_BITS) - estimate) * _RECIPROCALS[count] >> 16)
    context[1] = min(count + 1, _MAX_ADAPTATION_COUNT)
    return flag


@jit_internal
def _code_flag(state: np.ndarray, buffer: np.ndarray, contexts: np.ndarray, index: int, flag: int) -> int:
    """One copy for the flags that are rare, which keeps the compile time short."""
    return _code_inlined_flag(state, buffer, contexts, index, flag)


@jit_internal
def _code_magnitude(
    state: np.ndarray, buffer: np.ndarray, contexts: np.ndarray, first: int, value: int, shift: int
) -> int:
    """An Exp-Golomb code of order `shift`, whose prefix and leading suffix bit are adaptive."""
    actual_length, length = 64 - count_leading_zeros(value >> shift), 0
    while length + shift < 63 and _code_flag(
        state, buffer, contexts, first + min(length, 19), np.int64(length < actual_length)
    ):
        length += 1
    suffix_length = max(length - 1, 0) + shift
    result = 1 << suffix_length if length else 0
    for position in range(suffix_length - 1, -1, -1):
        bit = value >> position & 1
        if position == suffix_length - 1:
            bit = _code_flag(state, buffer, contexts, first + 20 + min(length, 11), bit)
        else:
            bit = code_bit(state, buffer, bit, 1 << 15)
        result |= bit << position
    return result


@jit_no_alloc
def _fill_predictions(
    value_type: int, predictions: np.ndarray, bits: np.ndarray, buckets: np.ndarray
) -> None:
    if value_type == _FLOAT32:  # a loop of its own vectorizes
        for index in range(len(bits)):
            value = predictions[index] if abs(predictions[index]) < _MAX_PREDICTION else 0.0
            bits[index] = pattern = np.int64(np.float32(value).view(np.int32))
            buckets[index] = _get_bucket((pattern >> 23 & 0xFF) - 150, value - np.float32(value))
        return
    for index in range(len(bits)):
        value = predictions[index] if abs(predictions[index]) < _MAX_PREDICTION else 0.0
        bits[index] = np.int64(np.rint(value)) if value_type == _INTEGER else np.float64(value).view(np.int64)
        buckets[index] = _get_bucket(0, value - np.rint(value) if value_type == _INTEGER else 0.0)


@jit_no_alloc
def _code_rows(
    state: np.ndarray,
    buffer: np.ndarray,
    settings: tuple[int, int, bool],
    bits: np.ndarray,
    predictions: tuple[np.ndarray, np.ndarray],
    modes: np.ndarray,
    groups: np.ndarray,
    all_contexts: np.ndarray,
    scales: np.ndarray,
    history: np.ndarray,
) -> bool:
    """Encode or decode. Return False if the encoder's buffer is full.

    A decoder's `bits` are the array of rounded predictions, which it overwrites. For each mode, `history`
    holds the previous row, its repeat flag, its row flag and a checksum of its predictions. `scales` holds
    running means of 16 log2 |error|, and their counts.
    """
    value_type, density, is_decoding = settings
    all_expected, buckets = predictions
    column_count = bits.shape[1]
    for row in range(len(bits)):
        mode = modes[row]
        if mode == SKIPPED:
            continue
        if not is_decoding and get_byte_count(state) > len(buffer) - _MAX_ROW_BYTES:
            return False
        contexts, previous, is_sequential = all_contexts[mode], history[mode, 0], mode >= SEQUENTIAL
        checksum, differing_bits, bucket = 0, 0, 2 * _BUCKET_COUNT
        for column in range(column_count):
            checksum = (
                (checksum & 0xFFFFFFFFFF) * 8191 ^ all_expected[row, column] ^ buckets[row, column] << 33
            )
            differing_bits |= bits[row, column] ^ all_expected[row, column]
            bucket = min(bucket, buckets[row, column])
        is_comparable = column_count > 1 or mode == PREDICTED_OTHER
        may_repeat = previous >= 0 and (is_sequential or (is_comparable and checksum == history[mode, 3]))
        history[mode, 0], history[mode, 3] = row, checksum
        if may_repeat:
            flag = 1
            for column in range(column_count):
                flag &= bits[row, column] == bits[previous, column]
            history[mode, 1] = _code_flag(state, buffer, contexts, _REPEAT + history[mode, 1], flag)
            if history[mode, 1]:
                for column in range(column_count):
                    bits[row, column] = bits[previous, column]
                continue
        is_dense = is_sequential or density == _DENSE
        if not is_dense:
            index = _ROW_FLAG + (bucket & ~1) + history[mode, 2]
            history[mode, 2] = _code_inlined_flag(
                state, buffer, contexts, index, np.int64(differing_bits != 0)
            )
            if not history[mode, 2]:
                continue
        miss_count = 0
        for column in range(column_count):
            expected, is_below = all_expected[row, column], np.int64(buckets[row, column] & 1)
            if is_sequential:
                expected, is_below = bits[previous, column] if previous >= 0 else 0, np.int64(0)
            exponent, scale = _get_ulp_exponent(value_type, expected), scales[mode, groups[row], column]
            if is_dense:
                log_error = min(max(scale[0] - 16 * exponent, -16), 16 * 60) if scale[1] else 0
                shift = max((log_error >> 4) - 1, 0)
                bucket = magnitude_bucket = (log_error - 16 * shift + 16 >> 2) + (12 if shift else 0)
            else:
                shift, bucket = 0, buckets[row, column] >> 1
                magnitude_bucket = min(max(exponent + _BUCKET_COUNT - 1, 0), _BUCKET_COUNT - 1)
            origin = np.uint64(_order_bits(value_type, expected))
            difference = np.int64(np.uint64(_order_bits(value_type, bits[row, column])) - origin)
            index = _ZERO_FLAG + (bucket * _MAX_COLUMN_COUNT + column) * 3 + miss_count
            log_error = -16
            if _code_flag(state, buffer, contexts, index, np.int64(difference != 0)):
                miss_count += 1
                flag = _code_flag(state, buffer, contexts, _SIGN + bucket, (difference < 0) ^ is_below)
                magnitude = ~difference if difference < 0 else max(difference - 1, 0)
                first = _MAGNITUDE + magnitude_bucket * _GOLOMB_SIZE
                magnitude = _code_magnitude(state, buffer, contexts, first, magnitude, shift)
                difference = ~magnitude if flag ^ is_below else np.int64(np.uint64(magnitude) + np.uint64(1))
                log_error = (np.float64(magnitude + 1.0).view(np.int64) >> 48) - 16 * 1023
            else:
                difference = np.int64(0)
            bits[row, column] = _order_bits(value_type, np.int64(origin + np.uint64(difference)))
            scale[1] = min(scale[1] + 1, 8)
            scale[0] += (log_error + 16 * exponent - scale[0] + scale[1] // 2) // scale[1]
    return True
