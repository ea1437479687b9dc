"""Synthetic bench results, for report tests that need no codec."""

import json

import yaml

from pcc.evaluation.results import EMPTY_ROW
from pcc.utils.tables import write_csv, write_json


def create_row(codec, rate, bpp, psnr, *, cloud="a", **columns):
    identity = {"dataset": "set", "cloud": cloud, "codec": codec, "rate": rate, "status": "measured"}
    conditions = {"convention": "mpeg_voxel", "peak": 1023.0, "grid_step": 1.0, "cloud_sha256": cloud}
    values = {"bpp": bpp, "geometry_bpp": bpp, "d1_psnr": psnr, "d2_psnr": psnr + 3}
    return EMPTY_ROW | identity | conditions | values | {"settings": {}, "program": "external"} | columns


def create_curve(codec, rate_factor=1.0, **columns):
    points = [(0.1, 62.0), (0.2, 68.0), (0.4, 72.0)]
    return [
        create_row(codec, f"r{index}", rate_factor * bpp, psnr, **columns)
        for index, (bpp, psnr) in enumerate(points)
    ]


def write_run(directory, rows, training_configs=None, anchors=("anchor",)):
    """Write `rows` as a bench run, with a model for each fingerprint in `training_configs`."""
    directory.mkdir()
    write_csv(directory / "results.csv", [row | {"settings": json.dumps(row["settings"])} for row in rows])
    write_json(directory / "platform.json", {})
    (directory / "suite.yaml").write_text(yaml.safe_dump({"anchors": list(anchors)}))
    for fingerprint, config in (training_configs or {}).items():
        (model_directory := directory / "models" / fingerprint).mkdir(parents=True)
        record = {"notes": {}, "settings": {}, "layers": {}, "stored_as": "float32", "megabytes": 1}
        write_json(model_directory / "record.json", record)
        (model_directory / "config.yaml").write_text(yaml.safe_dump(config))
    return directory
