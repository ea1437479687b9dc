"""Binarization of quantized coefficients. The logit of each binary decision is a network output.

A magnitude is coded as its class in unary, then its suffix within the class. The sign follows.
"""

from typing import NamedTuple

import numpy as np

from pcc.attributes.raht.network import NetworkState
from pcc.entropy.binary import LOGIT_BITS, PROBABILITY_BITS, code_bit, lookup_sigmoid
from pcc.jit import jit_inline
from pcc.jit.simd.float32 import VECTOR_WIDTH

_SUFFIX_BITS = np.array([0, 0, 0, 0, 1, 1, 2, 2, *range(4, 21)])
_CLASS_STARTS = np.concatenate([[0], (1 << _SUFFIX_BITS).cumsum()])
_CLASS_COUNT = len(_SUFFIX_BITS)
MAX_DECISIONS = _CLASS_COUNT + int(_SUFFIX_BITS[-1])
FLAG = VECTOR_WIDTH - 1  # the output for a coefficient's sign, or for a block's coded flag
OFFSET = VECTOR_WIDTH - 2  # the output that shifts a magnitude of 1 to the centroid of its quantization bin
RDOQ_LAMBDA = 0.08  # the distortion that one bit is worth, in squared quantization steps
_PROBABILITY_ONE = 1 << PROBABILITY_BITS
# The cost in bits of 4096 probability intervals. Only the encoder's decisions depend on it.
_BIT_COSTS = (np.rint(-256 * np.log2((np.arange(4096) + 0.5) / 4096)) / 256).astype(np.float32)


class EntropyCoder(NamedTuple):
    """The state of the binary arithmetic coder, which the same functions write and read."""

    state: np.ndarray
    buffer: np.ndarray
    is_encoding: bool


@jit_inline
def _code_bit(coder: EntropyCoder, bit: int, probability: int) -> int:
    return code_bit(coder.state, coder.buffer, bit, probability)


@jit_inline
def _compute_probability(networks: NetworkState, network: int, lane: int) -> int:
    """Convert a logit. Outputs are clamped to [-16, 16], so the value converted is small and positive."""
    return lookup_sigmoid(
        int((networks.outputs[network, lane] + 16.0) * (1 << LOGIT_BITS)) - (16 << LOGIT_BITS)
    )


@jit_inline
def estimate_decision_bits(networks: NetworkState, network: int, lane: int, bit: bool) -> float:
    probability = _compute_probability(networks, network, lane)
    return _BIT_COSTS[(probability if bit else _PROBABILITY_ONE - probability) >> 4]


@jit_inline
def code_decision(coder: EntropyCoder, networks: NetworkState, network: int, lane: int, bit: bool) -> bool:
    """Code one `bit`, and record the gradient of its log-likelihood for the next weight update."""
    probability = _compute_probability(networks, network, lane)
    coded = _code_bit(coder, np.int64(bit), probability)
    networks.errors[network, lane] = coded - probability / _PROBABILITY_ONE
    return coded == 1


@jit_inline
def code_bypass_bits(coder: EntropyCoder, value: int, bits: int) -> int:
    """Code an unsigned `value` of `bits` bits, each with a probability of 1/2."""
    coded = 0
    for shift in range(bits - 1, -1, -1):
        coded = 2 * coded + _code_bit(coder, value >> shift & 1, _PROBABILITY_ONE // 2)
    return coded


@jit_inline
def code_symbol(coder: EntropyCoder, networks: NetworkState, network: int, symbol: int) -> int:
    magnitude_class = 0
    while magnitude_class < _CLASS_COUNT - 1 and code_decision(
        coder, networks, network, magnitude_class, abs(symbol) >= _CLASS_STARTS[magnitude_class + 1]
    ):
        magnitude_class += 1
    if magnitude_class == 0:
        return 0
    magnitude = _CLASS_STARTS[magnitude_class] + code_bypass_bits(
        coder, abs(symbol) - _CLASS_STARTS[magnitude_class], _SUFFIX_BITS[magnitude_class]
    )
    return -magnitude if code_decision(coder, networks, network, FLAG, symbol < 0) else magnitude


@jit_inline
def get_reconstruction_offset(networks: NetworkState, network: int, magnitude: int) -> float:
    return networks.outputs[network, OFFSET] * (0.1 if magnitude == 1 else 0.0)


@jit_inline
def choose_symbol(networks: NetworkState, network: int, target: float) -> tuple[int, float]:
    """Return the symbol that minimizes squared error + RDOQ_LAMBDA * bits (RDOQ), and that cost."""
    nearest = int(abs(target) + 0.5)
    best_magnitude, min_cost = (
        0,
        target * target + RDOQ_LAMBDA * estimate_decision_bits(networks, network, 0, False),
    )
    for magnitude in range(max(nearest - 1, 1), nearest + 1):
        magnitude_class, bits = 0, estimate_decision_bits(networks, network, FLAG, target < 0)
        while magnitude_class < _CLASS_COUNT - 1 and magnitude >= _CLASS_STARTS[magnitude_class + 1]:
            bits += estimate_decision_bits(networks, network, magnitude_class, True)
            magnitude_class += 1
        bits += (
            estimate_decision_bits(networks, network, magnitude_class, False) + _SUFFIX_BITS[magnitude_class]
        )
        error = abs(target) - magnitude - get_reconstruction_offset(networks, network, magnitude)
        if error * error + RDOQ_LAMBDA * bits < min_cost:
            best_magnitude, min_cost = magnitude, error * error + RDOQ_LAMBDA * bits
    return -best_magnitude if target < 0 else best_magnitude, min_cost
