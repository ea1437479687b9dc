"""A fixed-point MLP, and the optimizer that adapts it online to the nodes just coded.

It has no biases, since one input is constant. Activations are int16 with VALUE_BITS fractional bits;
weights and errors are int16 with WEIGHT_BITS. The head has one row for each binary decision.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcc.jit import jit_internal, jit_no_alloc
from pcc.jit.simd.int16 import BLOCK_ROWS, WEIGHT_BITS, add_scaled_vector, multiply_matrices, pack_weights
from pcc.jit.simd.memory import allocate_aligned_zeros, copy_aligned

LINEAR_FLOOR = -32767  # the lower clamp of a layer with no ReLU
NODE_COUNT, CHUNK_INDEX = range(2)
MASTER_WEIGHT_BITS = 12  # further fractional bits of the optimizer's copy of the weights
_MEAN_DECAY_BITS = 5
_WEIGHT_LIMIT = 32767 << MASTER_WEIGHT_BITS
_GRADIENT_LIMIT = 1 << 25  # squares stay exact in float64


class Network(NamedTuple):
    """The weights, and the activation buffers for one chunk of nodes. It is not thread-safe."""

    widths: np.ndarray  # the inputs, then each layer's outputs
    offsets: np.ndarray  # in `weights`: each layer, the head, the end
    weights: np.ndarray  # each layer as (inputs / 2, outputs, 2); the head as (rows, width)
    starts: np.ndarray  # in `values`, of each of `widths`
    values: np.ndarray  # the activations of each layer, as (chunk size + BLOCK_ROWS, width)
    rows: np.ndarray  # (chunk size, 8): the head's row for each decision
    errors: np.ndarray  # (chunk size, 8): bit - probability
    counters: np.ndarray  # the NODE_COUNT of this chunk, and its CHUNK_INDEX within the level


class OptimizerState(NamedTuple):
    """The state and the scratch buffers of RMSprop."""

    rates: np.ndarray  # of each layer and the head, in master weight units; 0 for frozen leading layers
    schedule_parameters: np.ndarray  # `boost` (two values) and `gain`, of `AdaptationConfig`
    steps: np.ndarray
    weights: np.ndarray  # the int32 master weights, each layer as (inputs, outputs)
    gradient: np.ndarray
    gradient_mean: np.ndarray  # the exponential moving average of each gradient
    gradient_rms: np.ndarray  # its moving root mean square
    scratch: np.ndarray  # (5, size) int16
    sums: np.ndarray


def build_network(layers: Sequence[np.ndarray], head: np.ndarray, chunk_size: int) -> Network:
    """Allocate a network.

    Args:
        layers: (inputs, outputs) int16 matrices.
        head: (rows, last width) int16, or empty.
        chunk_size: The number of nodes whose activations it holds.
    """
    widths = np.array([len(layers[0]), *(layer.shape[1] for layer in layers)])
    starts = np.cumsum([0, *widths]) * (chunk_size + BLOCK_ROWS)
    return Network(
        widths,
        np.cumsum([0, *(matrix.size for matrix in (*layers, head))]),
        pack_weights(layers, head),
        starts,
        allocate_aligned_zeros((starts[-1],), np.int16),
        np.zeros((chunk_size, 8), np.uint8),
        np.zeros((chunk_size, 8), np.int16),
        np.zeros(2, np.int64),
    )


def build_optimizer_state(
    layers: Sequence[np.ndarray],
    head: np.ndarray,
    chunk_size: int,
    learning_rates: Sequence[float],
    schedule_parameters: Sequence[int],
) -> OptimizerState:
    """Allocate the optimizer state for `build_network(layers, head, chunk_size)`.

    Args:
        layers: (inputs, outputs) int16 matrices.
        head: (rows, last width) int16.
        chunk_size: The number of nodes in each update.
        learning_rates: Of the last layers, ending with the head. Earlier layers are frozen.
        schedule_parameters: The learning rate boost, its half-life in updates, and the SNR gain.
    """
    weights = (
        np.concatenate([matrix.ravel() for matrix in (*layers, head)]).astype(np.int32) << MASTER_WEIGHT_BITS
    )
    integer_rates = [round(rate * (1 << WEIGHT_BITS + MASTER_WEIGHT_BITS)) for rate in learning_rates]
    max_width = max(max(layer.shape) for layer in layers) if len(learning_rates) > 1 else 0
    return OptimizerState(
        np.array([0] * (len(layers) + 1 - len(integer_rates)) + integer_rates),
        np.array(schedule_parameters),
        np.zeros(1, np.int64),
        weights,
        allocate_aligned_zeros(weights.shape, np.int32),
        np.zeros_like(weights),
        np.zeros_like(weights),
        allocate_aligned_zeros((5, max(chunk_size, max_width) * max_width), np.int16),
        np.zeros(head.shape[1], np.int32),
    )


def copy_arrays(arrays: Network | OptimizerState) -> list[np.ndarray]:
    """Return an aligned copy of each field of `arrays`."""
    return [copy_aligned(array) for array in arrays]


@jit_no_alloc
def run_forward_pass(network: Network, first: int, count: int, last_floor: int) -> None:
    """Compute each layer's activations for consecutive nodes of the chunk.

    Args:
        network: Its `values` already hold the inputs.
        first: The index of the first node in the chunk.
        count: The number of nodes.
        last_floor: 0 for a ReLU after the last layer, or LINEAR_FLOOR for none.
    """
    widths, values, starts = network.widths, network.values, network.starts
    for layer in range(len(widths) - 1):
        inputs, outputs = widths[layer], widths[layer + 1]
        source, target = (
            values[starts[layer] + first * inputs :],
            values[starts[layer + 1] + first * outputs :],
        )
        weights, floor = network.weights[network.offsets[layer] :], last_floor * (layer == len(widths) - 2)
        multiply_matrices(source, inputs // 2, 1, count, weights, inputs // 2, outputs, target, floor)


@jit_no_alloc
def update_weights(network: Network, optimizer: OptimizerState) -> None:
    """Take one step of `optimizer` on the full chunk of `network`, update its weights and empty the chunk."""
    offsets, widths, head = network.offsets, network.widths, len(network.widths) - 1
    optimizer.steps[0] += 1
    _backpropagate_head(network, optimizer)
    for layer in range(head - 1, -1, -1):
        if optimizer.rates[layer]:
            backpropagate_layer(network, optimizer, layer)
    lr_boost, half_life, snr_gain = (
        optimizer.schedule_parameters[0],
        optimizer.schedule_parameters[1],
        optimizer.schedule_parameters[2],
    )
    step_count = min(optimizer.steps[0], 256)
    for layer in range(head + 1):
        rate = optimizer.rates[layer]
        if rate:
            rate += rate * lr_boost * half_life // (half_life + network.counters[CHUNK_INDEX])
            span = slice(offsets[layer], offsets[layer + 1])
            master_weights, weights = optimizer.weights[span], network.weights[span]
            apply_rmsprop_step(
                master_weights,
                optimizer.gradient[span],
                optimizer.gradient_mean[span],
                optimizer.gradient_rms[span],
                rate,
                snr_gain,
                step_count,
            )
            if layer == head:
                for index in range(len(master_weights)):
                    weights[index] = master_weights[index] >> MASTER_WEIGHT_BITS
            else:
                interleave_row_pairs(
                    master_weights, widths[layer], widths[layer + 1], MASTER_WEIGHT_BITS, weights
                )
    network.counters[NODE_COUNT] = 0


@jit_internal
def _backpropagate_head(network: Network, optimizer: OptimizerState) -> None:
    """Compute the head's gradient. If the preceding layer adapts, store its output errors in scratch[0]."""
    width, head, values = network.widths[-1], network.offsets[-2], network.values[network.starts[-2] :]
    gradient, sums, propagates = optimizer.gradient, optimizer.sums, optimizer.rates[-2] > 0
    gradient[head:] = 0
    for node in range(len(network.rows)):
        for decision in range(8):
            row, error = head + network.rows[node, decision] * width, network.errors[node, decision]
            add_scaled_vector(gradient, row, values, node * width, error, width)
            if propagates:
                add_scaled_vector(sums, 0, network.weights, row, error, width)
        if propagates:
            input_errors = optimizer.scratch[0, node * width :]
            for index in range(width):
                input_errors[index] = min(
                    max(sums[index] + (1 << WEIGHT_BITS - 1) >> WEIGHT_BITS, LINEAR_FLOOR), -LINEAR_FLOOR
                )
                sums[index] = 0


