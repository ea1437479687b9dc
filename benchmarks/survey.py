"""Compares pcc with LAZ on survey tiles. `sizes` checks every field through LASzip, and `speed` times lazrs.

Usage: PCC_SHARED=DIRECTORY python benchmarks/survey.py {sizes,speed} [--threads N] [--files PATTERN ...]
"""

import argparse
import io
import os
import tempfile
from functools import partial
from pathlib import Path

import laspy
from common import get_shared_directory, measure_best_time, print_table

import pcc

DEFAULT_PATTERNS = ("survey/val/*.laz", "survey/test/*.laz", "scenes/test/autzen_trim.laz")
EFFORTS = ("fast", "best")


def read_records(path: Path) -> bytes:
    """Return the point records of a LAS or LAZ file. LASzip decompresses them."""
    return laspy.read(path, laz_backend=laspy.LazBackend.Laszip).points.array.tobytes()


def measure_sizes(paths: list[Path], threads: int) -> None:
    rows, totals = [], dict.fromkeys(("LAZ", *EFFORTS), 0)
    for path in paths:
        cloud, expected, laz_size = pcc.read(path), read_records(path), path.stat().st_size
        row = {"file": path.name, "points": len(cloud), "LAZ bpp": f"{8 * laz_size / len(cloud):.2f}"}
        totals["LAZ"] += laz_size
        for effort in EFFORTS:
            data = pcc.encode(cloud, effort=effort, threads=threads)
            with tempfile.TemporaryDirectory() as directory:
                pcc.write(output_path := Path(directory) / "decoded.laz", pcc.decode(data, threads=threads))
                if read_records(output_path) != expected:
                    raise SystemExit(f"{path.name} decodes to other point records with effort {effort}")
            totals[effort] += len(data)
            row[f"{effort} / LAZ"] = f"{len(data) / laz_size:.3f}"
            row[f"{effort} method"] = "survey" if "survey" in pcc.info(data)["parts"] else "general"
        rows.append(row)
    total = {f"{effort} / LAZ": f"{totals[effort] / totals['LAZ']:.3f}" for effort in EFFORTS}
    print_table([*rows, dict.fromkeys(rows[0], "") | {"file": "total"} | total])


def measure_speed(paths: list[Path], threads: int) -> None:
    os.environ["RAYON_NUM_THREADS"] = str(threads)  # lazrs reads it on its first parallel call
    backend = laspy.LazBackend.LazrsParallel if threads > 1 else laspy.LazBackend.Lazrs

    def decode_laz(data: bytes) -> laspy.LasData:
        return laspy.read(io.BytesIO(data), laz_backend=backend)

    def encode_laz(las: laspy.LasData) -> None:
        las.write(io.BytesIO(), do_compress=True, laz_backend=backend)

    rows = []
    for path in paths:
        cloud, laz = pcc.read(path), path.read_bytes()
        data = pcc.encode(cloud, threads=threads)
        seconds = {
            "lazrs encode": measure_best_time(partial(encode_laz, decode_laz(laz)), 3),
            "pcc encode": measure_best_time(partial(pcc.encode, cloud, threads=threads), 2),
            "lazrs decode": measure_best_time(partial(decode_laz, laz), 3),
            "pcc decode": measure_best_time(partial(pcc.decode, data, threads=threads), 3),
        }
        rows.append(
            {"file": path.name, "threads": threads}
            | {f"{name} (s)": f"{value:.3f}" for name, value in seconds.items()}
            | {"decode / lazrs": f"{seconds['pcc decode'] / seconds['lazrs decode']:.1f}"}
        )
    print_table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=("sizes", "speed"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--files", nargs="+", default=DEFAULT_PATTERNS, help="patterns in the data directory")
    arguments = parser.parse_args()
    directory = get_shared_directory() / "data"
    paths = [path for pattern in arguments.files for path in sorted(directory.glob(pattern))]
    (measure_sizes if arguments.command == "sizes" else measure_speed)(paths, arguments.threads)


if __name__ == "__main__":
    main()
