"""The hash that invalidates a cached kernel.

Numba checks only the kernel's own module, so an upgrade would leave it with the old code of its callees.
"""

import hashlib
import re
from functools import cache
from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_KERNEL_MODULE_PATTERN = re.compile(rb"^from (numba|pcc\.jit)\b", re.MULTILINE)
_IMPORT_PATTERN = re.compile(rb"^from pcc\.([\w.]+) import (\(.*?\)|[^\n]*)", re.MULTILINE | re.DOTALL)


@cache
def hash_kernel_sources(path: Path) -> bytes:
    """Hash a kernel module and the kernel modules that it imports, transitively.

    A kernel module is one that imports from `numba` or `pcc.jit`. Only top-level imports of the form
    `from pcc.module import name` are followed.

    Args:
        path: The module's source file.
    """
    digest, paths = hashlib.sha256(), [path]
    for module_path in paths:  # grows during the iteration
        module_digest, imported_paths = _scan_module(module_path)
        digest.update(module_digest)
        paths += [imported_path for imported_path in imported_paths if imported_path not in paths]
    return digest.digest()


@cache
def _scan_module(path: Path) -> tuple[bytes, list[Path]]:
    """Return the digest of a kernel module and the source files that it imports; for other files, neither."""
    source = path.read_bytes() if path.is_file() else b""
    if not _KERNEL_MODULE_PATTERN.search(source):
        return b"", []
    candidates = []
    for module, names in _IMPORT_PATTERN.findall(source):
        stem = _PACKAGE_DIRECTORY.joinpath(*module.decode().split("."))
        if stem.is_dir():  # an imported name may be a submodule
            candidates += [stem / f"{name}.py" for name in ("__init__", *re.findall(r"\w+", names.decode()))]
        candidates.append(stem.with_suffix(".py"))
    return hashlib.sha256(source).digest(), list(filter(Path.is_file, dict.fromkeys(candidates)))
