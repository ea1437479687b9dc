"""The range-image codec on LiDAR sweeps, against its targets and its peers.

python benchmarks/sweeps.py sizes    # PCC_TMC3 adds the BD-rate against G-PCC
python benchmarks/sweeps.py speed    # PCC_SPINDLE adds Spindle; run it on an idle machine

Every size is that of a complete stream, which is decoded and checked.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import laspy
import numpy as np
from common import get_shared_directory, list_data_files, measure_best_time, print_table, read_baseline

import pcc
from pcc.anchors.gpcc import Gpcc
from pcc.anchors.spindle import find_spindle
from pcc.evaluation.bd_metrics import compute_bd_metrics

KITTI_MODEL = "range_image-kitti-best"
OCTREE_MODEL = "causal_octree-lidar-fast"  # what release 0.1 codes sweeps with
MAX_ERROR = 0.02  # meters; Spindle's default
PEAK = 59.70  # meters
GRID_STEPS = (0.004, 0.008, 0.016, 0.032, 0.064)
CURVE_MAX_ERRORS = (0.003, 0.007, 0.014, 0.028, 0.06)  # they span the quality of those grids
REPEAT_COUNT = 5
# The directory, the file pattern, the settings, and the target mean bpp.
LOSSLESS_CASES = (
    ("lidar/val", "*", {}, 7.5),
    ("lidar/val", "*", {"model": KITTI_MODEL}, 6.7),
    ("lidar/test", "odometry_*", {}, 9),
    ("lidar/other-sensors", "nuscenes_*", {}, 22),
    ("lidar/other-sensors", "hdl32.pcd", {}, 7.5),
    *(("lidar/other-sensors", f"{name}.pcd", {}, 17) for name in ("hesai_40p", "vlp16", "vls128")),
)
# It runs in Spindle's environment, and prints the best encode and decode seconds of a warm process.
SPINDLE_TIMER = """
import functools, sys, timeit
from spindle_lidar import api
path, bound, is_fast, repeat_count = sys.argv[1], float(sys.argv[2]), sys.argv[3] == "True", int(sys.argv[4])
config = api.load_config("kitti_hdl64e")
encode = functools.partial(api.encode, config, api.read_sweep(config, path), bound, fast=is_fast)
data = encode()
calls = lambda: encode(threads=1), encode, lambda: api.decode(data)
times = [min(timeit.repeat(call, number=1, repeat=repeat_count)) for call in calls]
print(len(data), min(times[:2]), times[2])
"""

read_cloud = cache(pcc.read)


def encode_geometry(path: Path, **settings: Any) -> tuple[int, pcc.PointCloud]:
    """Return the bytes of the geometry alone, and its decoding, which has been checked row by row."""
    xyz = read_cloud(path).xyz
    data = pcc.encode(pcc.PointCloud(xyz), **settings)
    decoded = pcc.decode(data)
    if "max_error" in settings:
        is_correct = (
            np.linalg.norm(decoded.xyz - xyz.astype(np.float64), axis=1).max() <= settings["max_error"]
        )
    else:
        is_correct = decoded.xyz.tobytes() == xyz.tobytes()
    if not is_correct:
        sys.exit(f"{path}: the stream with the settings {settings} decoded incorrectly.")
    return len(data), decoded


def create_row(name: str, value: float, target: float) -> dict[str, str]:
    return {
        "Case": name,
        "Measured": f"{value:.3f}",
        "At most": f"{target:g}",
        "Met": "yes" if value <= target else "NO",
    }


def print_lossless_rates() -> None:
    rows = []
    for directory, pattern, settings, target in LOSSLESS_CASES:
        paths = list_data_files(directory, pattern).values()
        bpp = fmean(8 * encode_geometry(path, **settings)[0] / len(read_cloud(path)) for path in paths)
        rows.append(create_row(", ".join([f"{directory}/{pattern}", *settings.values()]), bpp, target))
    print("Lossless geometry, in order and bit for bit, in mean bits per point:\n")
    print_table(rows)


def print_bounded_ratios() -> None:
    rows = []
    for directory, pattern, effort, target in (
        ("lidar/test", "*", "fast", 0.66),
        ("lidar/test", "*", "best", 0.6),
        ("lidar/other-sensors", "nuscenes_*", "fast", 1),
    ):
        size = peer_size = 0
        for name, path in list_data_files(directory, pattern).items():
            size += encode_geometry(path, effort=effort, max_error=MAX_ERROR)[0]
            (peer,) = read_baseline("spindle", file=name, mode="default", max_error=str(MAX_ERROR))
            peer_size += int(peer["geometry_bytes"])
        name = f"{directory}/{pattern}, {effort}: {size} of {peer_size} bytes"
        rows.append(create_row(name, size / peer_size, target))
    print(f"Geometry bytes at max_error={MAX_ERROR}, over those of Spindle's default mode:\n")
    print_table(rows)


def print_complete_files() -> None:
    rows = []
    paths = list_data_files("lidar/other-sensors") | list_data_files("lidar/native/train", "*at128*")
    paths |= list_data_files("lidar/test", "o*_0000*") | list_data_files("lidar/val", "*0015_01*")
    paths |= list_data_files("scenes/test", "room_scan1*")  # the only other file that the fitter accepts
    for name, path in paths.items():
        cloud = read_cloud(path)
        data, octree_size = pcc.encode(cloud), len(pcc.encode(cloud, model=OCTREE_MODEL))
        original, decoded = ({"xyz": each.xyz, **each.attributes} for each in (cloud, pcc.decode(data)))
        if list(original) != list(decoded) or any(
            original[key].tobytes() != decoded[key].tobytes() for key in original
        ):
            sys.exit(f"{path}: the file did not decode exactly.")
        rows.append(
            create_row(f"{name}: {8 * len(data) / len(cloud):.2f} bpp", len(data) / octree_size, 1.01)
        )
    print(f"Bytes of complete files with every attribute, over those with model={OCTREE_MODEL}:\n")
    print_table(rows)


def measure_bd_rates(path: Path) -> dict[str, float]:
    """Return the D1 BD-rate of each lossy mode. Only `bpp` optimizes the squared error."""
    cloud = pcc.PointCloud(read_cloud(path).xyz)

    def score_stream(size: int, decoded: pcc.PointCloud) -> tuple[float, float]:
        return 8 * size / len(cloud), pcc.compare(cloud, decoded, peak=PEAK, metrics=["d1"])["d1_psnr"]

    anchor_points = []
    for step in GRID_STEPS:
        # Without angular mode, the "lidar" preset is larger than these octree presets.
        anchors = [Gpcc(preset=preset, step=step) for preset in ("predictive", "sparse", "solid")]
        data = min((anchor.encode(cloud) for anchor in anchors), key=len)
        anchor_points.append(score_stream(len(data), anchors[0].decode(data)))
    curves = {
        "max_error": [score_stream(*encode_geometry(path, max_error=value)) for value in CURVE_MAX_ERRORS]
    }
    streams = (pcc.encode(cloud, bpp=bpp) for bpp, _ in curves["max_error"])
    curves["bpp"] = [score_stream(len(data), pcc.decode(data)) for data in streams]
    return {mode: compute_bd_metrics(points, anchor_points).rate for mode, points in curves.items()}


def print_bd_rates() -> None:
    if "PCC_TMC3" not in os.environ:
        print("Set PCC_TMC3 for the BD-rate against G-PCC.\n")
        return
    rates = {name: measure_bd_rates(path) for name, path in list_data_files("lidar/test").items()}
    print("D1 BD-rate in percent, against the smaller of G-PCC's octree and predictive tree at 4 to 64 mm:\n")
    print_table(
        [{"File": name} | {mode: f"{rate:.1f}" for mode, rate in row.items()} for name, row in rates.items()]
    )
    means = {mode: fmean(row[mode] for row in rates.values()) for mode in ("max_error", "bpp")}
    print_table([create_row(f"mean, with {mode}", mean, -50) for mode, mean in means.items()])


def time_pcc(cloud: pcc.PointCloud, **settings: Any) -> tuple[int, float, float]:
    """Every call to `pcc.encode` fits the calibration afresh."""
    encode = partial(pcc.encode, cloud, **settings)
    data = encode()
    return (
        len(data),
        measure_best_time(encode, REPEAT_COUNT),
        measure_best_time(partial(pcc.decode, data), REPEAT_COUNT),
    )


def time_spindle(path: Path, is_fast: bool) -> tuple[int, float, float]:
    """The encoder's time is the better of one thread and all threads. It excludes reading the file."""
    python = find_spindle().resolve().with_name("python")
    command = [str(value) for value in (python, "-c", SPINDLE_TIMER, path, MAX_ERROR, is_fast, REPEAT_COUNT)]
    size, encode_seconds, decode_seconds = subprocess.run(
        command, check=True, stdout=subprocess.PIPE
    ).stdout.split()
    return int(size), float(encode_seconds), float(decode_seconds)


