"""Time per point and peak memory of `pcc encode` and `pcc decode`, on synthetic colored terrain.

python benchmarks/large_clouds.py [MILLIONS OF POINTS ...]
"""

import filecmp
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from common import print_table

import pcc

POINTS_PER_LINE = 5000  # points


def write_terrain(path: Path, point_count: int) -> None:
    """Write a simulated airborne scan: line by line, at centimeter precision, in float32."""
    rng, xyz, rgb = (
        np.random.default_rng(0),
        np.empty((point_count, 3), "f4"),
        np.empty((3, point_count), "u1"),
    )
    for start in range(0, point_count, 10**6):
        line, column = np.divmod(np.arange(start, min(start + 10**6, point_count)), POINTS_PER_LINE)
        x, y = 0.2 * np.array([column, line]) + rng.normal(0, 0.03, (2, len(line)))
        z = 9 * np.sin(x / 40) * np.cos(y / 55) + rng.normal(0, 0.03, len(line))
        xyz[start:][: len(line)] = np.column_stack([x, y, z]).round(2)
        rgb[:, start:][:, : len(line)] = 120 + z * [[9], [5], [-7]] + rng.normal(0, 3, (3, len(line)))
    pcc.write(path, pcc.PointCloud(xyz, dict(zip(("red", "green", "blue"), rgb, strict=True))))


def run_command(*arguments: object) -> tuple[float, float]:
    """Return the seconds and the peak memory in GB of one pcc process."""
    start_time = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "pcc", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("pcc failed.")
    return time.perf_counter() - start_time, usage.ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e9 / 1024
    )


def measure_round_trip(point_count: int, directory: Path) -> dict[str, object]:
    source, stream, decoded = directory / "in.ply", directory / "a.pcc", directory / "out.ply"
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # a child's peak starts from its parent's
        pool.submit(write_terrain, source, point_count).result()
    encoding, decoding = (
        run_command("encode", source, stream, "--force"),
        run_command("decode", stream, decoded, "--force"),
    )
    if not filecmp.cmp(source, decoded, shallow=False):
        sys.exit("The decoded file differs from the input.")
    return {
        "Points": point_count,
        "File GB": f"{source.stat().st_size / 1e9:.2f}",
        "Encode + decode s": f"{encoding[0]:.1f} + {decoding[0]:.1f}",
        "µs per point": f"{1e6 * (encoding[0] + decoding[0]) / point_count:.2f}",
        "Peak GB": f"{encoding[1]:.2f}, {decoding[1]:.2f}",
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        measure_round_trip(100_000, Path(temporary_directory))  # compiles the kernels
        print_table(
            [
                measure_round_trip(int(float(size) * 1e6), Path(temporary_directory))
                for size in sys.argv[1:] or (5, 50)
            ]
        )
