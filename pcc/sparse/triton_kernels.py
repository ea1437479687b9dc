"""`sparse=triton`: implicit-GEMM kernels. A row's gathered window is one row of a matrix product.

Offsets and channels share the product's inner axis, so a layer of four channels wastes nothing on
padding. Shapes are run-time arguments and block sizes are fixed, so each kernel compiles at most once
for each dtype and each of `VECTOR_SIZES`, whatever the network.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from pcc.errors import PccError

VECTOR_SIZES = (8, 4, 1)  # adjacent input channels that one table entry addresses
LAUNCH_OPTIONS = {"num_warps": 4, "num_stages": 1}
_BLOCK_ROWS, _BLOCK_INNER, _BLOCK_COLUMNS = 64, 64, 32
_GRADIENT_PROGRAMS = 1024  # about eight for each multiprocessor of a large GPU
_SIZE_ARGUMENTS = ["row_count", "offset_count", "input_channels", "output_channels"]


def gather_matmul(features: Tensor, table: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
    """out[r] = bias + the sum over k of features[table[r, k]] @ weight[k], in the dtype of `features`."""
    (row_count, offset_count), (_, input_channels, output_channels) = table.shape, weight.shape
    if features.shape[1] != input_channels:
        raise ValueError(f"the layer takes {input_channels} channels, not {features.shape[1]}")
    if features.dtype == torch.float64 or not (features.is_cuda or triton.knobs.runtime.interpret):
        raise PccError(
            f"sparse=triton needs 16- or 32-bit floats on CUDA, not {features.dtype} on {features.device}"
        )
    output, weight = features.new_empty(row_count, output_channels), weight.contiguous()
    grid = -(-row_count // _BLOCK_ROWS), -(-output_channels // _BLOCK_COLUMNS)
    with torch.cuda.device_of(features):
        gather_matmul_kernel[grid](
            features.contiguous(), table.contiguous(), weight, weight if bias is None else bias, output,
            row_count, offset_count, input_channels, output_channels, int(bias is not None), int(relu),
            **select_constants(input_channels, features.dtype), **LAUNCH_OPTIONS,
        )  # fmt: skip
    return output


def compute_weight_gradient(features: Tensor, table: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
    """The float32 gradients of `gather_matmul` for its weight and bias.

    Each program sums one partition of the rows, so there are no atomics and every sum has a fixed order.
    """
    (row_count, offset_count), input_channels = table.shape, features.shape[1]
    output_channels = gradient.shape[1]
    grid = -(-offset_count * input_channels // _BLOCK_INNER), -(-output_channels // _BLOCK_COLUMNS)
    partition_count = min(-(-_GRADIENT_PROGRAMS // (grid[0] * grid[1])), -(-row_count // (4 * _BLOCK_ROWS)))
    sums = features.new_empty(
        partition_count, offset_count, input_channels, output_channels, dtype=torch.float32
    )
    with torch.cuda.device_of(features):
        weight_gradient_kernel[*grid, partition_count](
            features.contiguous(), table.contiguous(), gradient.contiguous(), sums,
            row_count, offset_count, input_channels, output_channels,
            **select_constants(input_channels, features.dtype), **LAUNCH_OPTIONS,
        )  # fmt: skip
    return sums.sum(dim=0), gradient.sum(dim=0, dtype=torch.float32)


def select_constants(input_channels: int, dtype: torch.dtype) -> dict[str, Any]:
    """The compile-time arguments of both kernels. Three TF32 products are as accurate as one in float32."""
    needs_float32 = dtype == torch.float32 and torch.backends.cuda.matmul.fp32_precision != "tf32"
    return {
        "VECTOR": next(size for size in VECTOR_SIZES if input_channels % size == 0),
        "ROWS": _BLOCK_ROWS,
        "INNER": _BLOCK_INNER,
        "COLUMNS": _BLOCK_COLUMNS,
        "PRECISION": "tf32x3" if needs_float32 else "tf32",
    }


@triton.jit
def _gather_block(
    features: tl.tensor, table: tl.tensor, row: tl.tensor, start: tl.tensor,
    row_count: tl.tensor, offset_count: tl.tensor, input_channels: tl.tensor,
    VECTOR: tl.constexpr, ROWS: tl.constexpr, INNER: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """(ROWS, INNER) of the gathered matrix, from column `start`."""
    vectors_per_row = input_channels // VECTOR
    vector = start // VECTOR + tl.arange(0, INNER // VECTOR)
    offset = vector // vectors_per_row
    mask = (row < row_count)[:, None] & (offset < offset_count)[None, :]
    source = tl.load(table + row[:, None] * offset_count + offset[None, :], mask, -1)
    first = (source.to(tl.int64) * vectors_per_row + (vector - offset * vectors_per_row)[None, :]) * VECTOR
    indices = first[:, :, None] + tl.arange(0, VECTOR)[None, None, :]
    return tl.reshape(tl.load(features + indices, (source >= 0)[:, :, None], 0.0), (ROWS, INNER))


@triton.jit(do_not_specialize=[*_SIZE_ARGUMENTS, "has_bias", "relu"])
def gather_matmul_kernel(
    features: tl.tensor, table: tl.tensor, weight: tl.tensor, bias: tl.tensor, output: tl.tensor,
    row_count: tl.tensor, offset_count: tl.tensor, input_channels: tl.tensor, output_channels: tl.tensor,
    has_bias: tl.tensor, relu: tl.tensor,
    VECTOR: tl.constexpr, ROWS: tl.constexpr, INNER: tl.constexpr, COLUMNS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    column_mask = (column < output_channels)[None, :]
    inner_size = offset_count * input_channels
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, inner_size, INNER):
        inner = start + tl.arange(0, INNER)
        indices = inner[:, None] * output_channels + column[None, :]
        matrix = tl.load(weight + indices, (inner < inner_size)[:, None] & column_mask, 0.0)
        block = _gather_block(
            features, table, row, start, row_count, offset_count, input_channels, VECTOR, ROWS, INNER
        )
        total = tl.dot(block, matrix.to(block.dtype), total, input_precision=PRECISION)
    total += tl.load(bias + column[None, :], (column < output_channels * has_bias)[None, :], 0.0).to(
        tl.float32
    )
    total = tl.where(total * relu < 0, 0.0, total)  # keeps NaN
    output_mask = (row < row_count)[:, None] & column_mask
    tl.store(output + row[:, None] * output_channels + column[None, :], total, output_mask)


@triton.jit(do_not_specialize=_SIZE_ARGUMENTS)
def weight_gradient_kernel(
    features: tl.tensor, table: tl.tensor, gradient: tl.tensor, sums: tl.tensor,
    row_count: tl.tensor, offset_count: tl.tensor, input_channels: tl.tensor, output_channels: tl.tensor,
    VECTOR: tl.constexpr, ROWS: tl.constexpr, INNER: tl.constexpr, COLUMNS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    start, partition = tl.program_id(0) * INNER, tl.program_id(2)
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    column_mask = (column < output_channels)[None, :]
    total = tl.zeros((INNER, COLUMNS), tl.float32)
    for first_row in range(partition * ROWS, row_count, tl.num_programs(2) * ROWS):
        row = (first_row + tl.arange(0, ROWS)).to(tl.int64)
        mask = (row < row_count)[:, None] & column_mask
        upstream = tl.load(gradient + row[:, None] * output_channels + column[None, :], mask, 0.0)
        block = _gather_block(
            features, table, row, start, row_count, offset_count, input_channels, VECTOR, ROWS, INNER
        )
        total = tl.dot(tl.trans(block), upstream, total, input_precision=PRECISION)
    inner, inner_size = start + tl.arange(0, INNER), offset_count * input_channels
    indices = (partition * inner_size + inner[:, None]) * output_channels + column[None, :]
    tl.store(sums + indices, total, (inner < inner_size)[:, None] & column_mask)
