"""Convolution of a block that is mostly empty space, for coding on a CPU.

Convolution is linear, so a layer's output is its background (the output for an empty block) plus the
convolution of the input's difference from its own background. That difference is sparse, and goes
through the sparse convolution kernel.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from pcc.jit import jit_cached, jit_no_alloc
from pcc.sparse.cpu import gather_matmul
from pcc.utils.threads import set_numba_threads

_MAX_TABLE_ENTRIES = 1 << 20  # in one call of the sparse kernel, so that the table stays in the cache
_MIN_SPLIT_CHANNELS = 16  # narrower outputs fill the SIMD lanes only with all eight parities together
_jit_parallel: Any = jit_cached(parallel=True, nogil=True, error_model="numpy")


@dataclass(frozen=True)
class _TapGroup:
    """The kernel taps that contribute to some parities of the output."""

    taps: np.ndarray  # (K, 3) positions in the kernel
    weight: Tensor  # (K, input channels, parities * output channels)
    parities: np.ndarray  # (P, 3) offsets of the output voxels of one kernel position


class BackgroundConvolution:
    """One layer at one input shape, with its input and output for an empty block.

    Args:
        inputs: The unpadded (1, channels, x, y, z) input for an empty block.
        outputs: The layer's output for `inputs`.
        weight: (out, in, x, y, z). With `upsampling`, `out` is the eight parities times the channels.
        stride: The convolution's stride.
        padding: The margins before and after each axis.
        reflect: Whether the padding reflects the input. Otherwise it is zeros.
        upsampling: Whether the output has twice the resolution of the input.
    """

    def __init__(
        self,
        inputs: Tensor,
        outputs: Tensor,
        weight: Tensor,
        stride: int,
        padding: tuple[int, int],
        reflect: bool,
        upsampling: bool,
    ) -> None:
        self.inputs, self.outputs = _to_channels_last(inputs).copy(), _to_channels_last(outputs).copy()
        self.stride, self.padding, self.reflect = stride, padding, reflect
        self.scale, self.kernel_size = 2 if upsampling else 1, weight.shape[-1]
        self.groups = _group_taps(weight, self.scale)

    def convolve(self, inputs: Tensor) -> Tensor:
        """Return the layer's output for an input of the background's shape."""
        values, outputs = _to_channels_last(inputs), self.outputs.copy()
        channel_count = values.shape[-1]
        differences = np.empty((values.size // channel_count, channel_count), np.float32)
        row_grid = np.empty(values.shape[:3], np.int32)
        row_count = _collect_differences(
            values.reshape(differences.shape),
            self.inputs.reshape(differences.shape),
            differences,
            row_grid.ravel(),
        )
        if self.reflect:
            row_grid = np.pad(row_grid, self.padding, "reflect")
        else:
            row_grid = np.pad(row_grid, self.padding, constant_values=-1)
        if channel_count == 1 and self.scale == 1:
            weight = self.groups[0].weight.view(*[self.kernel_size] * 3, -1).numpy()
            voxels = _list_voxels(row_grid >= 0)
            _scatter_voxels(voxels, differences[row_grid[row_grid >= 0], 0], weight, self.stride, outputs)
        elif row_count:
            self._add_convolution(torch.from_numpy(differences[:row_count]), row_grid, outputs)
        return torch.from_numpy(outputs).permute(3, 0, 1, 2)[None]

    def _add_convolution(self, differences: Tensor, row_grid: np.ndarray, outputs: np.ndarray) -> None:
        positions = self._find_affected_positions(row_grid >= 0)
        strides = np.array(row_grid.strides) // row_grid.itemsize
        corners = positions @ (strides * self.stride)
        for group in self.groups:
            tap_offsets, chunk_size = group.taps @ strides, _MAX_TABLE_ENTRIES // len(group.taps)
            for start in range(0, len(positions), chunk_size):
                chunk = slice(start, start + chunk_size)
                table = np.empty((len(corners[chunk]), len(tap_offsets)), np.int32)
                with set_numba_threads():
                    _fill_table(row_grid.ravel(), corners[chunk], tap_offsets, table)
                    sums = gather_matmul(differences, torch.from_numpy(table), group.weight, None, False)
                    _add_rows(sums.numpy(), positions[chunk], group.parities, self.scale, outputs)

    def _find_affected_positions(self, mask: np.ndarray) -> np.ndarray:
        """Return the (N, 3) kernel positions whose window holds a voxel of `mask`."""
        for _ in range(3):
            end = len(mask) - self.kernel_size + 1
            windows = [mask[tap : end + tap : self.stride] for tap in range(self.kernel_size)]
            mask = np.ascontiguousarray(np.logical_or.reduce(windows).transpose(1, 2, 0))
        return _list_voxels(mask)


def apply_tanh(inputs: Tensor) -> Tensor:
    """Return tanh of a (1, channels, x, y, z) float32 tensor, to 1e-6. It may overwrite `inputs`."""
    values = _to_channels_last(inputs)
    with set_numba_threads():
        _apply_tanh(values.reshape(len(values), -1))
    return torch.from_numpy(values).permute(3, 0, 1, 2)[None]


def _group_taps(weight: Tensor, scale: int) -> list[_TapGroup]:
    """Split an upsampling layer by output parity, since each parity uses only some of the taps."""
    taps = np.array(list(np.ndindex(*weight.shape[2:])))
    parities = np.array(list(product(range(scale), repeat=3)))
    matrices = weight.flatten(2).permute(2, 1, 0).contiguous()
    if scale == 1 or len(weight) < len(parities) * _MIN_SPLIT_CHANNELS:
        return [_TapGroup(taps, matrices, parities)]
    groups = []
    for parity, columns in zip(parities, matrices.chunk(len(parities), dim=2), strict=True):
        if (nonzero := columns.flatten(1).any(dim=1)).any():
            groups.append(_TapGroup(taps[nonzero.numpy()], columns[nonzero], parity[None]))
    return groups


def _list_voxels(mask: np.ndarray) -> np.ndarray:
    return np.column_stack(np.unravel_index(np.flatnonzero(mask), mask.shape))


def _to_channels_last(tensor: Tensor) -> np.ndarray:
    """Convert (1, channels, x, y, z) to (x, y, z, channels)."""
    return tensor[0].permute(1, 2, 3, 0).contiguous().numpy()


@jit_no_alloc
def _collect_differences(
    values: np.ndarray, background: np.ndarray, differences: np.ndarray, row_indices: np.ndarray
) -> int:
    """Pack the nonzero rows of `values - background`, and record each voxel's packed row, or -1."""
    row_count = 0
    for voxel in range(len(values)):
        nonzero_count, row = 0, differences[row_count]
        for channel in range(values.shape[1]):
            row[channel] = values[voxel, channel] - background[voxel, channel]
            nonzero_count += row[channel] != 0
        row_indices[voxel] = row_count if nonzero_count else -1
        row_count += nonzero_count > 0
    return row_count


