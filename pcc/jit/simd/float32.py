"""Short float32 vectors as values in Numba kernels, with + - * / and [lane].

Each lane is rounded as a scalar would be and nothing is fused or reordered, so results are bit-exact on
every CPU. Arrays must be C-contiguous float32.

- `float32x4(array, offset)` and `float32x32(array, offset)` load a vector. With one scalar they broadcast it.
- `store_vector(array, offset, vector)` stores a vector.
- `clamp_min(value, bound)` and `clamp_max(value, bound)` also replace a NaN in `value` by `bound`.
- `approximate_log2(vector)` is exact at powers of 2, and linear between them.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from pcc.jit.simd.emitter import FLOAT32, INT32, VectorEmitter, lower_argument

VECTOR_WIDTH = 32
_ALIGNMENT = 4


class _VectorType(types.Type):
    def __init__(self, lane_count: int) -> None:
        self.lane_count = lane_count
        super().__init__(f"float32x{lane_count}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _VectorType) -> None:
        super().__init__(manager, numba_type, ir.VectorType(FLOAT32, numba_type.lane_count))


def _convert_to_vector(context: Any, builder: Any, value: Any, numba_type: Any, lane_count: int) -> Any:
    if isinstance(numba_type, _VectorType):
        return value
    scalar = context.cast(builder, value, numba_type, types.float32)
    return VectorEmitter(builder, _ALIGNMENT).broadcast_scalar(scalar, lane_count)


def _lower_address(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Return the data pointer and the offset, from the first two arguments."""
    return [lower_argument(context, builder, signature.args[index], arguments[index]) for index in (0, 1)]


def _is_float32_array(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _declare_builtin(name: str) -> Any:
    def reject_call(*arguments: Any) -> Any:
        raise NotImplementedError(f"{name} exists only inside kernels")

    reject_call.__name__ = reject_call.__qualname__ = name
    return reject_call


def _define_constructor(lane_count: int) -> Any:
    """Define f(array, offset), which loads a vector, and f(scalar), which broadcasts."""
    vector_type = _VectorType(lane_count)
    function = _declare_builtin(vector_type.name)
    type_callable(function)(
        lambda _: (
            lambda source, offset=None: vector_type if offset is None or _is_float32_array(source) else None
        )
    )

    @lower_builtin(function, types.Array, types.Integer)
    def emit_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _lower_address(context, builder, signature, arguments)
        return VectorEmitter(builder, _ALIGNMENT).load_vector(context.get_value_type(vector_type), *address)

    @lower_builtin(function, types.Number)
    def emit_broadcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _convert_to_vector(context, builder, arguments[0], signature.args[0], lane_count)

    return function


def _define_elementwise(function: Any, emit: Callable[..., Any]) -> Any:
    """Define `function` for a vector and either another vector or a scalar."""

    def infer_type(left: Any, right: Any) -> Any:
        return left if isinstance(left, _VectorType) else right if isinstance(right, _VectorType) else None

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs, lane_count = zip(arguments, signature.args, strict=True), signature.return_type.lane_count
        return emit(builder, *(_convert_to_vector(context, builder, *pair, lane_count) for pair in pairs))

    type_callable(function)(lambda _: infer_type)
    for operand_types in (
        (_VectorType, _VectorType),
        (_VectorType, types.Number),
        (types.Number, _VectorType),
    ):
        lower_builtin(function, *operand_types)(generate_code)
    return function


def _emit_clamp(comparison: str, builder: Any, value: Any, bound: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, value, bound), value, bound)


float32x4, float32x32 = _define_constructor(4), _define_constructor(VECTOR_WIDTH)
store_vector, approximate_log2 = _declare_builtin("store_vector"), _declare_builtin("approximate_log2")
clamp_min = _define_elementwise(_declare_builtin("clamp_min"), partial(_emit_clamp, ">"))
clamp_max = _define_elementwise(_declare_builtin("clamp_max"), partial(_emit_clamp, "<"))
for _operator in (operator.add, operator.iadd):
    _define_elementwise(_operator, ir.IRBuilder.fadd)
_define_elementwise(operator.sub, ir.IRBuilder.fsub)
_define_elementwise(operator.mul, ir.IRBuilder.fmul)
_define_elementwise(operator.truediv, ir.IRBuilder.fdiv)

type_callable(store_vector)(
    lambda _: lambda array, offset, vector: types.none if _is_float32_array(array) else None
)
type_callable(approximate_log2)(lambda _: lambda vector: vector)
type_callable(operator.getitem)(
    lambda _: lambda vector, lane: types.float32 if isinstance(vector, _VectorType) else None
)


@lower_builtin(store_vector, types.Array, types.Integer, _VectorType)
def _emit_store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = _lower_address(context, builder, signature, arguments)
    VectorEmitter(builder, _ALIGNMENT).store_vector(arguments[2], *address)
    return context.get_dummy_value()


@lower_builtin(operator.getitem, _VectorType, types.Integer)
def _emit_extract_lane(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.extract_element(*arguments)


@lower_builtin(approximate_log2, _VectorType)
def _emit_approximate_log2(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The bit pattern of a float, read as an integer, is a piecewise linear approximation of its log2."""
    vector_type, lane_count = arguments[0].type, arguments[0].type.count
    bits = builder.sitofp(builder.bitcast(arguments[0], ir.VectorType(INT32, lane_count)), vector_type)
    biased_exponent = builder.fmul(bits, vector_type([2.0**-23] * lane_count))
    return builder.fsub(biased_exponent, vector_type([127.0] * lane_count))
