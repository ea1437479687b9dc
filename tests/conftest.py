import os
from pathlib import Path

import pytest

from pcc.cli.main import main

pytest.register_assert_rewrite("pcc.testing")


def pytest_addoption(parser):
    parser.addoption("--rewrite-golden", action="store_true", help="write tests/golden from today's encoders")


def pytest_configure():
    from hypothesis import settings

    settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
    settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def isolated_cache_directories(tmp_path_factory):
    """Tests leave nothing in the user's caches."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("PCC_CACHE_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR", "WANDB_CONFIG_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp("cache")))
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        yield


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("PCC_SHARED"):
        pytest.skip("PCC_SHARED does not name the directory of test clouds and baselines")
    return Path(os.environ["PCC_SHARED"])


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run `pcc` in a temporary directory. Return its stdout, or with `fails` its stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["pcc"])

    def run_command(*arguments, fails=False):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert bool(status) == fails, printed.err
        assert "Traceback" not in printed.err
        return printed.err if fails else printed.out

    return run_command


@pytest.fixture(scope="session")
def untrained_pcgc(tmp_path_factory):
    import torch

    from pcc.codecs.checkpoint import CodecCheckpoint
    from pcc.codecs.pcgc import Pcgc

    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("model") / "untrained.safetensors"
    CodecCheckpoint("pcgc", {}, Pcgc().export()).save(path)
    return path
