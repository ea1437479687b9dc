"""`--bpp` on the 8iVFB frames: the rate met, D1, D2, holes, time, and BD-rates."""

import time

import numpy as np
from common import list_data_files, print_table, read_baseline

import pcc
from pcc.codecs.causal_octree.shipped import EFFORTS
from pcc.evaluation.bd_metrics import compute_bd_metrics
from pcc.metrics import Comparison, Surface

TARGET_BPPS = (0.01, 0.02, 0.03, 0.045, 0.07, 0.1, 0.15, 0.2, 0.3, 0.4)


def measure_rate_point(
    cloud: pcc.PointCloud, surface: Surface, effort: str, target: float
) -> dict[str, float]:
    start_time = time.perf_counter()
    data = pcc.encode(cloud, effort=effort, bpp=target, geometry_only=True)
    encode_end_time = time.perf_counter()
    decoded = pcc.decode(data)
    seconds = {"encode_s": encode_end_time - start_time, "decode_s": time.perf_counter() - encode_end_time}
    comparison = Comparison(surface, decoded)
    distances = np.sqrt(comparison.d1[0])  # from each original point to the nearest decoded one
    holes = {"max_distance": distances.max(), "fraction_over_2": (distances > 2).mean()}
    return {"bpp": 8 * len(data) / len(cloud), **comparison.scores(1023), **seconds, **holes}


def main() -> None:
    rate_points, bd_rates = [], []
    for name, path in list_data_files("dense/test").items():
        cloud, label = pcc.read(path), path.name.split("_")[0]
        surface, pcgc = Surface(cloud), read_baseline("pcgcv2_published", file=name)
        trisoup = [row for row in read_baseline("gpcc_lossy", file=name) if "trisoup" in row.values()]
        for effort in EFFORTS:
            rows = [measure_rate_point(cloud, surface, effort, target) for target in TARGET_BPPS]
            rate_points += [
                {"Cloud": label, "Effort": effort, "Target": target}
                | {
                    key: f"{row[key]:.4g}"
                    for key in (
                        "bpp",
                        "d1_psnr",
                        "d2_psnr",
                        "max_distance",
                        "fraction_over_2",
                        "encode_s",
                        "decode_s",
                    )
                }
                for target, row in zip(TARGET_BPPS, rows, strict=True)
            ]
            bd_rates.append({"Cloud": label, "Effort": effort})
            for title, anchor, metric in (
                ("D1 against PCGCv2", pcgc, "d1_psnr"),
                ("D2 against PCGCv2", pcgc, "d2_psnr"),
                ("D1 against trisoup", trisoup, "d1_psnr"),
            ):
                curves = (
                    [(float(row["bpp"]), float(row[metric])) for row in curve] for curve in (rows[1:], anchor)
                )
                bd_rates[-1][title] = compute_bd_metrics(*curves).format_rate()
    print_table(rate_points)
    print_table(bd_rates)


if __name__ == "__main__":
    main()
