"""PCGC on pcc's sparse kernels and on MinkowskiEngine: the same network, weights, threads and data."""

import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from typing import Any

from common import get_shared_directory, list_data_files, print_table


def time_call(function: Callable[..., Any], *arguments: Any, **settings: Any) -> tuple[Any, float]:
    start_time = time.perf_counter()
    return function(*arguments, **settings), time.perf_counter() - start_time


def measure_coding(backend: str) -> dict[str, str]:
    import pcc
    from pcc.codecs.base import Runtime
    from pcc.codecs.pcgc.importer import import_pcgcv2

    model = import_pcgcv2(*list_data_files("pcgcv2-weights", "r4_*").values())
    model.runtime = Runtime(sparse=backend)
    xyz = pcc.read(*list_data_files("dense/test", "longdress*").values()).xyz
    pcc.decode(pcc.encode(xyz[:5000], model=model), model=model)  # loads the kernels
    data, encode_seconds = time_call(pcc.encode, xyz, model=model)
    decoded, decode_seconds = time_call(pcc.decode, data, model=model)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**30 if sys.platform == "darwin" else 2**20
    )
    return {
        "Encode s": f"{encode_seconds:.2f}",
        "Decode s": f"{decode_seconds:.2f}",
        "Peak GB": f"{peak_gb:.2f}",
        "D1": f"{pcc.compare(xyz, decoded, metrics=['d1'])['d1_psnr']:.3f}",
    }


def measure_training(backend: str) -> dict[str, str]:
    """Return the median time of a complete step, with the default batch and optimizer."""
    import torch
    from hydra import compose, initialize_config_dir
    from hydra.utils import execution_whitelist, instantiate

    from pcc.codecs.base import Runtime
    from pcc.utils.paths import get_resource_directory

    with initialize_config_dir(str(get_resource_directory("conf"))):
        config = compose(
            "train",
            ["data=meshes", f"data.root='{get_shared_directory()}/data/meshes/train'", "data.crops=120"],
        )
    torch.manual_seed(0)
    with execution_whitelist("pcc.*"):
        codec, batches = instantiate(config.codec), instantiate(config.data).batches()
        optimizer = instantiate(config.optimizer)(codec.parameters(), lr=1e-4)
    codec.configure_runtime(Runtime(sparse=backend))

    def run_step(index: int) -> None:
        estimate = codec(batches[index])
        optimizer.zero_grad()
        codec.objective(estimate.bpp, estimate.distortion, 2).backward()
        optimizer.step()

    seconds = [time_call(run_step, index)[1] for index in range(9)]
    return {"Training step s": f"{statistics.median(seconds[2:]):.3f}"}


def main() -> None:
    backends = ["auto", "minkowski"] if find_spec("MinkowskiEngine") else ["auto"]
    rows = []
    for threads in sys.argv[1:] or ("1", "2"):
        os.environ.update(
            dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), threads)
        )
        for backend in backends:
            rows.append({"sparse=": backend, "Threads": threads})
            for task in (measure_coding, measure_training):
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    rows[-1] |= process.submit(task, backend).result()
    print_table(rows)


if __name__ == "__main__":
    main()
