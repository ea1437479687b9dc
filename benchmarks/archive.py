"""Thread scaling, random access and resuming, by whole `pcc` processes. Every output is checked.

python benchmarks/archive.py threads [MILLIONS OF POINTS, 10]
python benchmarks/archive.py directory [SWEEP COUNT, 100]
python benchmarks/archive.py access [MILLIONS OF POINTS, 50]
"""

import argparse
import contextlib
import filecmp
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from common import list_data_files, measure_best_time, print_table
from large_clouds import run_command, write_terrain

import pcc

THREAD_COUNTS = sorted({1, 2, os.process_cpu_count() or 1})


def require(condition: object, message: str) -> None:
    if not condition:
        sys.exit(message)


def create_terrain(path: Path, point_count: int) -> None:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # a child's peak starts from its parent's
        pool.submit(write_terrain, path, point_count).result()


def warm_kernel_cache() -> None:
    create_terrain(Path("warm.ply"), 300_000)
    run_command("encode", "warm.ply", "warm.pcc")
    run_command("decode", "warm.pcc", "warm.ply")


def read_tree(path: Path) -> dict[Path, bytes]:
    return {file.relative_to(path): file.read_bytes() for file in (path, *path.rglob("*")) if file.is_file()}


def measure_scaling(source: Path) -> None:
    rows, seconds = [], {}
    for count in THREAD_COUNTS:
        stream, decoded = Path(f"{count}.pcc"), Path(f"decoded{count}{source.suffix}")
        seconds[count] = [
            run_command("encode", source, stream, "--threads", count)[0],
            run_command("decode", stream, decoded, "--threads", count)[0],
        ]
        require(read_tree(stream) == read_tree(Path("1.pcc")), "The streams depend on the thread count.")
        row: dict[str, object] = {"Threads": count}
        for name, single, current in zip(("Encode", "Decode"), seconds[1], seconds[count], strict=True):
            row |= {f"{name} s": f"{current:.2f}", f"{name} speedup": f"{single / current:.2f}"}
        rows.append(row)
    run_command("verify", stream, source)
    print_table(rows)


def measure_threads(millions: float = 10) -> None:
    warm_kernel_cache()
    create_terrain(Path("in.ply"), int(millions * 1e6))
    measure_scaling(Path("in.ply"))


def measure_directory(sweep_count: float = 100) -> None:
    """KITTI's training sweeps are repeated to reach `sweep_count`."""
    source, paths = Path("sweeps"), itertools.cycle(list_data_files("lidar/train").values())
    source.mkdir()
    for index, path in enumerate(itertools.islice(paths, int(sweep_count))):
        shutil.copyfile(path, source / f"{index:06}{path.suffix}")
    run_command("encode", first_path := min(source.iterdir()), "warm.pcc")
    run_command("verify", "warm.pcc", first_path)
    measure_scaling(source)

    command = [sys.executable, "-m", "pcc", "encode", str(source), "killed"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and len(list(Path("killed").glob("[0-9]*.pcc"))) < sweep_count // 2:
            time.sleep(0.01)
        process.kill()
    finished_count = len(list(Path("killed").glob("[0-9]*.pcc")))
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    require(read_tree(Path("killed")) == read_tree(Path("1.pcc")), "The resumed archive differs.")
    row = {
        "Finished before SIGKILL": finished_count,
        "Skipped on resuming": output.count(": already up to date"),
        "Up-to-date run s": f"{run_command('encode', source, 'killed')[0]:.2f}",
    }
    print_table([row])


def decode_file(bounds: np.ndarray | None = None) -> pcc.PointCloud:
    with Path("a.pcc").open("rb") as file:
        return pcc.decode(file, bounds=None if bounds is None else bounds.tolist())


def measure_access(millions: float = 50) -> None:
    """Each box spans a tenth of x and of y, at a seeded random position."""
    warm_kernel_cache()
    create_terrain(Path("in.ply"), int(millions * 1e6))
    encoding, decoding = run_command("encode", "in.ply", "a.pcc"), run_command("decode", "a.pcc", "out.ply")
    require(filecmp.cmp("in.ply", "out.ply", shallow=False), "The decoded file differs from the input.")
    row = {
        "Tiles": pcc.info(Path("a.pcc").read_bytes())["tiles"],
        "Encode + decode s": f"{encoding[0]:.1f} + {decoding[0]:.1f}",
        "Peak GB": f"{encoding[1]:.2f}, {decoding[1]:.2f}",
    }
    print_table([row])

    decode_file(np.zeros(6))  # loads the kernels
    start_time, full = time.perf_counter(), decode_file()
    full_seconds, rows = time.perf_counter() - start_time, []
    minimum, extent = full.xyz[:, :2].min(axis=0), np.ptp(full.xyz[:, :2], axis=0)
    for corner in np.random.default_rng(0).uniform(0, 0.9, (5, 2)):
        bounds = np.r_[minimum + corner * extent, -np.inf, minimum + (corner + 0.1) * extent, np.inf]
        bounds_option = f"--bounds={','.join(map(str, bounds))}"
        command_seconds = run_command("decode", "a.pcc", "box.ply", bounds_option, "--force")[0]
        expected = full.select(((full.xyz >= bounds[:3]) & (full.xyz <= bounds[3:])).all(axis=1))
        pcc.write("expected.ply", expected)
        require(filecmp.cmp("box.ply", "expected.ply", shallow=False), "The box differs from a full decode.")
        seconds = measure_best_time(partial(decode_file, bounds), 1)
        rows.append(
            {
                "Points in the box": f"{len(expected) / len(full):.2%}",
                "pcc.decode, of the full time": f"{seconds / full_seconds:.1%}",
                "pcc decode, of the full time": f"{command_seconds / decoding[0]:.1%}",
            }
        )
    print_table(rows)


if __name__ == "__main__":
    benchmarks = {"threads": measure_threads, "directory": measure_directory, "access": measure_access}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("size", type=float, nargs="?")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        benchmarks[arguments.benchmark](*filter(None, [arguments.size]))
