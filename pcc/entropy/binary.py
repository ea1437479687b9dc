"""A binary arithmetic coder for Numba kernels, which cannot call constriction.

`code_bit` both encodes and decodes, so a model needs one implementation for both directions.
"""

from decimal import Decimal
from itertools import accumulate, repeat
from operator import mul

import numpy as np

from pcc.errors import StreamError
from pcc.jit import jit_inline

PROBABILITY_BITS = 16
LOGIT_BITS = 5  # fractional bits
_LOGIT_LIMIT = 11 << LOGIT_BITS
_MAX_BYTES_PER_BIT = 4
_LOW, _HIGH, _VALUE, _POSITION, _DECODING, _COST = range(6)

# Decimal's operations are correctly rounded, so this table is the same on every machine.
_exponentials = accumulate(
    repeat((Decimal(1) / (1 << LOGIT_BITS)).exp(), _LOGIT_LIMIT), mul, initial=Decimal(1)
)
_lower_half = [
    round((1 << PROBABILITY_BITS) / (1 + (exponential * (Decimal(1) / (2 << LOGIT_BITS)).exp())))
    for exponential in _exponentials
]
_SIGMOID = np.array(
    _lower_half[-2::-1] + [(1 << PROBABILITY_BITS) - value for value in _lower_half[:-1]], np.uint16
)
# -log2 at the centers of 4096 probability bins, in units of 2^-16 bits. It does not affect the stream.
_COSTS = np.rint(-65536 * np.log2((np.arange(4096) + 0.5) / 4096)).astype(np.int32)


def create_encoder(decision_count: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return an encoder state, and a buffer with capacity for `decision_count` binary decisions."""
    return np.array([0, 0xFFFFFFFF, 0, 0, 0, 0], np.int64), np.empty(
        _MAX_BYTES_PER_BIT * decision_count, np.uint8
    )


def create_decoder(data: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return a decoder state and a buffer for the stream `data`."""
    state = np.array([0, 0xFFFFFFFF, int.from_bytes(data[:4].ljust(4, b"\0")), 4, 1, 0], np.int64)
    return state, np.frombuffer(data, np.uint8).copy()


def reserve_capacity(state: np.ndarray, buffer: np.ndarray, decision_count: int) -> np.ndarray:
    """Return a buffer with capacity for more decisions. A decoder's buffer is returned unchanged.

    Args:
        state: The coder state.
        buffer: The coder's buffer.
        decision_count: The maximum number of further calls of `code_bit`, which checks no bounds.
    """
    if state[_DECODING]:
        return buffer
    new_buffer = np.empty(state[_POSITION] + _MAX_BYTES_PER_BIT * decision_count, np.uint8)
    new_buffer[: state[_POSITION]] = buffer[: state[_POSITION]]
    return new_buffer


def finish_stream(state: np.ndarray, buffer: np.ndarray) -> bytes:
    """Return the stream of the encoder `state` and its `buffer`. The encoder remains usable.

    One more byte identifies the final interval, since the decoder reads zeros past the end.
    """
    return buffer[: state[_POSITION]].tobytes() + bytes([state[_HIGH] >> 24])


def check_truncation(state: np.ndarray, buffer: np.ndarray) -> None:
    """Raise StreamError if the decoder `state` has read too far past the end of `buffer`.

    A decoder reads at most three bytes past the end of a complete stream.
    """
    if state[_POSITION] > len(buffer) + 3:
        raise StreamError("the stream is truncated")


def get_ideal_bits(state: np.ndarray) -> float:
    """Return the cross-entropy, in bits, of the decisions that the encoder `state` has coded."""
    return int(state[_COST]) / 65536


def lookup_sigmoids(logits: np.ndarray) -> np.ndarray:
    """Apply `lookup_sigmoid` to the integer array `logits`."""
    return _SIGMOID.take(logits + _LOGIT_LIMIT, mode="clip").astype(np.int64)


@jit_inline
def lookup_sigmoid(logit: int) -> int:
    """Return the 16-bit probability for `logit`, which was rounded down to LOGIT_BITS fractional bits."""
    return np.int64(_SIGMOID[np.uint32(min(max(logit + _LOGIT_LIMIT, 0), 2 * _LOGIT_LIMIT - 1))])  # type: ignore[return-value]


@jit_inline
def get_byte_count(state: np.ndarray) -> int:
    """Return the number of bytes that the coder `state` has written or read."""
    return state[_POSITION]


@jit_inline
def code_bit(state: np.ndarray, buffer: np.ndarray, bit: int, probability: int) -> int:
    """Encode or decode one binary decision, and return it.

    Args:
        state: The coder state.
        buffer: The coder's buffer.
        bit: The bit to encode. A decoder ignores it.
        probability: The probability of a 1, in (0, 2^16).
    """
    low, high = state[_LOW], state[_HIGH]
    split = low + ((high - low) * probability >> PROBABILITY_BITS)
    if state[_DECODING]:
        bit = 1 if state[_VALUE] <= split else 0
    else:
        state[_COST] += _COSTS[np.uint16(probability >> 4 ^ 4095 * (1 - bit))]
    # Branchless, because the bit is unpredictable.
    high -= high - split & -bit
    low += split + 1 - low & bit - 1
    while (low ^ high) >> 24 == 0:
        position = state[_POSITION]
        if state[_DECODING]:
            next_byte = buffer[position] if position < len(buffer) else 0
            state[_VALUE] = (state[_VALUE] << 8 & 0xFFFFFFFF) | next_byte
        else:
            buffer[position] = high >> 24
        state[_POSITION] = position + 1
        low, high = low << 8 & 0xFFFFFFFF, (high << 8 & 0xFFFFFFFF) | 0xFF
    state[_LOW], state[_HIGH] = low, high
    return bit
