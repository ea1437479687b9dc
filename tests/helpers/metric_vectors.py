import json
from functools import cache

import numpy as np

import pcc
from pcc.metrics import Comparison
from tests.helpers.paths import DATA_DIRECTORY

VECTOR_DIRECTORY = DATA_DIRECTORY / "metric-vectors"
PAIRS = json.loads((VECTOR_DIRECTORY / "expected.json").read_text())["pairs"]


@cache
def load_comparison(name):
    return Comparison(
        *(pcc.read(VECTOR_DIRECTORY / PAIRS[name][role]) for role in ("reference", "distorted"))
    )


def create_random_color_cloud(xyz, seed=0):
    colors = np.random.default_rng(seed).integers(0, 256, (len(xyz), 3), np.uint8)
    return pcc.PointCloud(xyz, {"rgb": colors})
