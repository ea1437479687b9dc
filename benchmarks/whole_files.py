"""Default encoding, with every attribute, beside `xz -9`, LAZ and G-PCC's lossless color.

python benchmarks/whole_files.py [sizes | times] [DATA_DIRECTORY ...]

With PCC_TMC3 set, the 8iVFB frames are also timed beside tmc3, from file to file.
"""

import lzma
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from common import format_seconds, list_data_files, measure_best_time, print_table, read_baseline, time_tmc3

import pcc
from pcc.anchors.gpcc import Gpcc

_DIRECTORIES = (
    "dense/test",
    "lidar/test",
    "lidar/val",
    "scenes/test",
    "survey/train",
    "survey/val",
    "survey/test",
)


def encode_and_verify(cloud: pcc.PointCloud, reorder: bool = False) -> bytes:
    def pack_records(cloud: pcc.PointCloud) -> bytes:
        columns = [np.ascontiguousarray(values) for values in (cloud.xyz, *cloud.attributes.values())]
        table = np.hstack([values.view(np.uint8).reshape(len(cloud), -1) for values in columns])
        records = table.view(f"V{table.shape[1]}").ravel()
        return (np.sort(records) if reorder else records).tobytes()

    if pack_records(pcc.decode(data := pcc.encode(cloud, reorder=reorder))) != pack_records(cloud):
        sys.exit("A stream did not decode exactly.")
    return data


def print_sizes(directories: Sequence[str]) -> None:
    rows, color_rows = [], []
    for directory in directories:
        for name, path in list_data_files(directory).items():
            data, is_laz = encode_and_verify(cloud := pcc.read(path)), path.suffix == ".laz"
            peer = path.stat().st_size if is_laz else len(lzma.compress(path.read_bytes(), preset=9))
            row = {"File": name, "Peer": "LAZ" if is_laz else "xz -9", "Peer bytes": peer}
            row |= {"Default": f"{len(data)} ({len(data) / peer:.3f})", "--reorder": ""}
            if is_laz:
                row["--reorder"] = f"{len(encode_and_verify(cloud, True)) / peer:.3f}"
            rows.append(row)
            for anchor in read_baseline("gpcc_colour", file=name, mode="lossless predicting"):
                sections, gpcc = pcc.info(data)["parts"], int(anchor["colour_bytes"])
                color_bytes = len(data) - sections["geometry"] - sections["order"]
                color_rows.append(
                    {
                        "Cloud": path.stem,
                        "G-PCC": gpcc,
                        "Colour": f"{color_bytes} ({color_bytes / gpcc:.3f})",
                        "Order": sections["order"],
                    }
                )
    print_table(rows)
    if color_rows:
        print_table(color_rows)


def measure_times(path: Path, directory: Path) -> dict[str, str]:
    stream, decoded = directory / "cloud.pcc", directory / "decoded.ply"
    row = {"Cloud": path.stem, "tmc3": format_seconds(time_tmc3(Gpcc(colour="lossless"), path, directory, 1))}
    for threads in (2, 1):
        encoding = measure_best_time(
            lambda n=threads: stream.write_bytes(pcc.encode(pcc.read(path), threads=n)), 3
        )
        decoding = measure_best_time(
            lambda n=threads: pcc.write(decoded, pcc.decode(stream.read_bytes(), threads=n)), 2
        )
        row[f"{threads} threads"] = f"{encoding:.2f} + {decoding:.2f}"
    return row


if __name__ == "__main__":
    if "times" not in sys.argv[1:]:
        print_sizes([name for name in _DIRECTORIES if name in sys.argv[1:]] or _DIRECTORIES)
    if "sizes" not in sys.argv[1:] and "PCC_TMC3" in os.environ:
        with tempfile.TemporaryDirectory() as temporary_directory:
            print_table(
                [
                    measure_times(path, Path(temporary_directory))
                    for path in list_data_files("dense/test").values()
                ]
            )
