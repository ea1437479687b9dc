"""A range coder that codes a whole symbol in one step, given the symbol's cumulative frequency interval.

`pcc.entropy.binary` would need one evaluation of the mixture for each of about eight decisions per symbol,
and its range can shrink too far for frequencies of this precision.
"""

import numpy as np

from pcc.errors import StreamError
from pcc.jit import jit_inline

FREQUENCY_BITS = 30
TOTAL_FREQUENCY = 1 << FREQUENCY_BITS
_STATE_BYTES = 7
_TOP_SHIFT = 8 * (_STATE_BYTES - 1)
_MAX_SYMBOL_BYTES = 4
_LOW, _RANGE, _POSITION = range(3)  # in a decoder, _LOW holds the code value minus the interval's lower end


def create_encoder(symbol_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a state, and a buffer with capacity for `symbol_count` symbols of any frequency."""
    state = np.array([0, 1 << 8 * _STATE_BYTES, 0], np.int64)
    return state, np.empty(_MAX_SYMBOL_BYTES * symbol_count + 1, np.uint8)


def create_decoder(data: bytes) -> tuple[np.ndarray, np.ndarray]:
    code_value = int.from_bytes(data[:_STATE_BYTES].ljust(_STATE_BYTES, b"\0"))
    state = np.array([code_value, 1 << 8 * _STATE_BYTES, _STATE_BYTES], np.int64)
    return state, np.frombuffer(data, np.uint8).copy()


def finish_encoder(state: np.ndarray, buffer: np.ndarray) -> bytes:
    """One more byte identifies the interval, since the decoder reads zeros past the end."""
    length = int(state[_POSITION])
    last_byte = -(-int(state[_LOW]) >> _TOP_SHIFT)  # 256 carries into the bytes before it
    if last_byte < 256:
        return buffer[:length].tobytes() + bytes([last_byte])
    return ((int.from_bytes(buffer[:length].tobytes()) << 8) + last_byte).to_bytes(length + 1)


def finish_decoder(state: np.ndarray, buffer: np.ndarray) -> None:
    """Raise `StreamError` unless the decoder consumed exactly the stream."""
    if (expected_length := int(state[_POSITION]) - _STATE_BYTES + 1) != len(buffer):
        raise StreamError(
            f"a range-coded substream has {len(buffer)} bytes, but decodes as {expected_length}"
        )


@jit_inline
def encode_interval(state: np.ndarray, buffer: np.ndarray, start: int, stop: int) -> None:
    """Write the symbol with cumulative frequencies 0 <= `start` < `stop` <= TOTAL_FREQUENCY."""
    unit, position = state[_RANGE] >> FREQUENCY_BITS, state[_POSITION]
    low, width = state[_LOW] + unit * start, unit * (stop - start)
    carry, index = low >> 8 * _STATE_BYTES, position - 1
    while index >= 0:
        carry += buffer[np.uint32(index)]
        buffer[np.uint32(index)] = carry & 0xFF
        if carry < 256:
            break
        carry, index = 1, index - 1
    low &= (1 << 8 * _STATE_BYTES) - 1
    while width < 1 << _TOP_SHIFT:
        buffer[np.uint32(position)] = low >> _TOP_SHIFT
        low, width, position = (low & (1 << _TOP_SHIFT) - 1) << 8, width << 8, position + 1
    state[_LOW], state[_RANGE], state[_POSITION] = low, width, position


@jit_inline
def peek_frequency(state: np.ndarray) -> int:
    """Return a cumulative frequency that lies in the next symbol's interval."""
    quotient = np.uint64(state[_LOW]) // np.uint64(state[_RANGE] >> FREQUENCY_BITS)
    return min(np.int64(quotient), TOTAL_FREQUENCY - 1)  # type: ignore[return-value]


@jit_inline
def consume_interval(state: np.ndarray, buffer: np.ndarray, start: int, stop: int) -> None:
    """Advance a decoder past the symbol whose interval contains `peek_frequency`."""
    unit, position = state[_RANGE] >> FREQUENCY_BITS, state[_POSITION]
    width = unit * (stop - start)
    offset = min(state[_LOW] - unit * start, width - 1)  # only a corrupt stream reaches the bound
    while width < 1 << _TOP_SHIFT:
        offset = offset << 8 | (buffer[np.uint32(position)] if position < len(buffer) else 0)
        width, position = width << 8, position + 1
    state[_LOW], state[_RANGE], state[_POSITION] = offset, width, position
