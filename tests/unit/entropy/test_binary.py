import numpy as np
import pytest

from pcc.entropy import binary
from pcc.errors import StreamError

PROBABILITIES = np.random.default_rng(0).integers(1, 1 << binary.PROBABILITY_BITS, 2000).tolist()
BITS = (np.random.default_rng(1).integers(1 << binary.PROBABILITY_BITS, size=2000) < PROBABILITIES).astype(
    int
)


def code_bits(state, buffer, bits):
    return [binary.code_bit(state, buffer, *pair) for pair in zip(bits.tolist(), PROBABILITIES, strict=True)]


def encode_bits():
    state, buffer = binary.create_encoder(len(BITS))
    code_bits(state, buffer, BITS)
    return binary.finish_stream(state, buffer), binary.get_ideal_bits(state)


def test_code_bit_round_trips_near_cross_entropy():
    data, ideal_bits = encode_bits()
    decoder = binary.create_decoder(data)
    assert code_bits(*decoder, np.zeros_like(BITS)) == BITS.tolist()
    binary.check_truncation(*decoder)
    assert 8 * len(data) == pytest.approx(ideal_bits, abs=16)


def test_check_truncation_rejects_truncated_stream():
    decoder = binary.create_decoder(encode_bits()[0][:20])
    code_bits(*decoder, np.zeros_like(BITS))
    with pytest.raises(StreamError, match="truncated"):
        binary.check_truncation(*decoder)
