import re
from pathlib import Path

import pcc

PACKAGE_DIRECTORY = Path(pcc.__file__).parent


def find_modules(pattern):
    return [path for path in PACKAGE_DIRECTORY.rglob("*.py") if re.search(pattern, path.read_text("utf-8"))]


def test_only_one_module_uses_numba_internals():
    assert find_modules(r"\bnumba\.(core|cpython|np|misc)\b") == [
        PACKAGE_DIRECTORY / "jit/numba_internals.py"
    ]


def test_no_kernel_uses_numba_default_cache():
    assert find_modules(r"\bcache=True|\"cache\": True") == [PACKAGE_DIRECTORY / "jit/decorators.py"]


def test_only_simd_package_emits_llvm_ir():
    assert {path.parent for path in find_modules(r"\bllvmlite\b")} == {PACKAGE_DIRECTORY / "jit/simd"}
