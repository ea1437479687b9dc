"""The causal octree codec beside G-PCC on the rows of exact.csv: bytes, and with PCC_TMC3 set, time.

python benchmarks/causal_exact.py [PATH_PREFIX ...]

Both programs go from file to file. tmc3 runs as a separate process on binary PLY on the integer grid, with
the row's preset, which is the smallest of solid, sparse and lidar.
"""

import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import (
    format_seconds,
    get_shared_directory,
    measure_best_time,
    print_table,
    read_baseline,
    time_tmc3,
)

import pcc
from pcc.anchors.gpcc import Gpcc
from pcc.codecs.causal_octree.shipped import EFFORTS, detect_model_family
from pcc.geometry.grid import voxelise

_REPEAT_COUNTS = {"fast": 5, "best": 2}
_TIMED_GROUPS = {("dense/test", "1"), ("lidar/test", "0.016")}


def measure_pcc(
    path: Path, step: float, effort: str, threads: int, repeat_count: int
) -> tuple[int, tuple[float, float]]:
    """Return the size of a stream that was decoded and compared, and the encode and decode seconds."""
    stream, decoded = Path("cloud.pcc"), Path("decoded.ply")
    settings = {"step": step, "effort": effort, "threads": threads, "geometry_only": True}
    encode_seconds = measure_best_time(
        lambda: stream.write_bytes(pcc.encode(pcc.read(path), **settings)), repeat_count
    )
    decode_seconds = measure_best_time(
        lambda: pcc.write(decoded, pcc.decode(stream.read_bytes(), threads=threads)), repeat_count
    )
    expected = np.rint(pcc.read(path).xyz.astype(np.float64) / step) * step
    if not np.array_equal(np.unique(pcc.read(decoded).xyz, axis=0), np.unique(expected, axis=0)):
        sys.exit(f"{path} did not decode losslessly.")
    return stream.stat().st_size, (encode_seconds, decode_seconds)


def print_group(data_directory: Path, rows: list[dict[str, str]], is_timed: bool) -> None:
    """Print the sizes of one directory at one step with their total, and the mean times."""
    sizes, seconds = {}, defaultdict(list)
    for row in rows:
        path, step = data_directory / row["file"], float(row["step"])
        voxels = voxelise(pcc.read(path).xyz, step)
        label = (
            f"{path.name.split('.')[0]} ({detect_model_family(voxels)} model, {row['gpcc_preset']} preset)"
        )
        sizes[label] = {"G-PCC": int(row["gpcc_bytes"])}
        if is_timed:
            pcc.write("cloud.ply", voxels.xyz.astype(np.float32))
            seconds["tmc3"].append(time_tmc3(Gpcc(preset=row["gpcc_preset"]), Path("cloud.ply"), Path(), 5))
        for effort in EFFORTS:
            for threads in (2, 1) if is_timed else (2,):
                repeat_count = _REPEAT_COUNTS[effort] if is_timed else 1
                sizes[label][effort], timing = measure_pcc(path, step, effort, threads, repeat_count)
                seconds[f"{effort}, {threads} threads"].append(timing)
    sizes["Total"] = {
        name: sum(cloud_sizes[name] for cloud_sizes in sizes.values()) for name in ("G-PCC", *EFFORTS)
    }
    print_table(
        [
            {"Cloud": label, "Step": rows[0]["step"], "G-PCC bytes": cloud_sizes["G-PCC"]}
            | {
                effort: f"{cloud_sizes[effort]} ({cloud_sizes[effort] / cloud_sizes['G-PCC']:.3f})"
                for effort in EFFORTS
            }
            for label, cloud_sizes in sizes.items()
        ]
    )
    if is_timed:
        means = {name: np.mean(timings, axis=0) for name, timings in seconds.items()}
        ratios = {name: f"{mean.sum() / means['tmc3'].sum():.2f}" for name, mean in means.items()}
        print_table([{name: f"{format_seconds(mean)} ({ratios[name]})" for name, mean in means.items()}])


def main() -> None:
    data_directory, groups = get_shared_directory().resolve() / "data", defaultdict(list)
    for row in read_baseline("exact"):
        if row["file"].startswith(tuple(sys.argv[1:]) or ""):
            groups[row["file"].rpartition("/")[0], row["step"]].append(row)
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.chdir(temporary_directory)
        for key, rows in groups.items():
            print_group(data_directory, rows, is_timed=key in _TIMED_GROUPS and "PCC_TMC3" in os.environ)


if __name__ == "__main__":
    main()
