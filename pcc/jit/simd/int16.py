"""Fixed-point vector loops that Numba's vectorizer does not find.

Sums are int32 and wrap, so they do not depend on the order of summation and are bit-exact on every CPU.
Each offset counts elements of its own array.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from pcc.jit.numba_internals import CPU_FEATURES, cgutils
from pcc.jit.simd.emitter import INT16, INT32, INT64, VectorEmitter, build_intrinsic, define_intrinsic
from pcc.jit.simd.memory import allocate_aligned

VALUE_BITS, WEIGHT_BITS = 8, 12  # fractional bits of activations and of weights
FIXED_ONE = 1 << VALUE_BITS
# `multiply_matrices` rounds the row count up to BLOCK_ROWS, and needs a multiple of BLOCK_COLUMNS columns.
BLOCK_ROWS, BLOCK_COLUMNS = 4, 32
TOP_K = 16  # the number of keys that `select_smallest_keys` returns
INT32_MAX = 2**31 - 1

# The int32 lanes of a register, the registers across a panel, and the multiply-add instruction for pairs
_LANES, _PANELS, _MULTIPLY_PAIRS = (
    (16, (4, 2, 1), "llvm.x86.avx512.pmaddw.d.512")
    if "+avx512bw" in CPU_FEATURES
    else (8, (2,), "llvm.x86.avx2.pmadd.wd")
    if "+avx2" in CPU_FEATURES
    else (4, (2,), None)
)
_SUM_VECTOR, _PAIR_VECTOR = ir.VectorType(INT32, _LANES), ir.VectorType(INT16, 2 * _LANES)
_NARROW_VECTOR = ir.VectorType(INT16, _LANES)
_build_intrinsic = partial(build_intrinsic, alignment=2)


def pack_weights(layers: Sequence[np.ndarray], suffix: np.ndarray) -> np.ndarray:
    """Return one aligned int16 buffer that holds each layer as a right operand of `multiply_matrices`.

    Args:
        layers: (inputs, outputs) int16 matrices. Each is stored as (inputs / 2, outputs, 2).
        suffix: Further int16 weights, which follow the layers in their own layout.
    """
    interleaved = [layer.reshape(-1, 2, layer.shape[1]).transpose(0, 2, 1) for layer in layers]
    segments = [matrix.ravel() for matrix in (*interleaved, suffix)]
    return np.concatenate(segments, out=allocate_aligned((sum(map(len, segments)),), np.int16))


def _multiply_pairs(emitter: VectorEmitter, left: Any, right: Any) -> Any:
    """Lane i is left[2i] * right[2i] + left[2i + 1] * right[2i + 1]."""
    if _MULTIPLY_PAIRS:
        return emitter.call_intrinsic(_MULTIPLY_PAIRS, _SUM_VECTOR, left, right)
    builder, product_type = emitter.builder, ir.VectorType(INT32, 2 * _LANES)
    products = builder.mul(builder.sext(left, product_type), builder.sext(right, product_type))
    return builder.add(*(emitter.shuffle_lanes(range(first, 2 * _LANES, 2), products) for first in (0, 1)))


def _emit_matrix_product(emitter: VectorEmitter, left: Any, *arguments: Any) -> None:
    row_stride, pair_stride, row_count, right, pair_count, column_count, output, floor = arguments
    builder, start = emitter.builder, INT64(0)
    left, right = (builder.bitcast(pointer, INT32.as_pointer()) for pointer in (left, right))
    for vector_count in _PANELS:
        stop = builder.sub(column_count, builder.srem(column_count, INT64(vector_count * _LANES)))
        with (
            cgutils.for_range_slice(builder, start, stop, INT64(vector_count * _LANES)) as (first_column, _),
            cgutils.for_range_slice(builder, INT64(0), row_count, INT64(BLOCK_ROWS)) as (first_row, _),
        ):
            rows = [builder.add(first_row, INT64(row)) for row in range(BLOCK_ROWS)]
            columns = [builder.add(first_column, INT64(vector * _LANES)) for vector in range(vector_count)]
            sums = emitter.create_accumulators(_SUM_VECTOR, BLOCK_ROWS, vector_count)
            with cgutils.for_range(builder, pair_count) as pair:
                right_row = emitter.offset_pointer(right, (pair.index, column_count))
                weights = [emitter.load_vector(_PAIR_VECTOR, right_row, column) for column in columns]
                for row, slots in zip(rows, sums, strict=True):
                    offset = builder.add(builder.mul(row, row_stride), builder.mul(pair.index, pair_stride))
                    value_pair = builder.load(emitter.offset_pointer(left, offset))
                    values = builder.bitcast(emitter.broadcast_scalar(value_pair, _LANES), _PAIR_VECTOR)
                    for slot, weight in zip(slots, weights, strict=True):
                        total = builder.add(builder.load(slot), _multiply_pairs(emitter, values, weight))
                        builder.store(total, slot)
            for row, slots in zip(rows, sums, strict=True):
                for column, slot in zip(columns, slots, strict=True):
                    total = builder.load(slot)
                    if floor is not None:
                        total = _requantize_sums(emitter, total, floor)
                    emitter.store_vector(total, output, builder.add(builder.mul(row, column_count), column))
        start = stop


def _requantize_sums(emitter: VectorEmitter, sums: Any, floor: Any) -> Any:
    builder, broadcast = emitter.builder, partial(emitter.broadcast_scalar, lane_count=_LANES)
    sums = builder.add(sums, broadcast(INT32(1 << WEIGHT_BITS - 1)))
    sums = builder.ashr(sums, broadcast(INT32(WEIGHT_BITS)))
    sums = emitter.select_max(sums, broadcast(builder.trunc(floor, INT32)))
    return builder.trunc(emitter.select_min(sums, broadcast(INT32(32767))), _NARROW_VECTOR)


def _emit_dot_product(
    emitter: VectorEmitter, left: Any, left_start: Any, right: Any, right_start: Any, count: Any
) -> Any:
    builder, total = emitter.builder, emitter.create_variable(_SUM_VECTOR(None))
    with cgutils.for_range_slice(builder, INT64(0), count, INT64(2 * _LANES)) as (index, _):
        operands = (
            emitter.load_vector(_PAIR_VECTOR, pointer, builder.add(start, index))
            for pointer, start in ((left, left_start), (right, right_start))
        )
        builder.store(builder.add(builder.load(total), _multiply_pairs(emitter, *operands)), total)
    result = emitter.call_intrinsic(f"llvm.vector.reduce.add.v{_LANES}i32", INT32, builder.load(total))
    return builder.sext(result, INT64)


def _emit_scaled_addition(
    emitter: VectorEmitter,
    sums: Any,
    sums_start: Any,
    source: Any,
    source_start: Any,
    factor: Any,
    count: Any,
) -> None:
    builder = emitter.builder
    factors = emitter.broadcast_scalar(builder.trunc(factor, INT32), _LANES)
    with cgutils.for_range_slice(builder, INT64(0), count, INT64(_LANES)) as (index, _):
        values = emitter.load_vector(_NARROW_VECTOR, source, builder.add(source_start, index))
        values, offset = builder.sext(values, _SUM_VECTOR), builder.add(sums_start, index)
        total = builder.add(emitter.load_vector(_SUM_VECTOR, sums, offset), builder.mul(values, factors))
        emitter.store_vector(total, sums, offset)


def _emit_bit_unpacking(
    emitter: VectorEmitter, output: Any, start: Any, positive: Any, negative: Any
) -> None:
    builder, broadcast = emitter.builder, partial(emitter.broadcast_scalar, lane_count=8)
    lane_bits = ir.Constant(ir.VectorType(INT16, 8), [1 << lane for lane in range(8)])
    values = zeros = broadcast(INT16(0))
    for bits, value in ((positive, FIXED_ONE), (negative, -FIXED_ONE)):
        is_set = builder.icmp_signed(
            "!=", builder.and_(broadcast(builder.trunc(bits, INT16)), lane_bits), zeros
        )
        values = builder.select(is_set, broadcast(INT16(value)), values)
    emitter.store_vector(values, output, start)


def _emit_key_selection(emitter: VectorEmitter, keys: Any, count: Any, output: Any) -> None:
    """Insertion sort within one vector."""
    builder, broadcast = emitter.builder, partial(emitter.broadcast_scalar, lane_count=TOP_K)
    smallest = emitter.create_variable(broadcast(INT32(INT32_MAX)))
    with cgutils.for_range(builder, count) as loop:
        key, previous = broadcast(builder.load(builder.gep(keys, [loop.index]))), builder.load(smallest)
        shifted = emitter.shuffle_lanes([TOP_K, *range(TOP_K - 1)], previous, broadcast(INT32(0)))
        builder.store(emitter.select_min(previous, emitter.select_max(shifted, key)), smallest)
    emitter.store_vector(builder.load(smallest), output, 0)


def _emit_prefetch(emitter: VectorEmitter, array: Any, offset: Any) -> None:
    address = emitter.builder.bitcast(emitter.offset_pointer(array, offset), ir.IntType(8).as_pointer())
    # For reading, with the highest locality, into the data cache.
    emitter.call_intrinsic("llvm.prefetch.p0", ir.VoidType(), address, *map(INT32, (0, 3, 1)))


@define_intrinsic
def multiply_matrices(  # type: ignore[no-untyped-def]
    typing_context, left, row_stride, pair_stride, row_count, right, pair_count, column_count, output, floor
):
    """Compute output = left @ right for int16 operands.

    Args:
        left: The left operand, which is read in pairs of adjacent inner indices.
        row_stride: The distance between rows of `left`, in pairs.
        pair_stride: The distance between consecutive pairs in a row of `left`, in pairs.
        row_count: The rows of `left`.
        right: (pair_count, column_count, 2), as `pack_weights` stores it.
        pair_count: Half the inner dimension.
        column_count: The columns of `right`.
        output: (row_count, column_count): int32 if `floor` is None, else int16.
        floor: None to store the raw sums. Otherwise they are shifted right by WEIGHT_BITS with rounding,
            and clamped to [floor, 32767].
    """
    signature = types.void(
        left, row_stride, pair_stride, row_count, right, pair_count, column_count, output, floor
    )
    return _build_intrinsic(signature, _emit_matrix_product)


@define_intrinsic
def compute_dot_product(typing_context, left, left_start, right, right_start, count):  # type: ignore[no-untyped-def]
    """Return left[left_start:][:count] @ right[right_start:][:count] for int16 arrays."""
    return _build_intrinsic(types.int64(left, left_start, right, right_start, count), _emit_dot_product)


@define_intrinsic
def add_scaled_vector(typing_context, sums, sums_start, source, source_start, factor, count):  # type: ignore[no-untyped-def]
    """Compute int32 sums[sums_start:][:count] += factor * int16 source[source_start:][:count]."""
    signature = types.void(sums, sums_start, source, source_start, factor, count)
    return _build_intrinsic(signature, _emit_scaled_addition)


@define_intrinsic
def unpack_signed_bits(typing_context, output, start, positive, negative):  # type: ignore[no-untyped-def]
    """Set int16 output[start:][:8] to FIXED_ONE at bits of `positive`, -FIXED_ONE at `negative`, else 0."""
    return _build_intrinsic(types.void(output, start, positive, negative), _emit_bit_unpacking)


@define_intrinsic
def select_smallest_keys(typing_context, keys, count, output):  # type: ignore[no-untyped-def]
    """Sort the TOP_K smallest of non-negative int32 keys[:count] into `output`, padded with INT32_MAX."""
    return _build_intrinsic(types.void(keys, count, output), _emit_key_selection)


@define_intrinsic
def prefetch_element(typing_context, array, offset):  # type: ignore[no-untyped-def]
    """Prefetch the cache line of the element at the flat index `offset` of `array`."""
    return _build_intrinsic(types.void(array, offset), _emit_prefetch)
