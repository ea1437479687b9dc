"""Time PCGC's training step on each sparse back end, and encoding and decoding, on a CUDA device.

Each row is measured in a process of its own, so a failed kernel or a timeout loses only that row.
"""

import argparse
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import measure_best_time, print_table

import pcc
from pcc.codecs.base import Runtime
from pcc.codecs.pcgc import Pcgc
from pcc.geometry.grid import Voxels, voxelise
from pcc.sparse.backends import CUDA_DEFAULT

LONGDRESS = "data/dense/test/longdress_vox10_1300.ply"
BATCH_SIZE = 8
STEP_COLUMNS = ("First step, s", "float32, ms", "bfloat16, ms", "Peak memory, GB", "float32 loss")
CODING_COLUMNS = ("Encode, s", "Decode, s", "bpp", "D1, dB")


def time_training_step(xyz: np.ndarray, backend: str, voxel_count: int, device: str) -> list[str]:
    """Forward and backward from pcgc-r4, on a batch of consecutive Morton ranges of the cloud."""
    batch = [Voxels(part) for part in np.array_split(voxelise(xyz, 1).xyz[:voxel_count], BATCH_SIZE)]
    codec = Pcgc()
    codec.load_tensors(pcc.load_model("pcgc-r4").tensors)
    codec.configure_runtime(Runtime(device, backend))

    def run_step(autocast: bool) -> float:
        codec.zero_grad()
        with torch.autocast(codec.device.type, torch.bfloat16, enabled=autocast):
            estimate = codec(batch)
        (loss := estimate.bpp + estimate.distortion).backward()
        return loss.item()  # waits for the entire CUDA stream, the backward pass included

    torch.manual_seed(0)
    start_time = time.perf_counter()
    loss = run_step(autocast=False)
    first_seconds = time.perf_counter() - start_time
    seconds = measure_best_time(lambda: run_step(False), 4), measure_best_time(lambda: run_step(True), 5)
    peak_gb = torch.cuda.max_memory_allocated() / 1e9
    return [
        f"{first_seconds:.1f}",
        *(f"{1000 * value:.1f}" for value in seconds),
        f"{peak_gb:.1f}",
        f"{loss:.4f}",
    ]


def time_coding(xyz: np.ndarray, name: str, backend: str, device: str) -> list[str]:
    """From points in memory to a stream and back, with the model loaded and after one warm-up run."""
    model = pcc.load_model(name, device=device, sparse=backend)
    data = pcc.encode(xyz, model=model)
    d1_psnr = pcc.compare(xyz, pcc.decode(data, model=model).xyz, metrics=["d1"])["d1_psnr"]
    return [
        f"{measure_best_time(lambda: pcc.encode(xyz, model=model), 2):.3f}",
        f"{measure_best_time(lambda: pcc.decode(data, model=model), 2):.3f}",
        f"{8 * len(data) / len(xyz):.4f}",
        f"{d1_psnr:.2f}",
    ]


def measure_row(
    columns: tuple[str, ...], timeout: float, function: Callable, *arguments: Any
) -> dict[str, str]:
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        try:
            cells = pool.apply_async(function, arguments).get(timeout)
        except Exception as error:
            print(f"{function.__name__}{arguments[1:]}: {error.__cause__ or repr(error)}", file=sys.stderr)
            return dict.fromkeys(columns, "") | {columns[0]: f"failed: {type(error).__name__}"}
    return dict(zip(columns, cells, strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cloud", nargs="?", help=f"a voxelized cloud (default: $PCC_SHARED/{LONGDRESS})")
    parser.add_argument("--models", nargs="*", default=["pcgc-r4", "adlpcc-r1", "geo_cnn-r2"])
    parser.add_argument("--backends", nargs="*", default=["reference", "fused", "triton", "ocnn"])
    parser.add_argument("--voxels", type=int, default=200_000, help="in the training batch")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each row")
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    if not options.cloud and not os.environ.get("PCC_SHARED"):
        parser.error("name a cloud, or set PCC_SHARED")
    path = Path(options.cloud or Path(os.environ["PCC_SHARED"], LONGDRESS))
    xyz = pcc.read(path).xyz
    multiprocessing.set_forkserver_preload(["pcc.codecs.pcgc"])
    device_name = torch.cuda.get_device_name(options.device) if "cuda" in options.device else options.device
    print(f"{device_name}, torch {torch.__version__}, {path.name}; auto is {CUDA_DEFAULT}\n", flush=True)

    backends = [name for name in options.backends if name != "ocnn" or find_spec("ocnn")]
    if backends != options.backends:
        print("ocnn is not installed, so it is not timed.\n")
    step_rows = [
        {"sparse=": backend}
        | measure_row(
            STEP_COLUMNS, options.timeout, time_training_step, xyz, backend, options.voxels, options.device
        )
        for backend in backends
    ]
    if step_rows:
        print(f"PCGC, forward and backward, {min(options.voxels, len(xyz))} voxels:\n")
        print_table(step_rows)
    own_backends = [name for name in backends if name in ("fused", "triton")] or ["auto"]
    coding_rows = [
        {"Model": name, "sparse=": backend}
        | measure_row(CODING_COLUMNS, options.timeout, time_coding, xyz, name, backend, options.device)
        for name in options.models
        for backend in (own_backends if "pcgc" in name else ["auto"])
    ]
    if coding_rows:
        print_table(coding_rows)
    return int(any("" in row.values() for row in step_rows + coding_rows))


if __name__ == "__main__":
    sys.exit(main())
