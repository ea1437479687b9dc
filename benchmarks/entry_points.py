"""Time every feature through every entry point, on generated clouds of 10 k to 10 M points. Linux only.

    python benchmarks/entry_points.py [PATTERN] [--largest POINTS]

Growth is the largest factor by which time or added memory per point rises when the input grows tenfold.
"""

import argparse
import contextlib
import ctypes
import gc
import re
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from common import print_table

import pcc
from pcc.data.synthetic.sweeps import simulate_sweep
from pcc.evaluation.camera import fit_camera
from pcc.evaluation.render import Panel
from pcc.metrics import COLOR_METRICS
from pcc.recognition.descriptors import DESCRIPTORS
from pcc.visualization.distortion import DistortionMaps

ROOT = Path(__file__).resolve().parent.parent
COPY_DIRECTORY = Path("copies")
SIZES = (10**4, 10**5, 10**6, 10**7)
BOTH, DENSE, SPARSE = ("dense", "sparse"), ("dense",), ("sparse",)
STEPS = {"dense": 1, "sparse": 0.064}
_MIN_SECONDS, _MIN_BYTES = 0.01, 2**24  # below these, a ratio is mostly caches and noise
_SCRIPTS = {
    "preparing data": ("training_step.py", "preparing"),
    "training step": ("training_step.py", "steps"),
    "start-up": ("start_up.py",),
}
Workload = Callable[[], Any]


def create_surface(point_count: int) -> pcc.PointCloud:
    """A closed voxel surface with textured color."""
    rng, (x, y) = np.random.default_rng(7), np.divmod(np.arange(point_count), int(point_count**0.5))
    z = (
        40
        + 20 * np.sin(x / 47) * np.cos(y / 61)
        + 3 * np.sin(x / 9 + y / 13)
        + rng.normal(0, 0.1, point_count)
    )
    colors = 128 + 60 * np.sin([x / 11, y / 17, z / 3]) + rng.normal(0, 3, (3, point_count))
    attributes = dict(zip(("red", "green", "blue"), colors.astype(np.uint8), strict=True))
    return pcc.PointCloud(np.column_stack([x, y, z.round()]).astype(np.float32), attributes)


