"""`holes` scores how well the distortion maps locate holes. `speed` times the renderer."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import list_data_files, measure_best_time, print_table

import pcc
from pcc.cli.main import main
from pcc.evaluation.camera import fit_camera
from pcc.geometry.search import find_nearest_points
from pcc.visualization.distortion import DistortionMaps

HOLE_COUNT, HOLE_RADIUS = 40, 10  # voxels


def score_hole_detection() -> None:
    rows = []
    for path in list_data_files("dense/test").values():
        reference = pcc.read(path)
        decoded = pcc.decode(pcc.encode(reference, bpp=0.1, color_qp=34))
        centers = reference.xyz[np.random.default_rng(0).choice(len(reference), HOLE_COUNT)]
        hole_mask, camera = (
            find_nearest_points(reference.xyz, centers)[0] < HOLE_RADIUS,
            fit_camera(reference),
        )
        cases = {"holes": reference.select(~hole_mask)}
        cases["coded, holes"] = decoded.select(find_nearest_points(decoded.xyz, centers)[0] >= HOLE_RADIUS)
        for case, cloud in (cases | ({} if rows else {"coded, no holes": decoded})).items():
            distortion, name = DistortionMaps(reference, cloud, camera), f"{path.stem.split('_')[0]}, {case}"
            scores = [
                distortion.score_points(hole_mask),
                distortion.score_pixels(distortion.project_mask(hole_mask)),
            ]
            auc_format = "{auc:.3f} ({auc_low:.2f}–{auc_high:.2f})"  # noqa: RUF001
            rows.append(
                {"cloud": name} | {row["map"]: auc_format.format(**row) for s in scores for row in s.rows}
            )
    print_table(rows)


def measure_render_speed() -> None:
    (loot,) = map(str, list_data_files("dense/test", "loot*").values())
    with tempfile.TemporaryDirectory() as directory:
        for name in ("still.png", "turn.mp4"):
            render = partial(main, ["render", loot, loot, str(Path(directory, name))])
            print(f"{name}: {measure_best_time(render, 1):.1f} s")


if __name__ == "__main__":
    {"holes": score_hole_detection, "speed": measure_render_speed}[sys.argv[1]]()