def time_laz(cloud: pcc.PointCloud) -> tuple[int, float, float]:
    """LAZ rounds the coordinates to 1 mm, and the intensity to hundredths."""

    def encode_laz() -> bytes:
        header = laspy.LasHeader(point_format=0)
        header.scales, header.offsets = np.full(3, 0.001), np.zeros(3)
        las, file = laspy.LasData(header), io.BytesIO()
        las.x, las.y, las.z = cloud.xyz.astype(np.float64).T
        las.intensity = np.rint(cloud.attributes["intensity"] * 100).astype(np.uint16)
        las.write(file, do_compress=True)
        return file.getvalue()

    data = encode_laz()
    decode_seconds = measure_best_time(lambda: laspy.read(io.BytesIO(data)).xyz, REPEAT_COUNT)
    return len(data), measure_best_time(encode_laz, REPEAT_COUNT), decode_seconds


def print_sweep_times() -> None:
    rows = []
    for name, path in list_data_files("lidar/test").items():
        cloud = read_cloud(path)
        results = {
            "pcc, lossless": time_pcc(cloud),
            f"pcc, max_error={MAX_ERROR}": time_pcc(cloud, max_error=MAX_ERROR),
            "LAZ, 1 mm": time_laz(cloud),
        }
        if "PCC_SPINDLE" in os.environ:
            results |= {"Spindle": time_spindle(path, False), "spindle-fast": time_spindle(path, True)}
        for codec, (size, *seconds) in results.items():
            rows.append({"File": name, "Codec": codec, "Bytes": size})
            rows[-1]["Encode + decode ms"] = " + ".join(f"{1000 * value:.0f}" for value in seconds)
            if "Spindle" in results:
                rows[-1]["Time over Spindle's"] = f"{sum(seconds) / sum(results['Spindle'][1:]):.2f}"
    print(
        "Sweeps with intensity, in a warm process, the fit included. The target is 0.5 of Spindle's time:\n"
    )
    print_table(rows)


def print_directory_throughput() -> None:
    rows, sweep_count = [], len(list_data_files("lidar/train"))
    with tempfile.TemporaryDirectory() as directory:
        paths = (
            get_shared_directory() / "data/lidar/train",
            Path(directory, "streams"),
            Path(directory, "decoded"),
        )
        for command, input_path, output_path in zip(("encode", "decode"), paths, paths[1:], strict=False):
            start_time = time.perf_counter()
            arguments = [sys.executable, "-m", "pcc", command, str(input_path), str(output_path)]
            subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)
            rate = sweep_count / (time.perf_counter() - start_time)
            rows.append({"Command": f"pcc {command}", "Sweeps per second": f"{rate:.1f}"})
    print(f"{sweep_count} LAZ sweeps, with start-up and file I/O. The sensor makes 10 a second:\n")
    print_table(rows)


def main() -> None:
    reports = {
        "sizes": (print_lossless_rates, print_bounded_ratios, print_complete_files, print_bd_rates),
        "speed": (print_sweep_times, print_directory_throughput),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("report", choices=reports)
    for print_report in reports[parser.parse_args().report]:
        print_report()


if __name__ == "__main__":
    main()