def create_drive(point_count: int) -> pcc.PointCloud:
    """Simulated sweeps along a street, to the millimetre, with intensity.

    None has its sensor at the origin, which would give the smaller clouds another model than the larger.
    """
    rng, sweeps = np.random.default_rng(7), []
    while sum(map(len, sweeps)) < point_count:
        sweeps.append(
            simulate_sweep(rng, min(point_count // 40, 2000)) + np.array([60 * len(sweeps), 900, 0])
        )
    xyz = np.concatenate(sweeps)[:point_count].round(3).astype(np.float32)
    return pcc.PointCloud(xyz, {"intensity": rng.integers(100, size=point_count).astype(np.float32)})


@cache
def write_sample(density: str, point_count: int) -> Path:
    pcc.write(
        path := Path(f"{density}{point_count}.ply"),
        (create_surface if density == "dense" else create_drive)(point_count),
    )
    return path


def read_distorted(path: Path) -> pcc.PointCloud:
    cloud, step = pcc.read(path), STEPS[path.stem.rstrip("0123456789")]
    cloud.xyz = cloud.xyz + np.float32(step) * np.random.default_rng(0).integers(
        2, size=cloud.xyz.shape, dtype="i1"
    )
    return cloud


@dataclass(frozen=True)
class Feature:
    name: str
    entry_point: str
    prepare: Callable[[Path, str], Workload]  # runs the untimed setup for a file and its density
    max_point_count: int = 10**6
    densities: tuple[str, ...] = BOTH


def prepare_write(suffix: str, path: Path, density: str) -> Workload:
    shutil.rmtree(COPY_DIRECTORY, ignore_errors=True)
    COPY_DIRECTORY.mkdir()
    cloud = pcc.read(path)
    if suffix in (".las", ".laz"):
        cloud.xyz = cloud.xyz.astype(np.float64).round(3)
    return lambda: pcc.write(
        COPY_DIRECTORY / f"{uuid.uuid4()}{suffix}", cloud
    )  # replacing a file would wait for the disk


def prepare_read(suffix: str, path: Path, density: str) -> Workload:
    prepare_write(suffix, path, density)()
    return partial(pcc.read, *COPY_DIRECTORY.iterdir())


def prepare_encode(settings: dict[str, Any], path: Path, density: str) -> Workload:
    if settings.get("geometry_only") and "bpp" not in settings:
        settings = settings | {"step": STEPS[density]}
    model = settings.get("model") and load_cached_model(settings["model"])
    encode = partial(pcc.encode, pcc.read(path), **settings | {"model": model})
    return lambda: get_stream_path(settings, path).write_bytes(encode())


def prepare_decode(settings: dict[str, Any], path: Path, density: str) -> Workload:
    if not get_stream_path(settings, path).exists():
        prepare_encode(settings, path, density)()
    model = settings.get("model") and load_cached_model(settings["model"])
    return partial(pcc.decode, get_stream_path(settings, path).read_bytes(), model=model)


def get_stream_path(settings: dict[str, Any], path: Path) -> Path:
    return Path(f"{path.stem}{[value for name, value in settings.items() if name != 'step']}.pcc")


load_cached_model = cache(pcc.load_model)


def prepare_compare(metrics: str, path: Path, density: str) -> Workload:
    return partial(pcc.compare, pcc.read(path), read_distorted(path), metrics=metrics.split(","))


def prepare_render(path: Path, density: str) -> Workload:
    xyz = pcc.read(path).xyz
    return lambda: Panel(xyz).draw(fit_camera(xyz))


def prepare_maps(path: Path, density: str) -> Workload:
    return partial(DistortionMaps, cloud := pcc.read(path), read_distorted(path), fit_camera(cloud))


def create_command_setup(template: str, setup_command: str = "") -> Callable[[Path, str], Workload]:
    """Return the setup of a process. It removes `out` and runs `setup_command`, which creates the input."""

    def run_command(line: str, path: Path) -> None:
        program, *arguments = line.format(cloud=path).split()
        start = ["-m", "pcc"] if program == "pcc" else [ROOT / program]
        subprocess.run([sys.executable, *start, *arguments], check=True, capture_output=True)

    def prepare(path: Path, density: str) -> Workload:
        for directory in ("out", "second"):
            shutil.rmtree(directory, ignore_errors=True)
        if "other.ply" in template:
            pcc.write("other.ply", read_distorted(path))
        if setup_command:
            run_command(setup_command, path)
        return partial(run_command, template, path)

    return prepare


def list_features() -> list[Feature]:
    features = []
    for suffix in (".ply", ".pcd", ".las", ".laz", ".bin", ".npy", ".h5", ".xyz", ".pts", ".csv"):
        limits = 10**6 if suffix in (".xyz", ".pts", ".csv") else 10**7, SPARSE if suffix == ".bin" else BOTH
        features += [
            Feature(f"{verb} {suffix}", "Python", partial(prepare, suffix), *limits)
            for verb, prepare in (("write", prepare_write), ("read", prepare_read))
        ]
    for metrics in ("d1,d2", "lost", *COLOR_METRICS):
        limits = 10**7 if metrics == "d1,d2" else 10**6, DENSE if metrics in COLOR_METRICS else BOTH
        features.append(Feature(f"metric {metrics}", "Python", partial(prepare_compare, metrics), *limits))
    features += [Feature("render", "Python", prepare_render, 10**7), Feature("maps", "Python", prepare_maps)]
    for name, compute_descriptor in DESCRIPTORS.items():
        features.append(
            Feature(
                name,
                "Python",
                lambda path, _, f=compute_descriptor: partial(f, pcc.read(path).xyz),
                densities=DENSE,
            )
        )
    geometry_only = {"geometry_only": True}
    for name, settings, *limits in (
        ("by default", {}, 10**7),
        ("geometry", geometry_only, 10**7),
        ("geometry, best", geometry_only | {"effort": "best"}, 10**5),
        ("0.2 bpp", geometry_only | {"bpp": 0.2}, 10**6, DENSE),
        ("colour QP 34", {"color_qp": 34}, 10**6, DENSE),
        ("lut_sr", geometry_only | {"model": "lut_sr"}, 10**6, DENSE),
        ("pcgc", geometry_only | {"model": "pcgc-r4"}, 10**6, DENSE),
        ("adlpcc", geometry_only | {"model": "adlpcc-r1"}, 10**5, DENSE),
        ("geo_cnn", geometry_only | {"model": "geo_cnn-r2"}, 10**5, DENSE),
        ("sibling_octree", geometry_only | {"model": "sibling_octree-small"}, 10**5, SPARSE),
    ):
        features += [
            Feature(f"{verb} {name}", "Python", partial(prepare, settings), *limits)
            for verb, prepare in (("encode", prepare_encode), ("decode", prepare_decode))
        ]
    bench = "pcc bench suite=demo input={cloud} only=[draco] output_dir=out"
    for name, prepare, *limits in (
        ("encode", create_command_setup("pcc encode {cloud} a.pcc --force")),
        (
            "decode",
            create_command_setup("pcc decode a.pcc back.ply --force", "pcc encode {cloud} a.pcc --force"),
        ),
        ("metrics", create_command_setup("pcc metrics {cloud} other.ply")),
        ("render", create_command_setup("pcc render {cloud} other.ply still.png --force")),
        (
            "render 30 frames",
            create_command_setup("pcc render {cloud} other.ply turn.mp4 --frames 30 --force"),
            10**6,
            DENSE,
        ),
        ("bench", create_command_setup(bench), 10**5, DENSE),
        ("report", create_command_setup("pcc report out -o second", bench), 10**4, DENSE),
        ("crosscheck", create_command_setup("pcc crosscheck out", bench), 10**4, DENSE),
    ):
        features.append(Feature(name, "`pcc`", prepare, *limits))
    train = "train.py init=pcgc-r4 trainer.max_steps=5 data.crops=64 callbacks.evaluation=null output_dir=out"
    return [
        *features,
        Feature("infer", "infer.py", create_command_setup("infer.py input={cloud} output_dir=out")),
        Feature("train pcgc for 5 steps", "train.py", create_command_setup(train), 10**4, DENSE),
    ]


def _read_memory_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure_cost(workload: Workload, in_process: bool) -> tuple[float, int]:
    """Return the seconds, as the minimum over repeats of a short run, and the peak added resident bytes."""
    seconds: list[float] = []
    while not seconds or (in_process and sum(seconds) < 4 and len(seconds) < 3):
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # otherwise only small inputs would reuse mapped pages
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        initial_bytes, start_time = _read_memory_bytes("VmRSS"), time.perf_counter()
        workload()
        seconds.append(time.perf_counter() - start_time)
    return min(seconds), _read_memory_bytes("VmHWM") - initial_bytes


def format_growth(values: list[float], minimum: float) -> str:
    ratios = [
        larger / max(smaller, minimum / 10) / 10 for smaller, larger in pairwise(values) if larger > minimum
    ]
    return f"{max(ratios):.2f}" if ratios else ""


def benchmark_feature(feature: Feature, density: str, max_point_count: int) -> dict[str, str]:
    sizes, in_process = (
        [size for size in SIZES if size <= min(feature.max_point_count, max_point_count)],
        feature.entry_point == "Python",
    )
    feature.prepare(write_sample(density, SIZES[0]), density)()  # loads or compiles the kernels
    seconds, added_bytes = zip(
        *(measure_cost(feature.prepare(write_sample(density, size), density), in_process) for size in sizes),
        strict=True,
    )
    row = {"Feature": feature.name, "Entry point": feature.entry_point, "Input": density}
    row |= dict.fromkeys(labels := ("10 k", "100 k", "1 M", "10 M"), "")
    row |= {label: f"{value:.3g}" for label, value in zip(labels, seconds, strict=False)}
    row["Time growth"] = format_growth(seconds, _MIN_SECONDS)
    row["Bytes per point"] = f"{added_bytes[-1] / sizes[-1]:.0f}" if in_process else ""
    row["Memory growth"] = format_growth(added_bytes, _MIN_BYTES) if in_process else ""
    print(*row.values(), sep="\t", file=sys.stderr, flush=True)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default="", help="a regular expression, for 'FEATURE ENTRY_POINT'"
    )
    parser.add_argument("--largest", type=float, default=SIZES[-1])
    arguments = parser.parse_args()
    selected_features = [
        feature
        for feature in list_features()
        if re.search(arguments.pattern, f"{feature.name} {feature.entry_point}")
    ]
    with tempfile.TemporaryDirectory() as temporary_directory, contextlib.chdir(temporary_directory):
        if rows := [
            benchmark_feature(feature, density, arguments.largest)
            for feature in selected_features
            for density in feature.densities
        ]:
            print_table(rows)
    for name, (script, *script_arguments) in _SCRIPTS.items():
        if re.search(arguments.pattern, name):
            subprocess.run([sys.executable, Path(__file__).with_name(script), *script_arguments], check=True)


if __name__ == "__main__":
    main()