@jit_internal
def backpropagate_layer(network: Network, optimizer: OptimizerState, layer: int) -> None:
    """Compute the gradient of `layer`. scratch[0] holds its output errors, then its input errors."""
    inputs, outputs, chunk_size = network.widths[layer], network.widths[layer + 1], len(network.rows)
    errors, gated, scratch = optimizer.scratch[0], optimizer.scratch[1], optimizer.scratch
    activations = network.values[network.starts[layer + 1] :]
    for index in range(chunk_size * outputs):
        gated[index] = errors[index] if activations[index] > 0 else 0
    interleave_row_pairs(network.values[network.starts[layer] :], chunk_size, inputs, 0, scratch[2])
    interleave_row_pairs(gated, chunk_size, outputs, 0, scratch[3])
    gradient = optimizer.gradient[network.offsets[layer] :]
    multiply_matrices(scratch[2], 1, inputs, inputs, scratch[3], chunk_size // 2, outputs, gradient, None)
    if layer and optimizer.rates[layer - 1]:
        master_weights, transposed = optimizer.weights[network.offsets[layer] :], scratch[4]
        for pair in range(outputs // 2):
            column, output_row = master_weights[2 * pair :], transposed[2 * pair * inputs :]
            for row in range(inputs):
                output_row[2 * row] = column[np.uint32(row * outputs)] >> MASTER_WEIGHT_BITS
                output_row[2 * row + 1] = column[np.uint32(row * outputs + 1)] >> MASTER_WEIGHT_BITS
        multiply_matrices(
            gated, outputs // 2, 1, chunk_size, transposed, outputs // 2, inputs, errors, LINEAR_FLOOR
        )


@jit_internal
def interleave_row_pairs(matrix: np.ndarray, rows: int, columns: int, shift: int, output: np.ndarray) -> None:
    """Write the (rows, columns) `matrix`, shifted right by `shift`, to `output` as (rows / 2, columns, 2)."""
    for pair in range(rows // 2):
        start = 2 * pair * columns
        even, odd, output_row = matrix[start:], matrix[start + columns :], output[start:]
        for column in range(columns):
            output_row[2 * column], output_row[2 * column + 1] = even[column] >> shift, odd[column] >> shift


@jit_internal
def apply_rmsprop_step(
    weights: np.ndarray,
    gradient: np.ndarray,
    gradient_mean: np.ndarray,
    gradient_rms: np.ndarray,
    rate: int,
    snr_gain: int,
    step_count: int,
) -> None:
    """Apply RMSprop, with a higher learning rate where the gradient has a high signal-to-noise ratio.

    A weight that does not suit this cloud thus moves quickly, and a converged one gets little noise.
    Integer roots and quotients are computed in float64, which holds every operand exactly and vectorizes.

    Args:
        weights: The master weights, updated in place.
        gradient: The ascent direction.
        gradient_mean: Its moving average, updated in place.
        gradient_rms: Its moving root mean square, updated in place.
        rate: The learning rate, in master weight units.
        snr_gain: The rate is multiplied by 1 + snr_gain * min((mean / RMS)^2, 1).
        step_count: The averaging window of the RMS, which is rounded down to a power of 2.
    """
    decay_rate = 1.0
    while decay_rate * step_count >= 2:
        decay_rate /= 2
    for index in range(len(weights)):
        clipped = np.int32(min(max(gradient[index] >> 4, -_GRADIENT_LIMIT), _GRADIENT_LIMIT))
        gradient_mean[index] = mean = np.int32(
            gradient_mean[index] + (np.int32(clipped - gradient_mean[index]) >> _MEAN_DECAY_BITS)
        )
        clipped_float, mean_square = np.float64(clipped), np.float64(gradient_rms[index]) ** 2
        gradient_rms[index] = rms = np.int32(
            np.sqrt(mean_square + np.floor((clipped_float * clipped_float - mean_square) * decay_rate))
        )
        inverse = np.floor(2.0**36 / (np.float64(rms) + 2048))
        normalized = np.trunc(clipped_float * inverse * 2.0**-28)  # in 256ths of the RMS, as is `snr`
        snr = np.trunc(np.float64(mean) * inverse * 2.0**-28)
        boosted_rate = np.floor(rate * (65536 + snr_gain * min(snr * snr, 65536.0)) * 2.0**-16)
        updated = np.int32(weights[index] + np.int32(normalized * boosted_rate * 2.0**-8))
        weights[index] = min(max(updated, np.int32(-_WEIGHT_LIMIT)), np.int32(_WEIGHT_LIMIT))