@jit_no_alloc
def _scatter_voxels(
    voxels: np.ndarray, differences: np.ndarray, weight: np.ndarray, stride: int, outputs: np.ndarray
) -> None:
    """Convolve one input channel: tap t of the voxel at p adds to the output at (p - t) / stride."""
    size = len(weight)
    for row in range(len(voxels)):
        x, y, z, difference = voxels[row, 0], voxels[row, 1], voxels[row, 2], differences[row]
        for i in range(max((x - size + stride) // stride, 0), min(x // stride + 1, outputs.shape[0])):
            for j in range(max((y - size + stride) // stride, 0), min(y // stride + 1, outputs.shape[1])):
                for k in range(max((z - size + stride) // stride, 0), min(z // stride + 1, outputs.shape[2])):
                    target, tap = outputs[i, j, k], weight[x - i * stride, y - j * stride, z - k * stride]
                    for channel in range(len(target)):
                        target[channel] += difference * tap[channel]


@_jit_parallel
def _fill_table(rows: np.ndarray, corners: np.ndarray, tap_offsets: np.ndarray, table: np.ndarray) -> None:
    for position in prange(len(table)):
        for tap in range(len(tap_offsets)):
            table[position, tap] = rows[np.uint64(corners[position] + tap_offsets[tap])]


@_jit_parallel
def _add_rows(
    sums: np.ndarray, positions: np.ndarray, parities: np.ndarray, scale: int, outputs: np.ndarray
) -> None:
    channel_count = outputs.shape[3]
    for row in prange(len(sums)):
        for parity in range(len(parities)):
            x = np.uint64(scale * positions[row, 0] + parities[parity, 0])
            y = np.uint64(scale * positions[row, 1] + parities[parity, 1])
            z = np.uint64(scale * positions[row, 2] + parities[parity, 2])
            for channel in range(channel_count):
                outputs[x, y, z, channel] += sums[row, np.uint64(parity * channel_count + channel)]


@_jit_parallel
def _apply_tanh(values: np.ndarray) -> None:
    """Apply the [7/6] Pade approximant at x / 2, then the double-angle formula. Both vectorize."""
    one, two, limit = np.float32(1), np.float32(2), np.float32(4.5)
    for row in prange(len(values)):
        for column in range(values.shape[1]):
            x = min(max(values[row, column] / two, -limit), limit)
            square = x * x
            numerator = ((square + np.float32(378)) * square + np.float32(17325)) * square + np.float32(
                135135
            )
            denominator = (
                (np.float32(28) * square + np.float32(3150)) * square + np.float32(62370)
            ) * square + np.float32(135135)
            half = x * numerator / denominator
            values[row, column] = two * half / (one + half * half)
