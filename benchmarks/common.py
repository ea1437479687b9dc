"""Helpers of the benchmark scripts."""

import csv
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pcc.anchors.gpcc import Gpcc


def get_shared_directory() -> Path:
    if not os.environ.get("PCC_SHARED"):
        sys.exit("Set PCC_SHARED to the directory that holds data/ and baselines/ (docs/results.md).")
    return Path(os.environ["PCC_SHARED"])


def read_baseline(name: str, **filters: str) -> list[dict[str, str]]:
    """Return the rows of the baseline table `name` whose cells equal `filters`."""
    with (get_shared_directory() / "baselines" / f"{name}.csv").open() as file:
        return [row for row in csv.DictReader(file) if filters.items() <= row.items()]


def list_data_files(directory: str, pattern: str = "*") -> dict[str, Path]:
    """Return the files in `directory` that match `pattern`, by the names that the baselines use."""
    return {
        f"{directory}/{path.name}": path
        for path in sorted((get_shared_directory() / "data" / directory).glob(pattern))
    }


def print_table(rows: Sequence[dict[str, Any]]) -> None:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    print("\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines), end="\n\n", flush=True)


def measure_best_time(function: Callable[[], object], repeat_count: int) -> float:
    seconds = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start_time)
    return min(seconds)


def time_tmc3(anchor: Gpcc, cloud: Path, directory: Path, repeat_count: int) -> list[float]:
    """Return the encode and decode seconds of the tmc3 process, file I/O included."""
    stream = directory / "cloud.bin"
    commands = (
        anchor.build_encoder_command(cloud, stream),
        anchor.build_decoder_command(stream, directory / "tmc3.ply"),
    )
    runs = (partial(subprocess.run, command, check=True, capture_output=True) for command in commands)
    return [measure_best_time(run, repeat_count) for run in runs]


def format_seconds(seconds: Iterable[float]) -> str:
    return " + ".join(f"{value:.3f}" for value in seconds)
