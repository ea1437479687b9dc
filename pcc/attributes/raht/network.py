"""MLPs with one hidden layer, whose output layers adapt online during coding."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pcc.jit import jit_inline
from pcc.jit.simd.float32 import (
    VECTOR_WIDTH,
    approximate_log2,
    clamp_max,
    clamp_min,
    float32x4,
    float32x32,
    store_vector,
)
from pcc.jit.simd.memory import allocate_aligned_zeros, copy_aligned

WEIGHTS_FILE = Path(__file__).with_name("weights.npy")
COEFFICIENT, BLOCK, FILTER, NETWORK_COUNT = 0, 3, 4, 5  # COEFFICIENT + channel for Y, U and V
MAX_INPUTS = 48
# A network's rows: one for each input, the hidden biases, one for each hidden unit, the output biases.
HIDDEN_BIAS, OUTPUT_ROWS = MAX_INPUTS, MAX_INPUTS + 1
OUTPUT_BIAS = OUTPUT_ROWS + VECTOR_WIDTH
ROWS = OUTPUT_BIAS + 1


class NetworkState(NamedTuple):
    weights: np.ndarray  # (NETWORK_COUNT, ROWS, VECTOR_WIDTH)
    update_target: np.ndarray  # receives the updates: the weights, or in training a gradient accumulator
    is_training: bool
    inputs: np.ndarray  # (2 * VECTOR_WIDTH,)
    hidden: np.ndarray  # (NETWORK_COUNT, VECTOR_WIDTH), as are `outputs` and `errors`
    outputs: np.ndarray
    errors: np.ndarray  # the negative gradient of the loss for each output


@cache
def load_pretrained_weights() -> np.ndarray:
    return np.load(WEIGHTS_FILE).astype(np.float32)


def create_network_state(weights: np.ndarray, gradient: np.ndarray | None = None) -> NetworkState:
    """Return the state for one stream. With a `gradient` accumulator, the weights are not updated."""
    adapted_weights = copy_aligned(np.asarray(weights, np.float32))
    is_training = gradient is not None
    update_target = adapted_weights if gradient is None else gradient
    return NetworkState(
        adapted_weights,
        update_target,
        is_training,
        allocate_aligned_zeros((2 * VECTOR_WIDTH,), np.float32),
        *allocate_aligned_zeros((3, NETWORK_COUNT, VECTOR_WIDTH), np.float32),
    )


@jit_inline
def compress_inputs(networks: NetworkState, start: int) -> None:
    """Map VECTOR_WIDTH non-negative inputs from `start` logarithmically to about [0, 4]."""
    store_vector(networks.inputs, start, 0.25 * approximate_log2(1 + 16 * float32x32(networks.inputs, start)))


@jit_inline
def _sum_weighted_rows(weights: np.ndarray, start: int, factors: np.ndarray, first: int, count: int) -> Any:
    even, odd = float32x32(0), float32x32(0)  # two accumulators shorten the dependency chain
    for row in range(0, count, 2):
        even += factors.flat[first + row] * float32x32(weights, start + VECTOR_WIDTH * row)
        odd += factors.flat[first + row + 1] * float32x32(weights, start + VECTOR_WIDTH * (row + 1))
    return even + odd


@jit_inline
def evaluate_network(networks: NetworkState, network: int, input_count: int) -> None:
    weights, start = networks.weights, network * ROWS * VECTOR_WIDTH
    hidden = _sum_weighted_rows(weights, start, networks.inputs, 0, input_count)
    store_vector(
        networks.hidden,
        network * VECTOR_WIDTH,
        clamp_min(hidden + float32x32(weights, start + HIDDEN_BIAS * VECTOR_WIDTH), 0),
    )
    outputs = _sum_weighted_rows(
        weights, start + OUTPUT_ROWS * VECTOR_WIDTH, networks.hidden, network * VECTOR_WIDTH, VECTOR_WIDTH
    )
    outputs += float32x32(weights, start + OUTPUT_BIAS * VECTOR_WIDTH)
    store_vector(networks.outputs, network * VECTOR_WIDTH, clamp_max(clamp_min(outputs, -16), 16))
    store_vector(networks.errors, network * VECTOR_WIDTH, float32x32(0))


@jit_inline
def _add_row(array: np.ndarray, row: int, delta: Any) -> None:
    store_vector(array, row * VECTOR_WIDTH, float32x32(array, row * VECTOR_WIDTH) + delta)


@jit_inline
def update_weights(networks: NetworkState, network: int, input_count: int, learning_rate: float) -> None:
    """Take one SGD step for the last evaluation. Only training back-propagates to the hidden layer."""
    first, errors = (
        network * ROWS,
        float32x32(networks.errors, network * VECTOR_WIDTH)
        * (1.0 if networks.is_training else learning_rate),
    )
    for unit in range(VECTOR_WIDTH):
        _add_row(networks.update_target, first + OUTPUT_ROWS + unit, networks.hidden[network, unit] * errors)
    _add_row(networks.update_target, first + OUTPUT_BIAS, errors)
    if not networks.is_training:
        return
    for unit in range(VECTOR_WIDTH):  # overwrite each active unit's value with its gradient
        if networks.hidden[network, unit] > 0:
            start, total = (network * ROWS + OUTPUT_ROWS + unit) * VECTOR_WIDTH, float32x4(0)
            for lane in range(0, VECTOR_WIDTH, 4):
                total += float32x4(networks.errors, network * VECTOR_WIDTH + lane) * float32x4(
                    networks.weights, start + lane
                )
            networks.hidden[network, unit] = total[0] + total[1] + total[2] + total[3]
    errors = float32x32(networks.hidden, network * VECTOR_WIDTH)
    for row in range(input_count):
        _add_row(networks.update_target, network * ROWS + row, networks.inputs[row] * errors)
    _add_row(networks.update_target, network * ROWS + HIDDEN_BIAS, errors)
