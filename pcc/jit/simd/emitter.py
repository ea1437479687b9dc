"""The LLVM IR generation that the vector modules share."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pcc.jit.numba_internals import cgutils

FLOAT32, INT16, INT32, INT64 = ir.FloatType(), ir.IntType(16), ir.IntType(32), ir.IntType(64)

define_intrinsic: Any = intrinsic  # its stubs do not know that callers omit the typing context


class VectorEmitter:
    """Pointer and vector operations over an IR builder.

    Args:
        builder: The `llvmlite.ir.IRBuilder` that receives the instructions.
        alignment: The alignment in bytes that vector loads and stores may assume.
    """

    def __init__(self, builder: Any, alignment: int) -> None:
        self.builder, self.alignment = builder, alignment

    def offset_pointer(self, pointer: Any, *terms: Any) -> Any:
        """Advance `pointer` by the sum of `terms`, each an integer or a pair of integers to multiply."""
        for term in terms:
            factors = [
                INT64(factor) if isinstance(factor, int) else factor
                for factor in (term if type(term) is tuple else (term,))
            ]
            pointer = self.builder.gep(pointer, [self.builder.mul(*factors) if factors[1:] else factors[0]])
        return pointer

    def load_vector(self, vector_type: Any, pointer: Any, *terms: Any) -> Any:
        """Load a `vector_type` from `offset_pointer(pointer, *terms)`."""
        address = self.builder.bitcast(self.offset_pointer(pointer, *terms), vector_type.as_pointer())
        return self.builder.load(address, align=self.alignment)

    def store_vector(self, vector: Any, pointer: Any, *terms: Any) -> None:
        """Store `vector` at `offset_pointer(pointer, *terms)`."""
        address = self.builder.bitcast(self.offset_pointer(pointer, *terms), vector.type.as_pointer())
        self.builder.store(vector, address, align=self.alignment)

    def shuffle_lanes(self, lanes: Sequence[int], first: Any, second: Any = None) -> Any:
        """Select `lanes` from the concatenation of `first` and `second`, which defaults to `first`."""
        mask = ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes))
        return self.builder.shuffle_vector(first, first if second is None else second, mask)

    def broadcast_scalar(self, value: Any, lane_count: int) -> Any:
        """Return a vector that holds `value` in each of `lane_count` lanes."""
        vector = self.builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, INT32(0))
        return self.shuffle_lanes([0] * lane_count, vector)

    def select_min(self, first: Any, second: Any) -> Any:
        """Return the minimum of the signed integers, or integer vectors, `first` and `second`."""
        return self.builder.select(self.builder.icmp_signed("<", first, second), first, second)

    def select_max(self, first: Any, second: Any) -> Any:
        """Return the maximum of the signed integers, or integer vectors, `first` and `second`."""
        return self.builder.select(self.builder.icmp_signed(">", first, second), first, second)

    def create_variable(self, initial_value: Any) -> Any:
        """Return a stack slot, which LLVM promotes to a register, that holds `initial_value`."""
        self.builder.store(initial_value, slot := cgutils.alloca_once(self.builder, initial_value.type))
        return slot

    def create_accumulators(self, vector_type: Any, row_count: int, vector_count: int) -> list[list[Any]]:
        """Return `row_count` lists of `vector_count` variables of `vector_type`, each set to zero."""
        zeros = ir.Constant(vector_type, None)
        return [[self.create_variable(zeros) for _ in range(vector_count)] for _ in range(row_count)]

    def call_intrinsic(self, name: str, return_type: Any, *arguments: Any) -> Any:
        """Call the LLVM intrinsic `name`, which returns `return_type`, with `arguments`."""
        signature = ir.FunctionType(return_type, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)


def lower_argument(context: Any, builder: Any, numba_type: Any, value: Any) -> Any:
    """Convert the kernel argument `value`: an array to its data pointer, None to None, a number to int64."""
    if isinstance(numba_type, types.Array):
        return context.make_array(numba_type)(context, builder, value).data
    return None if numba_type == types.none else context.cast(builder, value, numba_type, types.int64)


def build_intrinsic(signature: Any, emit: Callable[..., Any], alignment: int) -> tuple[Any, Any]:
    """Return what the typing function of a Numba intrinsic must return.

    Args:
        signature: The Numba signature of the call.
        emit: Takes a `VectorEmitter`, and then each argument as `lower_argument` converts it.
        alignment: The alignment of the emitter, in bytes.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
        values = (
            lower_argument(context, builder, *pair) for pair in zip(signature.args, arguments, strict=True)
        )
        return emit(VectorEmitter(builder, alignment), *values)

    return signature, generate_code
