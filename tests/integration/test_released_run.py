"""A run directory that release 0.1 wrote.

tests/data/run_v0_1 is the result of `pcc train` with OVERRIDES and `trainer.max_steps=2` in that release,
without its logs and images, and with a relative `output_dir` in config.yaml.
"""

import json
import shutil

import pytest
import torch
from omegaconf import OmegaConf

import pcc
from pcc.evaluation.platform import describe_platform
from pcc.testing import train
from pcc.training import run
from tests.helpers.paths import DATA_DIRECTORY
from tests.helpers.training import read_csv

RELEASED_RUN = DATA_DIRECTORY / "run_v0_1"
OVERRIDES = (
    *("codec=geo_cnn_v2", "codec.channels=4", "codec.hyperprior=false", "module.decay_share=0"),
    *("data.shapes=2", "data.crops=4", "data.batch_size=1", "data.min_points=50", "data.crop_size=16"),
    *("data.val_area=300", "callbacks.evaluation.clouds=1"),
    *("threads=1", "trainer.accelerator=cpu", "trainer.enable_progress_bar=false"),
)
FOUR_STEP_FINGERPRINT = "6068e537d505"  # of an uninterrupted run of release 0.1


@pytest.fixture(scope="module")
def resumed_run(tmp_path_factory):
    directory = shutil.copytree(RELEASED_RUN, tmp_path_factory.mktemp("released") / "run")
    train(directory, *OVERRIDES, "trainer.max_steps=4")
    return directory


def read_stats(directory):
    return json.loads((directory / "training.json").read_text())


def test_train_restores_state_of_released_run(resumed_run):
    stats = read_stats(resumed_run)
    assert (stats["steps"], stats["data"]["kind"]) == (4, "SyntheticShapeDataModule")
    (earlier_row,), rows = (read_csv(path / "validation.csv") for path in (RELEASED_RUN, resumed_run))
    assert [row["step"] for row in rows] == ["2", "4"]
    assert earlier_row.items() <= rows[0].items()
    optimizer_state = torch.load(resumed_run / "last.ckpt")["optimizer_states"][0]["state"]
    assert {state["step"] for state in optimizer_state.values()} == {4}
    fingerprint = pcc.load_model(RELEASED_RUN / "model.safetensors").fingerprint
    assert pcc.load_model(resumed_run / f"model-{fingerprint.hex()}.safetensors").fingerprint == fingerprint


def test_train_resumes_released_run_to_weights_of_uninterrupted_run(resumed_run, tmp_path):
    recorded, current = read_stats(RELEASED_RUN)["platform"], describe_platform()
    if any(recorded[key] != current[key] for key in ("cpu", "torch")):
        pytest.skip(
            f"float rounding is reproducible only with torch {recorded['torch']} on {recorded['cpu']}"
        )
    uninterrupted = train(tmp_path, *OVERRIDES, "trainer.max_steps=4")
    resumed = pcc.load_model(resumed_run / "model.safetensors")
    assert resumed.fingerprint.hex() == uninterrupted.fingerprint.hex() == FOUR_STEP_FINGERPRINT


def test_train_restores_callback_state_of_released_run(tmp_path):
    directory = shutil.copytree(RELEASED_RUN, tmp_path / "run")
    train(directory, *OVERRIDES, "trainer.max_steps=2")
    expected, actual = read_stats(RELEASED_RUN), read_stats(directory)
    assert actual["seconds"] == expected["seconds"] > 0
    assert actual["peak_memory_mb"] == expected["peak_memory_mb"]


def test_train_resumes_from_released_config_file(resumed_run, tmp_path):
    directory = shutil.copytree(RELEASED_RUN, tmp_path / "run")
    config = OmegaConf.load(directory / "config.yaml")
    config.trainer.max_steps = 4
    expected = pcc.load_model(resumed_run / "model.safetensors")
    assert run.train(config, directory).fingerprint == expected.fingerprint


def test_train_rejects_other_settings_for_released_run(tmp_path):
    with pytest.raises(pcc.PccError, match="other settings for data, module, seed"):
        train(shutil.copytree(RELEASED_RUN, tmp_path / "run"), *OVERRIDES, "seed=1")
