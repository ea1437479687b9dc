"""The kernel cache and Numba's global state, observed in new processes."""

import os
import shutil
import site
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import pcc
from pcc.entropy.mixing import quantize_magnitude
from pcc.jit import COMPILATION_NOTICE

NOBODY_UID = 65534
CALLEE_SOURCE = """
from typing import NamedTuple
from pcc.jit import jit_inline

class Operands(NamedTuple):
    left: int
    right: int

@jit_inline
def combine_operands(operands):
    return operands.left + operands.right
"""
CALLER_SOURCE = """
from pcc.callee import Operands, combine_operands
from pcc.jit import jit_no_alloc

@jit_no_alloc
def run_kernel(operands):
    return combine_operands(operands)

RESULT = run_kernel(Operands(2, 3))
"""
CACHE_PROGRAM = """
import sys, pcc.api
from pcc.caller import RESULT, run_kernel
print(RESULT)
assert not run_kernel.stats.cache_hits or "scipy.linalg" not in sys.modules
"""
JITCLASS_PROGRAM = """
from pcc.entropy.mixing import quantize_magnitude
quantize_magnitude(0.75)
import numba

@numba.experimental.jitclass([("value", numba.int64)])
class Counter:
    def __init__(self):
        self.value = 7

print(Counter().value)
"""
GLOBAL_STATE_PROGRAM = """
import os
from numba.core import caching, dispatcher, event

def get_state():
    classes = caching.Cache, caching.FunctionCache, caching.CacheImpl, dispatcher.Dispatcher
    listeners = {name: list(registered) for name, registered in event._registered.items() if registered}
    locators = list(caching.CacheImpl._locator_classes)
    return [dict(vars(cls)) for cls in classes], listeners, locators, dict(os.environ)

expected = get_state()
import pcc.api
from pcc.entropy.mixing import quantize_magnitude
quantize_magnitude(0.75)
print(get_state() == expected)
"""


@pytest.fixture
def root():
    """A copy of the package with two more modules and no cache. Unlike `tmp_path`, any user can read it."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        shutil.copytree(Path(pcc.__file__).parent, root / "pcc", ignore=shutil.ignore_patterns("__pycache__"))
        (root / "pcc/callee.py").write_text(CALLEE_SOURCE)
        (root / "pcc/caller.py").write_text(CALLER_SOURCE)
        for directory in (root / "home", root / "tmp"):
            directory.mkdir()
            directory.chmod(0o777)
        root.chmod(0o755)
        yield root


def run_cache_program(root, **options):
    search_path = os.pathsep.join([str(root), *site.getsitepackages()])
    environment = {"HOME": str(root / "home"), "TMPDIR": str(root / "tmp"), "PYTHONPATH": search_path}
    # The executable may be a symbolic link through a directory that another user cannot read.
    command = [Path(sys.executable).resolve(), "-B", "-c", CACHE_PROGRAM]
    result = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True, **options)
    return result.stdout.strip(), result.stderr.strip()


def run_read_only(root, home_mode):
    for path in (root / "pcc", *(root / "pcc").rglob("*")):
        path.chmod(0o555)
    (root / "home").chmod(home_mode)
    # File modes do not restrict the superuser.
    options = {} if os.getuid() else {"user": NOBODY_UID, "group": NOBODY_UID, "extra_groups": []}
    try:
        return run_cache_program(root, **options)
    except PermissionError:
        pytest.skip("only the superuser can run this Python")


def run_python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def replace_text(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.slow
@pytest.mark.parametrize(("home_mode", "cache_directory"), [(0o777, "home"), (0o555, "tmp")])
def test_read_only_install_compiles_once_with_notice(root, home_mode, cache_directory):
    assert run_read_only(root, home_mode) == ("5", COMPILATION_NOTICE)
    assert {path.relative_to(root).parts[0] for path in root.rglob("*.nbc")} == {cache_directory}
    assert run_read_only(root, home_mode) == ("5", "")


@pytest.mark.slow
def test_cache_rejects_directory_writable_by_others(root):
    (directory := root / "tmp" / f"pcc-kernels-{os.getuid() or NOBODY_UID}").mkdir()
    directory.chmod(0o777)
    output, error = run_read_only(root, 0o555)
    assert not output and "set NUMBA_CACHE_DIR" in error and not list(directory.iterdir())


@pytest.mark.slow
def test_cache_is_invalidated_by_change_in_callee(root):
    assert run_cache_program(root) == ("5", COMPILATION_NOTICE)
    replace_text(root / "pcc/callee.py", "+", "*")
    assert run_cache_program(root) == ("6", COMPILATION_NOTICE)


@pytest.mark.slow
def test_cache_discards_index_that_refers_to_renamed_class(root):
    assert run_cache_program(root) == ("5", COMPILATION_NOTICE)
    for name in ("callee", "caller"):
        replace_text(root / f"pcc/{name}.py", "Operands", "Pair")
    assert run_cache_program(root) == ("5", COMPILATION_NOTICE)
    assert run_cache_program(root) == ("5", "")


@pytest.mark.slow
def test_jitclass_compiles_after_cached_kernel():
    quantize_magnitude(0.75)  # fills the cache
    result = run_python("-c", JITCLASS_PROGRAM)
    assert (result.stdout, result.stderr) == ("7\n", "")


@pytest.mark.slow
def test_import_leaves_numba_and_environment_unchanged():
    result = run_python("-c", GLOBAL_STATE_PROGRAM)
    assert result.stdout == "True\n", result.stderr


def test_disabled_jit_gives_one_message(tmp_path):
    (source := tmp_path / "a.xyz").write_text("0 0 0\n1 2 3\n")
    result = run_python("-m", "pcc", "encode", source, tmp_path / "a.pcc", NUMBA_DISABLE_JIT="1")
    (message,) = result.stderr.splitlines()
    assert result.returncode == 1 and "NUMBA_DISABLE_JIT" in message
