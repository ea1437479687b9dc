"""Adaptive coding of a few bytes of side information, where most values repeat."""

import numpy as np

from pcc.entropy import binary
from pcc.entropy.binary import code_bit
from pcc.jit import jit_alloc


def encode_bytes(values: np.ndarray) -> bytes:
    """Encode `values`, integers in [0, 255], under an adaptive order-0 model."""
    state, buffer = binary.create_encoder()
    buffer = binary.reserve_capacity(state, buffer, 8 * len(values))
    _code_bytes(state, buffer, values.astype(np.uint8))
    return binary.finish_stream(state, buffer)


def decode_bytes(data: bytes, count: int) -> np.ndarray:
    """Decode `count` uint8 values from `data`, which `encode_bytes` returned."""
    values = np.zeros(count, np.uint8)
    _code_bytes(*binary.create_decoder(data), values)
    return values


@jit_alloc
def _code_bytes(state: np.ndarray, buffer: np.ndarray, values: np.ndarray) -> None:
    counts = np.ones((256, 2), np.int64)  # of zeros and ones, for each prefix of more significant bits
    for index in range(len(values)):
        prefix = 1
        for bit_position in range(7, -1, -1):
            probability = 1 + 65534 * counts[prefix, 1] // (counts[prefix, 0] + counts[prefix, 1])
            bit = code_bit(state, buffer, values[index] >> bit_position & 1, probability)
            counts[prefix, bit] += 3
            prefix = 2 * prefix + bit
        values[index] = prefix & 0xFF
