"""The octree model on KITTI and nuScenes beside G-PCC, or its ablations on the validation sweeps.

python benchmarks/lidar.py
python benchmarks/lidar.py ABLATION_SWEEP_DIRECTORY
"""

import sys
import time
from pathlib import Path

import numpy as np
from common import list_data_files, print_table, read_baseline

import pcc
from pcc.codecs.checkpoint import CodecCheckpoint

MODEL = "sibling_octree-small"
PEAK = 59.70  # meters, as in the paper


def encode_verified(
    cloud: pcc.PointCloud, model: CodecCheckpoint | None, step: float, effort: str | None = None
) -> tuple[bytes, float, float]:
    """Return a stream whose decoding was verified, with the encoding and decoding seconds."""
    start_time = time.perf_counter()
    data = pcc.encode(cloud, model=model, effort=effort, step=step, geometry_only=True)
    decode_start_time = time.perf_counter()
    decoded = pcc.decode(data, model=model).xyz
    end_time = time.perf_counter()
    expected = np.rint(cloud.xyz.astype(np.float64) / step) * step
    if not np.array_equal(np.unique(decoded, axis=0), np.unique(expected, axis=0)):
        sys.exit("A stream did not decode exactly.")
    return data, decode_start_time - start_time, end_time - decode_start_time


def compare_with_gpcc(files: dict[str, Path], step: float) -> None:
    model, rows = pcc.load_model(MODEL), []
    encode_verified(pcc.PointCloud(np.eye(3)), model, step)  # loads the kernels
    for name, path in files.items():
        cloud, (anchor,) = pcc.read(path), read_baseline("exact", file=name, step=str(step))
        data, encode_seconds, decode_seconds = encode_verified(cloud, model, step)
        plain, refined = (
            pcc.compare(
                cloud, pcc.decode(data, model=model, options={"refine": refine}), peak=PEAK, metrics=["d1"]
            )
            for refine in (False, True)
        )
        rows.append(
            {
                "Sweep": path.name.split(".")[0],
                "G-PCC bytes": anchor["gpcc_bytes"],
                "Model bytes": len(data),
                "Against G-PCC": f"{len(data) / int(anchor['gpcc_bytes']) - 1:+.1%}",
                "bpp": f"{8 * len(data) / len(cloud):.3f}",
                "D1": f"{plain['d1_psnr']:.2f}",
                "D1 refined": f"{refined['d1_psnr']:.2f}",
                "Encode, decode s": f"{encode_seconds:.1f}, {decode_seconds:.1f}",
            }
        )
    print_table(rows)


def compare_ablations(directory: Path) -> None:
    clouds, totals = [pcc.read(path) for path in list_data_files("lidar/val", "*_01.laz").values()], {}
    for path in sorted(directory.glob("*/model.safetensors")):
        model = pcc.load_model(path)
        totals[path.parent.name] = sum(len(encode_verified(cloud, model, 0.064)[0]) for cloud in clouds)
    print_table(
        [
            {
                "Variant": name,
                "bpp": f"{8 * total / sum(map(len, clouds)):.3f}",
                "Against full": f"{total / totals['full'] - 1:+.1%}",
            }
            for name, total in totals.items()
        ]
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        compare_ablations(Path(sys.argv[1]))
    else:
        compare_with_gpcc(list_data_files("lidar/test"), 0.064)
        compare_with_gpcc(list_data_files("lidar/other-sensors", "nuscenes*"), 0.016)
