"""Measures the training step and data loading time of each codec, or the time to prepare its data."""

import argparse
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from common import print_table
from hydra import compose, initialize_config_dir
from hydra.utils import execution_whitelist, instantiate
from omegaconf import DictConfig

from pcc.codecs.registry import list_codec_configs, list_weightless_codecs
from pcc.training.run import train
from pcc.training.target_allowlist import list_trusted_targets
from pcc.utils.paths import get_resource_directory

_QUIET_OVERRIDES = (
    "callbacks.evaluation=null",
    "callbacks.profile=null",
    "trainer.enable_progress_bar=false",
)
_DEFAULT_STEPS = 8


def _compose_config(codec: str, overrides: Sequence[str]) -> DictConfig:
    with initialize_config_dir(str(get_resource_directory("conf"))):
        return compose("train", [f"codec={codec}", *_QUIET_OVERRIDES, *overrides])


def measure_preparation_time(codec: str, overrides: Sequence[str] = ()) -> float:
    """Return the seconds that sampling the codec's crops into an empty cache takes."""
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.dict(os.environ, PCC_CACHE_DIR=cache),
        execution_whitelist(list_trusted_targets()),
    ):
        data = instantiate(_compose_config(codec, overrides).data)
        start_time = time.perf_counter()
        data.prepare_data()
        return time.perf_counter() - start_time


def measure_step_time(codec: str, overrides: Sequence[str] = (), steps: int | None = None) -> dict[str, Any]:
    """Return the mean seconds of a step and of its data loading, in a run that follows a warm-up run."""
    config = _compose_config(codec, overrides)
    steps = steps or config.module.get("pool_steps", _DEFAULT_STEPS)  # a whole pool, whose filling is loading
    for config.trainer.max_steps in (1, steps):
        with tempfile.TemporaryDirectory() as directory:
            stats = train(config, Path(directory)).notes["training"]
    return {
        "batch": f"{stats['batch_size']} {stats['batch_unit']}",
        "steps": steps,
        "step_seconds": stats["seconds"] / steps,
        "loading_seconds": stats["loading_seconds"] / steps,
    }


def _create_step_row(codec: str, overrides: Sequence[str]) -> dict[str, Any]:
    timings = measure_step_time(codec, overrides)
    return {
        "Codec": codec,
        "Batch": timings["batch"],
        "Steps": timings["steps"],
        "Step, ms": f"{1000 * timings['step_seconds']:.0f}",
        "Loading": f"{timings['loading_seconds'] / timings['step_seconds']:.1%}",
    }


def _create_preparation_rows(codecs: Sequence[str], overrides: Sequence[str]) -> list[dict[str, Any]]:
    """Return one row for each group of codecs that share their crops."""
    groups = defaultdict(list)
    for codec in codecs:
        groups[str({**_compose_config(codec, overrides).data, "batch_size": None})].append(codec)
    return [
        {"Codecs": ", ".join(group), "Preparing, s": f"{measure_preparation_time(group[0], overrides):.1f}"}
        for group in groups.values()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["steps", "preparing"])
    parser.add_argument("overrides", nargs="*", help="of train.py, such as trainer.precision=bf16-mixed")
    parser.add_argument(
        "--codecs", nargs="+", default=sorted(set(list_codec_configs()) - set(list_weightless_codecs()))
    )
    arguments = parser.parse_args()
    if arguments.part == "steps":
        print_table([_create_step_row(codec, arguments.overrides) for codec in arguments.codecs])
    else:
        print_table(_create_preparation_rows(arguments.codecs, arguments.overrides))


if __name__ == "__main__":
    main()
