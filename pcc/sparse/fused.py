"""`sparse=fused`: plain torch, with one gather and one matrix product for each layer.

The backward pass gathers the output gradient once, through the transposed table. That matrix gives both
the input gradient and the weight gradient, so nothing is scattered and no gathered matrix is saved.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from pcc.sparse.devices import apply_autocast, get_max_gather_bytes
from pcc.sparse.level import Level

# By size in bytes. torch indexes one element to a thread, so wider elements copy a row in fewer loads.
_COPY_DTYPES = {16: torch.complex128, 8: torch.int64, 4: torch.int32, 2: torch.int16}


def convolve_features(
    features: Tensor, weight: Tensor, bias: Tensor, convolution_type: str, level: Level, relu: bool
) -> Tensor:
    """Apply a `point`, `window` or `down` layer to `features`, which has one row for each of `level`."""
    if convolution_type != "point":
        return _GatherConvolution.apply(apply_autocast(features), weight, bias, convolution_type, level, relu)
    output = torch.addmm(bias, features, weight.squeeze(0))
    return output.relu_() if relu else output


class _GatherConvolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weight: Tensor,
        bias: Tensor,
        convolution_type: str,
        level: Level,
        relu: bool,
    ) -> Tensor:
        weight, bias = weight.to(features.dtype), bias.to(features.dtype)
        matrix, indices = weight.flatten(0, 1), _get_indices(convolution_type, level, transposed=False)
        output = _concatenate(
            [torch.addmm(bias, chunk, matrix) for _, chunk in _gather_chunks(features, indices)]
        )
        if relu:
            output.relu_()
        ctx.save_for_backward(features, weight, output if relu else None)
        ctx.convolution_type, ctx.level = convolution_type, level
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, activations = ctx.saved_tensors
        if activations is not None:
            gradient = torch.ops.aten.threshold_backward(gradient, activations, 0)
        offset_count, input_channels, output_channels = weight.shape
        sum_dtype = torch.float64 if gradient.dtype == torch.float64 else torch.float32
        matrix = weight.mT.flatten(0, 1)
        input_gradients, weight_gradients = [], []
        for start, chunk in _gather_chunks(
            gradient, _get_indices(ctx.convolution_type, ctx.level, transposed=True)
        ):
            if ctx.needs_input_grad[0]:
                input_gradients.append(chunk @ matrix)
            weight_gradients.append(chunk.T @ _slice_rows(features, start, len(chunk)))
        total = weight_gradients[0]
        if len(weight_gradients) > 1:
            total = torch.stack(weight_gradients).sum(dim=0, dtype=sum_dtype)
        total = total.view(offset_count, output_channels, input_channels).mT
        return (
            _concatenate(input_gradients) if input_gradients else None,
            total.to(sum_dtype, memory_format=torch.contiguous_format, copy=True),
            gradient.sum(dim=0, dtype=sum_dtype),
            None,
            None,
            None,
        )


def _get_indices(convolution_type: str, level: Level, transposed: bool) -> Tensor:
    """The layer's table as int64, which indexing would otherwise convert it to at every call."""
    key = "fused", convolution_type, transposed
    if key not in level.cache:
        if convolution_type == "down":
            table = level.parents if transposed else level.siblings
        else:  # a window is symmetric, so its transposed table is itself with the offsets reversed
            table = level.neighbors.flip(1) if transposed else level.neighbors
        # The spare column keeps the table two-dimensional inside torch. For a flat index, CUDA's gather
        # launches a thread block for each row, which leaves most threads idle on rows of a few channels.
        indices = table.new_empty_strided(table.shape, (table.shape[1] + 1, 1), dtype=torch.int64)
        level.cache[key] = indices.copy_(table)
    return level.cache[key]


def _gather_chunks(values: Tensor, indices: Tensor) -> Iterator[tuple[int, Tensor]]:
    """Yield (start row, (rows, offsets * channels) matrix) in chunks of bounded size."""
    row_bytes = values.shape[1] * values.element_size()
    # The index -1 reads the appended row of zeros.
    padded = torch.constant_pad_nd(values, (0, 0, 0, 1)).view(_COPY_DTYPES[math.gcd(row_bytes, 16)])
    chunk_rows = max(get_max_gather_bytes(values.device) // (row_bytes * indices.shape[1]), 1)
    for start in range(0, len(indices), chunk_rows):
        yield start, padded[_slice_rows(indices, start, chunk_rows)].flatten(1).view(values.dtype)


def _slice_rows(tensor: Tensor, start: int, row_count: int) -> Tensor:
    return tensor if row_count >= len(tensor) else tensor[start : start + row_count]


def _concatenate(chunks: list[Tensor]) -> Tensor:
    return chunks[0] if len(chunks) == 1 else torch.cat(chunks)
