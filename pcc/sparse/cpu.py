"""The Numba back end for CPUs. Every sum has a fixed order, so results do not depend on the thread count."""

from functools import cache

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pcc.geometry.neighbors import derive_neighbors
from pcc.jit import jit_cached
from pcc.jit.simd.gather_matmul import (
    LANES,
    WIDTHS,
    accumulate_outer_products,
    get_panel_layout,
    multiply_gathered_rows,
)
from pcc.utils.threads import set_numba_threads

_CHUNK_ROWS = 192  # their inputs, gradients and table fit the first-level caches
_MAX_PARTITIONS = 16  # of a weight gradient; independent of the thread count
_MIN_PARTITION_ROWS = 2048  # fewer rows do not justify a separate partial sum


def gather_matmul(features: Tensor, table: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
    """Return out[r] = bias + the sum over k of features[table[r, k]] @ weight[k], rectified if `relu`."""
    offset_count, input_channels, output_channels = weight.shape
    if features.shape[1] != input_channels:
        raise ValueError(f"the layer takes {input_channels} channels, not {features.shape[1]}")
    width, group_size, panel_count, step_count = _plan_panels(input_channels, output_channels)
    matrices = _pad_array(weight, step_count * group_size, panel_count * width).reshape(
        offset_count, step_count, group_size, panel_count, width
    )
    output = torch.empty(len(table), panel_count * width, dtype=torch.float32)
    with set_numba_threads():
        _gather_matmul(
            _pad_array(features, step_count * group_size),
            table.numpy(),
            np.ascontiguousarray(matrices.transpose(3, 0, 1, 4, 2)),
            np.zeros(panel_count * width, np.float32)
            if bias is None
            else _pad_array(bias, panel_count * width),
            relu,
            output.numpy(),
        )
    return output if output_channels == panel_count * width else output[:, :output_channels].contiguous()


def compute_weight_gradient(features: Tensor, table: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
    """Return the gradients of `gather_matmul` for its weight and bias, given its output `gradient`."""
    offset_count, input_channels, output_channels = table.shape[1], features.shape[1], gradient.shape[1]
    width, group_size, panel_count, step_count = _plan_panels(input_channels, output_channels)
    partition_count = min(_MAX_PARTITIONS, 2 << (len(table) // _MIN_PARTITION_ROWS // 2).bit_length())
    weight_gradient = torch.empty(
        partition_count, panel_count, offset_count, step_count, width, group_size, dtype=torch.float32
    )
    bias_gradient = np.zeros((partition_count, panel_count * width), np.float32)
    with set_numba_threads():
        _compute_partial_gradients(
            _pad_array(features, step_count * group_size),
            table.numpy(),
            _pad_array(gradient, panel_count * width),
            weight_gradient.numpy(),
            bias_gradient,
        )
    weight_gradient = (
        weight_gradient.sum(0)
        .permute(1, 2, 4, 0, 3)
        .reshape(offset_count, step_count * group_size, panel_count * width)
    )
    bias_sums = torch.from_numpy(bias_gradient.sum(0)[:output_channels])
    return weight_gradient[:, :input_channels, :output_channels], bias_sums


def build_neighbor_table(parent_neighbors: Tensor, siblings: Tensor, slots: Tensor) -> Tensor:
    """Derive `Level.neighbors` from the parent level's table and the level's `siblings` and `slots`."""
    table = torch.empty(len(slots), 27, dtype=torch.int32)
    with set_numba_threads():
        _fill_neighbor_table(parent_neighbors.numpy(), siblings.numpy(), table.numpy())
    return table


@cache
def _plan_panels(input_channels: int, output_channels: int) -> tuple[int, int, int, int]:
    """Return (panel width, group size, panel count, step count): minimal padding, then maximal width."""

    def count_vectors(width: int) -> int:
        group_size, vector_count = get_panel_layout(width)
        return -(-output_channels // width) * -(-input_channels // group_size) * vector_count

    width = min(reversed(WIDTHS), key=count_vectors)
    group_size = get_panel_layout(width)[0]
    return width, group_size, -(-output_channels // width), -(-input_channels // group_size)


def _pad_array(tensor: Tensor, *sizes: int) -> np.ndarray:
    """Return a contiguous array whose last axes are zero-padded to `sizes`."""
    array = tensor.detach().contiguous().numpy()
    if array.shape[-len(sizes) :] == sizes:
        return array
    padded = np.zeros(array.shape[: -len(sizes)] + sizes, np.float32)
    padded[tuple(map(slice, array.shape))] = array
    return padded


@jit_cached(parallel=True, nogil=True)
def _gather_matmul(
    features: np.ndarray,
    table: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    relu: bool,
    output: np.ndarray,
) -> None:
    row_count, offset_count = table.shape
    input_channels, stride, width = features.shape[1], output.shape[1], weight.shape[3]
    zeros = np.empty(input_channels + LANES, np.float32)
    for index in range(len(zeros)):
        zeros[index] = 0
    flat = output.reshape(-1)
    for chunk in prange((row_count + _CHUNK_ROWS - 1) // _CHUNK_ROWS):
        start = np.int64(chunk) * _CHUNK_ROWS
        stop = min(start + _CHUNK_ROWS, row_count)
        for panel in range(len(weight)):
            first_channel = panel * width
            multiply_gathered_rows(
                width,
                features,
                input_channels,
                table,
                offset_count,
                weight[panel],
                bias[first_channel:],
                relu,
                zeros,
                flat[first_channel:],
                stride,
                start,
                stop,
            )


@jit_cached(nogil=True)
def _compute_partial_gradient(
    features: np.ndarray,
    table: np.ndarray,
    gradient: np.ndarray,
    weight_gradient: np.ndarray,
    bias_gradient: np.ndarray,
) -> None:
    input_channels, stride, width = features.shape[1], gradient.shape[1], weight_gradient.shape[3]
    sources, targets = np.empty(_CHUNK_ROWS, np.int32), np.empty(_CHUNK_ROWS, np.int32)
    weight_gradient.reshape(-1)[:] = 0
    for start in range(0, len(table), _CHUNK_ROWS):
        chunk, flat = table[start : start + _CHUNK_ROWS], gradient[start : start + _CHUNK_ROWS].reshape(-1)
        for offset in range(table.shape[1]):
            count = np.uint64(0)
            for row in range(len(chunk)):
                source = chunk[row, offset]
                sources[count], targets[count] = source, row
                count += np.uint64(source >= 0)
            for panel in range(len(weight_gradient)):
                sums = weight_gradient[panel, offset]
                accumulate_outer_products(
                    width,
                    features,
                    input_channels,
                    flat[panel * width :],
                    stride,
                    sources,
                    targets,
                    count,
                    sums,
                )
        for row in range(len(chunk)):
            values = gradient[start + row]
            for channel in range(stride):
                bias_gradient[channel] += values[channel]


@jit_cached(parallel=True, nogil=True)
def _compute_partial_gradients(
    features: np.ndarray,
    table: np.ndarray,
    gradient: np.ndarray,
    weight_gradient: np.ndarray,
    bias_gradient: np.ndarray,
) -> None:
    partition_count = len(weight_gradient)
    for partition in prange(partition_count):
        start, stop = (
            len(table) * np.int64(partition) // partition_count,
            len(table) * (np.int64(partition) + 1) // partition_count,
        )
        _compute_partial_gradient(
            features,
            table[start:stop],
            gradient[start:stop],
            weight_gradient[partition],
            bias_gradient[partition],
        )


@jit_cached(parallel=True, nogil=True)
def _fill_neighbor_table(parent_neighbors: np.ndarray, siblings: np.ndarray, table: np.ndarray) -> None:
    for chunk in prange((len(siblings) + _CHUNK_ROWS - 1) // _CHUNK_ROWS):
        start = chunk * _CHUNK_ROWS
        derive_neighbors(parent_neighbors, siblings, table, start, min(start + _CHUNK_ROWS, len(siblings)))
