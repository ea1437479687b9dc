import pytest

from pcc.jit import source_hash

SOURCES = {
    "caller.py": "from pcc.jit import f\nfrom pcc.package import (\n callee,\n)\nfrom pcc.plain import g\n",
    "package/callee.py": "from pcc.jit.simd.int16 import TOP_K\nfrom pcc.caller import cycle\n",
    "package/unused.py": "from numba import njit\n",
    "jit/__init__.py": "from pcc.jit.decorators import jit_alloc\n",
    "jit/decorators.py": "from numba import njit\n",
    "jit/simd/int16.py": "from numba import types\n",
    "plain.py": "",
}


def clear_caches():
    source_hash.hash_kernel_sources.cache_clear()
    source_hash._scan_module.cache_clear()


@pytest.mark.parametrize("changed_name", SOURCES)
def test_hash_depends_only_on_imported_kernel_modules(changed_name, tmp_path, monkeypatch):
    monkeypatch.setattr(source_hash, "_PACKAGE_DIRECTORY", tmp_path)
    for name, source in SOURCES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    original = source_hash.hash_kernel_sources(tmp_path / "caller.py")
    (tmp_path / changed_name).write_text(SOURCES[changed_name] + "CHANGED = True\n")
    clear_caches()
    is_unchanged = source_hash.hash_kernel_sources(tmp_path / "caller.py") == original
    assert is_unchanged == (changed_name in ("package/unused.py", "plain.py"))
