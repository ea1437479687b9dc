"""Every use of Numba's private API. Run tests/unit/jit before allowing a newer Numba.

Only pcc's own dispatchers are customized: no class, listener or setting that other Numba code uses changes.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core import caching, codegen
from numba.core import cgutils as cgutils  # for the modules that emit LLVM IR
from numba.core.runtime import rtsys
from numba.cpython.unsafe import numbers

from pcc.errors import PccError, prefix_errors
from pcc.jit.source_hash import hash_kernel_sources

_config: Any = numba.config
if _config.DISABLE_JIT:
    raise PccError("NUMBA_DISABLE_JIT is set, but pcc's kernels run only as compiled code; unset it")

COMPILATION_NOTICE = (
    "pcc: compiling kernels for this machine, which takes up to half a minute; they are then cached"
)
CPU_FEATURES: str = codegen.get_host_cpu_features() if _config.CPU_FEATURES is None else _config.CPU_FEATURES
count_leading_zeros: Any = numbers.leading_zeros
count_trailing_zeros: Any = numbers.trailing_zeros


def attach_kernel_cache(dispatcher: Any) -> None:
    """Cache the machine code of `dispatcher` on disk, until its source or that of a callee changes."""
    dispatcher._cache = _KernelCache(dispatcher.py_func)


def ignore_literal_types(dispatcher: Any) -> None:
    """Stop Numba from compiling `dispatcher` again for each literal argument."""
    get_template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: get_template(tuple(map(types.unliteral, args)), kws)


def redirect_python_calls(dispatcher: Any, get_target: Callable[[], Any]) -> None:
    """Forward calls of `dispatcher` from the interpreter to the dispatcher that `get_target` returns."""
    dispatcher._insert, dispatcher._compile_for_args = lambda *_: None, lambda *_, **__: get_target()


class _CacheLocator(caching.UserWideCacheLocator):
    """Tries Numba's cache directories and then, if none is writable, a private temporary directory."""

    @classmethod
    def from_function(cls, function: Any, source_path: str) -> Any:
        self = cls(function, source_path)
        locator_classes: Any = caching.CacheImpl._locator_classes  # type: ignore[attr-defined]
        candidates = (locator_class.from_function(function, source_path) for locator_class in locator_classes)
        if locator := next(filter(None, candidates), None):
            self._cache_path = locator.get_cache_path()
        else:
            self._cache_path = str(_create_private_directory() / cls.get_suitable_cache_subpath(source_path))
        return self

    def get_source_stamp(self) -> Any:
        return super().get_source_stamp(), hash_kernel_sources(Path(self._py_file))


class _KernelCacheImpl(caching.CompileResultCacheImpl):
    _locator_classes: Any = (_CacheLocator,)


class _KernelCache(caching.FunctionCache):
    _impl_class: Any = _KernelCacheImpl

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load cached code. The base class first imports Numba's compiler and SciPy, which it never uses."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():  # type: ignore[attr-defined]
            try:
                if (compile_result := self._load_overload(signature, context)) is not None:  # type: ignore[attr-defined]
                    return compile_result
            except (AttributeError, ImportError):
                # Numba unpickles an index before it compares the source stamp, so one that an earlier
                # release wrote may refer to a class that has since been renamed.
                self.flush()
        _print_notice_once()
        return None


@cache
def _print_notice_once() -> None:
    print(COMPILATION_NOTICE, file=sys.__stderr__, flush=True)


def _create_private_directory() -> Path:
    """A cache holds executable code, so no other user may have write access to it."""
    with prefix_errors("Numba has no writable cache directory; set NUMBA_CACHE_DIR"):
        directory = Path(tempfile.gettempdir(), f"pcc-kernels-{os.getuid()}")
        directory.mkdir(0o700, exist_ok=True)
        if (status := directory.lstat()).st_uid != os.getuid() or status.st_mode & 0o077:
            raise PccError(f"{directory} is accessible to other users")
    return directory
