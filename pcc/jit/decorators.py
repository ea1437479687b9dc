"""The decorators of pcc's kernels.

They default to no fastmath, so floating-point arithmetic follows IEEE 754 and is bit-exact on every CPU.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba

from pcc.jit.numba_internals import attach_kernel_cache, ignore_literal_types, redirect_python_calls

_KERNEL_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def jit_cached(**options: Any) -> Any:
    """Return a decorator like `numba.njit(cache=True, **options)` that uses pcc's kernel cache.

    Args:
        **options: Keyword arguments of `numba.njit`, except `cache`.
    """

    def decorate_function(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(**options)(function)
        attach_kernel_cache(dispatcher)
        return dispatcher

    return decorate_function


# For cached kernels that allocate arrays.
jit_alloc: Any = jit_cached(**_KERNEL_OPTIONS)
# For cached kernels that allocate nothing. Reference counting of their arrays would cost more than the work.
jit_no_alloc: Any = jit_cached(**_KERNEL_OPTIONS, _nrt=False)


def jit_internal(function: Callable[..., Any], inline: bool = False) -> Any:
    """Compile a callee of kernels. It is cached within its callers, and needs no CPython wrapper.

    Args:
        function: A function that allocates nothing.
        inline: Whether LLVM must inline it into every caller.
    """
    options: Any = _KERNEL_OPTIONS | {"_nrt": False, "no_cpython_wrapper": True, "forceinline": inline}
    dispatcher = numba.njit(**options)(function)
    ignore_literal_types(dispatcher)
    # A call from Python, as in a test, would crash without the wrapper.
    redirect_python_calls(dispatcher, cache(lambda: jit_no_alloc(function)))
    return dispatcher


def jit_inline(function: Callable[..., Any]) -> Any:
    """Compile a callee of kernels that LLVM must inline.

    Args:
        function: A function that allocates nothing.
    """
    return jit_internal(function, inline=True)
