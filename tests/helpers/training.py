"""Overrides for short training runs, and helpers for the tests of torch codecs."""

import csv

from pcc.testing import TINY_RUN

QUICK_RUN = (*TINY_RUN, "data.shapes=2", "data.crop_size=24", "trainer.max_steps=2")
_SMALL_CROPS = ("data.shapes=2", "data.crop_size=32")
_SMALL_SWEEPS = ("data.sweeps=2", "data.azimuths=100", "codec.training_nodes=128")
CODEC_OVERRIDES = {
    "adlpcc": (*_SMALL_CROPS, "codec.alphas=[0.6,0.8]", "codec.channels=8"),
    "causal_octree": (*_SMALL_CROPS, "module.nodes=256", "module.pool_steps=2"),
    "geo_cnn": (*_SMALL_CROPS, "codec.channels=8"),
    "geo_cnn_v2": (*_SMALL_CROPS, "codec.channels=16"),
    "pcgc": _SMALL_CROPS,
    "range_image": (
        "data.simulated_sweeps=2",
        "data.max_firings=60",
        "module.points=256",
        "module.pool_steps=2",
    ),
    "sibling_octree": (*_SMALL_SWEEPS, "codec.level_models=2"),
}
CROP_SETTINGS = {
    "crops": 6,
    "crop_size": 16,
    "min_points": 10,
    "batch_size": 3,
    "augment": True,
    "workers": 0,
    "seed": 0,
}


def read_csv(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def create_empty_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return [root / name for name in names]
