import pytest

import pcc
from tests.helpers.paths import DATA_DIRECTORY

RELEASED_FINGERPRINTS = {
    "adlpcc-r0": "ba2b747343a1",
    "adlpcc-r1": "4ca6433e1b47",
    "adlpcc-r2": "dcf92b7f828a",
    "adlpcc-r3": "2c4aafeb5e0c",
    "causal_octree-lidar-best": "14624a64820c",
    "causal_octree-lidar-fast": "33e32d2e33ff",
    "causal_octree-scan-best": "9336b81b8cdb",
    "causal_octree-scan-fast": "dd9e9baa5e21",
    "causal_octree-surface-best": "30a18f18865f",
    "causal_octree-surface-fast": "c71ca9f6651b",
    "geo_cnn-r1": "fb937441ea4d",
    "geo_cnn-r2": "c4fedaf5250a",
    "geo_cnn-r3": "4002a9d71894",
    "geo_cnn-r4": "2bc492618c21",
    "pcgc-r1": "9bd4695367d4",
    "pcgc-r2": "a807bad4f252",
    "pcgc-r4": "cb89efa2469d",
    "pcgc-r6": "dd0b37c9814a",
    "sibling_octree-small": "8a2b3344ebe7",
}


@pytest.mark.parametrize("name", RELEASED_FINGERPRINTS)
def test_load_model_preserves_released_fingerprint(name):
    assert pcc.load_model(name).fingerprint.hex() == RELEASED_FINGERPRINTS[name]


def test_load_model_migrates_class_names_in_notes():
    assert (
        pcc.load_model(DATA_DIRECTORY / "run_v0_1/model.safetensors").notes["training"]["data"]["kind"]
        == "SyntheticShapeDataModule"
    )
