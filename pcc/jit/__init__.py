"""Just-in-time compilation: pcc's Numba decorators, and in `simd` the LLVM vector operations."""

from pcc.jit.decorators import jit_alloc, jit_cached, jit_inline, jit_internal, jit_no_alloc
from pcc.jit.numba_internals import COMPILATION_NOTICE, count_leading_zeros, count_trailing_zeros

__all__ = [
    "COMPILATION_NOTICE",
    "count_leading_zeros",
    "count_trailing_zeros",
    "jit_alloc",
    "jit_cached",
    "jit_inline",
    "jit_internal",
    "jit_no_alloc",
]
