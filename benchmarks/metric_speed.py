"""Time `pcc metrics` against pc_error and the PCQM program, as processes with the same files and threads.

PCC_PC_ERROR and PCC_PCQM name the programs. The decoded cloud has lossy geometry and color.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import get_shared_directory, print_table

import pcc
from pcc.metrics import Surface

PCC_COMMAND = [sys.executable, "-m", "pcc", "metrics", "--json", "--peak=1023"]


def write_files(path: Path, directory: Path) -> None:
    cloud = pcc.read(path)
    pcc.write(directory / "plain.ply", cloud)
    pcc.write(directory / "decoded.ply", pcc.decode(pcc.encode(cloud, bpp=0.2, color_qp=34)))
    surface = Surface(cloud)
    normals = dict(zip(("nx", "ny", "nz"), surface.normals.astype("f4").T, strict=True))
    pcc.write(directory / "normals.ply", pcc.PointCloud(surface.xyz.astype("f4"), normals))
    pcc.write(directory / "bare.ply", pcc.read(directory / "decoded.ply").xyz)
    time_command(
        [*PCC_COMMAND, "plain.ply", "decoded.ply", "--metrics=d2,pcqm"], directory, 2, 1
    )  # fills Numba's cache


def time_command(command: list[str], directory: Path, threads: int, repeats: int) -> tuple[float, str]:
    """Return the minimum wall time in seconds, and the command's output."""
    environment = dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"), str(threads))
    seconds = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        output = subprocess.check_output(command, cwd=directory, env=os.environ | environment, text=True)
        seconds.append(time.perf_counter() - start_time)
    return min(seconds), output


def format_row(
    name: str, threads: int, peer_seconds: float, pcc_seconds: float, values: str
) -> dict[str, object]:
    times = {
        "Peer, s": f"{peer_seconds:.2f}",
        "pcc, s": f"{pcc_seconds:.2f}",
        "Ratio": f"{peer_seconds / pcc_seconds:.1f}",
    }
    return {"Metric": name, "Threads": threads, **times, "Peer's value, pcc's": values}


def compare_with_pc_error(directory: Path, threads: int) -> list[dict[str, object]]:
    options = f"--fileA=normals.ply --fileB=bare.ply --resolution=1023 --nbThreads={threads}"
    peer_seconds, output = time_command([os.environ["PCC_PC_ERROR"], *options.split()], directory, threads, 3)
    expected = re.search(r"mseF,PSNR \(p2plane\): *(\S+)", output)[1]
    rows = []
    for name, reference in (("D1 and D2", "normals.ply"), ("The same, estimating normals", "plain.ply")):
        pcc_seconds, output = time_command(
            [*PCC_COMMAND, reference, "bare.ply", "--metrics=d1,d2"], directory, threads, 3
        )
        rows.append(
            format_row(
                name,
                threads,
                peer_seconds,
                pcc_seconds,
                f"{float(expected):.4f}, {json.loads(output)['d2_psnr']:.4f}",
            )
        )
    return rows


def compare_with_pcqm(directory: Path, threads: int) -> list[dict[str, object]]:
    program = Path(os.environ["PCC_PCQM"])
    for table in program.parent.glob("*.txt"):  # it reads them from its working directory
        shutil.copy(table, directory)
    peer_seconds, output = time_command(
        [str(program), "plain.ply", "decoded.ply", "-fq"], directory, threads, 1
    )
    expected = re.search(r"PCQM value is : *(\S+)", output)[1]
    pcc_seconds, output = time_command(
        [*PCC_COMMAND, "plain.ply", "decoded.ply", "--metrics=pcqm"], directory, threads, 1
    )
    return [
        format_row(
            "PCQM", threads, peer_seconds, pcc_seconds, f"{expected}, {json.loads(output)['pcqm']:.6g}"
        )
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cloud", default="dense/test/longdress_vox10_1300.ply", help="below PCC_SHARED/data"
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    peers = {"PCC_PC_ERROR": compare_with_pc_error, "PCC_PCQM": compare_with_pcqm}
    if not (comparisons := [compare for setting, compare in peers.items() if os.environ.get(setting)]):
        sys.exit(f"Set {' or '.join(peers)} to the program to compare with.")
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_files(get_shared_directory() / "data" / arguments.cloud, Path(temporary_directory))
        print_table(
            [
                line
                for compare in comparisons
                for n in arguments.threads
                for line in compare(Path(temporary_directory), n)
            ]
        )
