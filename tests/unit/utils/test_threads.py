"""Thread counts and forks. Process-wide state is tested in fresh processes."""

import os
import subprocess
import sys

import pytest

from pcc.utils import threads
from pcc.utils.threads import get_thread_count, limit_threads, map_parallel

DEFAULT_CODEC_PROGRAM = """
import multiprocessing, numba, pcc, numpy as np
pcc.decode(pcc.encode(np.eye(3), threads=2, geometry_only=True), threads=1)
multiprocessing.set_start_method("spawn")  # fails once Numba's threading layer has started
numba.config.THREADING_LAYER = "workqueue"
numba.set_num_threads(3)
pcc.encode(np.eye(3), threads=2, geometry_only=True)
print(numba.threading_layer(), numba.get_num_threads())
"""
TORCH_CODEC_PROGRAM = """
import multiprocessing, numba, pcc, numpy as np, torch
numba.set_num_threads(3)
torch.set_num_threads(2)
xyz, model = np.argwhere(np.ones((16, 16, 1))), pcc.load_model("pcgc-r1")
stream = pcc.encode(xyz, model=model, threads=1)
pcc.decode(stream, model=model)
print(numba.get_num_threads(), torch.get_num_threads())

def run_codec(index):
    try:
        pcc.encode(xyz, model="pcgc-r2") if index else pcc.decode(stream, model=model)
    except pcc.PccError as error:
        return str(error)

with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.map_async(run_codec, [0, 1]).get(timeout=120), sep="\\n")
"""


def run_program(program):
    environment = os.environ | {"NUMBA_NUM_THREADS": "4"}
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


@pytest.fixture(scope="module")
def torch_codec_output():
    return run_program(TORCH_CODEC_PROGRAM)


@pytest.mark.slow
def test_default_codec_leaves_threading_layer_and_thread_count_to_caller():
    assert run_program(DEFAULT_CODEC_PROGRAM) == ["workqueue 3"]


@pytest.mark.slow
def test_torch_codec_restores_thread_counts(torch_codec_output):
    assert torch_codec_output[0] == "3 2"


@pytest.mark.slow
def test_torch_codec_in_forked_child_raises_error_that_names_spawn(torch_codec_output):
    assert ['get_context("spawn")' in message for message in torch_codec_output[1:]] == [True, True]


def test_limit_threads_applies_in_workers_and_is_restored(monkeypatch):
    monkeypatch.setattr(threads, "_get_max_thread_count", lambda: 8)
    expected = get_thread_count()
    with limit_threads(3):
        assert map_parallel(lambda _: get_thread_count(), range(5)) == [3] * 5
    assert get_thread_count() == expected
