"""The two inner loops of CPU sparse convolution, as Numba intrinsics on 16-lane float32 vectors.

Numba's own vectorizer does not keep a block of accumulators in registers across gathered rows.

A layer's outputs are split into panels of `width` channels. Where a panel is narrower than a vector,
each output takes `group_size` = 16 / width lanes, one for each of that many adjacent inputs, so that even
4 -> 4 and 16 -> 1 layers fill every lane. Lane = output * group_size + input % group_size.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types

from pcc.jit.numba_internals import CPU_FEATURES, cgutils
from pcc.jit.simd.emitter import FLOAT32, INT64, VectorEmitter, build_intrinsic, define_intrinsic

LANES = 16
_MAX_ACCUMULATORS = 24 if "+avx512f" in CPU_FEATURES else 6  # 16-lane vectors that fit the register file
WIDTHS = (1, 4, 8, 16, 32, 64) if _MAX_ACCUMULATORS == 24 else (1, 4, 8, 16)

_VECTOR = ir.VectorType(FLOAT32, LANES)


def get_panel_layout(width: int) -> tuple[int, int]:
    """Return the inputs that share a vector and the vectors in a panel, for a panel of `width` channels."""
    return max(LANES // width, 1), max(width // LANES, 1)


def _load_index(emitter: VectorEmitter, pointer: Any, *terms: Any) -> Any:
    return emitter.builder.sext(emitter.builder.load(emitter.offset_pointer(pointer, *terms)), INT64)


def _broadcast_group(emitter: VectorEmitter, group_size: int, pointer: Any, *terms: Any) -> Any:
    """Repeat `group_size` floats across a vector, which is one broadcasting load."""
    group = emitter.load_vector(ir.VectorType(FLOAT32, group_size), pointer, *terms)
    return emitter.shuffle_lanes([lane % group_size for lane in range(LANES)], group)


def _accumulate_products(
    emitter: VectorEmitter, slots: Sequence[Any], left: Any, rights: Sequence[Any]
) -> None:
    for slot, right in zip(slots, rights, strict=True):
        total = emitter.call_intrinsic(
            "llvm.fmuladd.v16f32", _VECTOR, left, right, emitter.builder.load(slot)
        )
        emitter.builder.store(total, slot)


def _dispatch_on_width(
    emit: Callable[..., None], emitter: VectorEmitter, width: Any, *arguments: Any
) -> None:
    """Emit one specialized loop for each of WIDTHS, and branch to it on the run-time `width`."""
    for candidate in WIDTHS:
        with emitter.builder.if_then(emitter.builder.icmp_signed("==", width, INT64(candidate))):
            emit(emitter, candidate, *arguments)


def _emit_gathered_products(emitter: VectorEmitter, width: int, *arguments: Any) -> None:
    features, input_count, table, offset_count, weight, bias, relu, zeros, output, stride, start, stop = (
        arguments
    )
    builder = emitter.builder
    group_size, vector_count = get_panel_layout(width)
    block_rows = min(8, _MAX_ACCUMULATORS // vector_count)  # each row needs a pointer register
    step_count = builder.sdiv(input_count, INT64(group_size))
    with cgutils.for_range_slice(builder, start, stop, INT64(block_rows)) as (first_row, _):
        # A short last block repeats its final row.
        rows = [
            emitter.select_min(builder.add(first_row, INT64(row)), builder.sub(stop, INT64(1)))
            for row in range(block_rows)
        ]
        sums = emitter.create_accumulators(_VECTOR, block_rows, vector_count)
        with cgutils.for_range(builder, offset_count) as offset:
            sources = [_load_index(emitter, table, (row, offset_count), offset.index) for row in rows]
            all_absent = sources[0]
            for source in sources[1:]:
                all_absent = builder.and_(all_absent, source)
            with builder.if_then(builder.icmp_signed(">=", all_absent, INT64(0))):
                pointers = []
                for source in sources:
                    is_absent = builder.icmp_signed("<", source, INT64(0))
                    source_pointer = emitter.offset_pointer(features, (source, input_count))
                    pointers.append(builder.select(is_absent, zeros, source_pointer))
                    pointers[-1].set_metadata("unpredictable", builder.module.add_metadata([]))
                panel_lanes = vector_count * LANES
                matrix = emitter.offset_pointer(weight, (builder.mul(offset.index, step_count), panel_lanes))
                with cgutils.for_range(builder, step_count) as step:
                    columns = [
                        emitter.load_vector(_VECTOR, matrix, (step.index, panel_lanes), vector * LANES)
                        for vector in range(vector_count)
                    ]
                    for slots, pointer in zip(sums, pointers, strict=True):
                        values = _broadcast_group(emitter, group_size, pointer, (step.index, group_size))
                        _accumulate_products(emitter, slots, values, columns)
        for row, slots in zip(rows, sums, strict=True):
            for vector, slot in enumerate(slots):
                total = builder.load(slot)
                while (lane_count := total.type.count) > width:
                    halves = (emitter.shuffle_lanes(range(first, lane_count, 2), total) for first in (0, 1))
                    total = builder.fadd(*halves)
                total = builder.fadd(total, emitter.load_vector(total.type, bias, vector * LANES))
                zero = ir.Constant(total.type, None)
                rectified = builder.select(builder.fcmp_ordered("<", total, zero), zero, total)  # keeps NaN
                total = builder.select(builder.icmp_signed("!=", relu, INT64(0)), rectified, total)
                emitter.store_vector(total, output, (row, stride), vector * LANES)


def _emit_outer_products(emitter: VectorEmitter, width: int, *arguments: Any) -> None:
    features, input_count, gradient, stride, sources, targets, pair_count, output = arguments
    builder, start = emitter.builder, INT64(0)
    group_size, vector_count = get_panel_layout(width)
    step_count = builder.sdiv(input_count, INT64(group_size))
    gradient_type = ir.VectorType(FLOAT32, LANES // group_size)
    gradient_lanes = [lane // group_size for lane in range(LANES)]
    for block_rows in (size for size in (16, 8, 4, 2, 1) if size * vector_count <= _MAX_ACCUMULATORS):
        stop = builder.sub(step_count, builder.srem(step_count, INT64(block_rows)))
        with cgutils.for_range_slice(builder, start, stop, INT64(block_rows)) as (first_row, _):
            sums = emitter.create_accumulators(_VECTOR, block_rows, vector_count)
            with cgutils.for_range(builder, pair_count) as pair:
                source_row = _load_index(emitter, sources, pair.index)
                source = emitter.offset_pointer(features, (source_row, input_count), (first_row, group_size))
                target = emitter.offset_pointer(gradient, (_load_index(emitter, targets, pair.index), stride))
                columns = [
                    emitter.shuffle_lanes(
                        gradient_lanes, emitter.load_vector(gradient_type, target, vector * LANES)
                    )
                    for vector in range(vector_count)
                ]
                for row, slots in enumerate(sums):
                    values = _broadcast_group(emitter, group_size, source, row * group_size)
                    _accumulate_products(emitter, slots, values, columns)
            for row, slots in enumerate(sums):
                for vector, slot in enumerate(slots):
                    address = emitter.offset_pointer(
                        output, (first_row, vector_count * LANES), (row * vector_count + vector) * LANES
                    )
                    total = builder.fadd(emitter.load_vector(_VECTOR, address), builder.load(slot))
                    emitter.store_vector(total, address)
        start = stop


@define_intrinsic
def multiply_gathered_rows(  # type: ignore[no-untyped-def]
    typing_context, width, features, input_count, table, offset_count, weight, bias, relu, zeros, output,
    stride, start, stop,
):  # fmt: skip
    """Compute output[start:stop, :width] = bias + the sum over k of features[table[:, k]] @ weight[k].

    `table` has `offset_count` columns, and its entries of -1 read `zeros`, a row of `input_count` zeros.
    `stride` is the row length of `output`. With `relu`, negative results become 0.
    """
    signature = types.void(
        width,
        features,
        input_count,
        table,
        offset_count,
        weight,
        bias,
        relu,
        zeros,
        output,
        stride,
        start,
        stop,
    )
    return build_intrinsic(signature, partial(_dispatch_on_width, _emit_gathered_products), alignment=4)


@define_intrinsic
def accumulate_outer_products(  # type: ignore[no-untyped-def]
    typing_context, width, features, input_count, gradient, stride, sources, targets, pair_count, output
):
    """Add features[sources].T @ gradient[targets, :width] to `output`, which is in the lane layout.

    Only the first `pair_count` of `sources` and `targets` are read. `stride` is the row length of `gradient`.
    """
    signature = types.void(
        width, features, input_count, gradient, stride, sources, targets, pair_count, output
    )
    return build_intrinsic(signature, partial(_dispatch_on_width, _emit_outer_products), alignment=4)
