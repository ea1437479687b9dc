"""Time complete processes on files of 10,000 points, with and without compiled kernels."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import measure_best_time, print_table

import pcc

_POINT_COUNT = 10_000


def write_samples(directory: Path) -> list[Path]:
    """A voxel surface and a scan, each with and without attributes."""
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(30 * _POINT_COUNT, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    voxels = np.unique(np.rint(28 * directions + 28), axis=0)[:_POINT_COUNT].astype(np.float32)
    scan = (directions[:_POINT_COUNT] * [40, 30, 2]).astype(np.float32)
    shades = (3 * voxels + rng.integers(9, size=voxels.shape)).astype(np.uint8)
    colors = dict(zip(("red", "green", "blue"), shades.T, strict=True))
    clouds = {
        "voxels.ply": pcc.PointCloud(voxels),
        "colored_voxels.ply": pcc.PointCloud(voxels, colors),
        "floats.ply": pcc.PointCloud(scan),
        "floats_with_intensity.bin": pcc.PointCloud(
            scan, {"intensity": rng.random(_POINT_COUNT, np.float32)}
        ),
        "colored_scan.laz": pcc.PointCloud(scan.astype(np.float64).round(2), colors),
    }
    for name, cloud in clouds.items():
        pcc.write(directory / name, cloud)
    return [directory / name for name in clouds]


def measure_start_up(repeats: int = 5, first_use: bool = True) -> list[dict[str, object]]:
    """Return the seconds of each command. Each first use has its own empty kernel cache."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        stream, rows = Path(temporary_directory, "cloud.pcc"), []

        def time_command(*arguments: object, cache: Path | None = None) -> float:
            environment = os.environ | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {})
            environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
            command = [sys.executable, "-m", "pcc", *map(str, arguments)]
            run = partial(subprocess.run, command, env=environment, check=True, capture_output=True)
            return round(measure_best_time(run, 1 if cache else repeats), 2)

        for path in write_samples(Path(temporary_directory)):
            first_use_seconds = (
                time_command("encode", "--force", path, stream, cache=path.with_suffix(""))
                if first_use
                else ""
            )
            rows += [
                {
                    "command": f"encode {path.name}",
                    "s": time_command("encode", "--force", path, stream),
                    "first use": first_use_seconds,
                },
                {
                    "command": "decode",
                    "s": time_command("decode", "--force", stream, path.with_stem("back")),
                    "first use": "",
                },
            ]
        for arguments in (["info", stream], ["--help"]):
            rows.append({"command": arguments[0], "s": time_command(*arguments), "first use": ""})
    return rows


if __name__ == "__main__":
    print_table(measure_start_up())
