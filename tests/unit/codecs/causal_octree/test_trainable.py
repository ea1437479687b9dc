import numpy as np
import pytest

from pcc.codecs.causal_octree.examples import sample_occupancy_examples
from pcc.codecs.causal_octree.trainable import TrainableCausalOctree
from pcc.geometry.grid import voxelise
from tests.helpers.causal_octree import (
    create_sweep,
    override_adaptation,
)


@pytest.mark.parametrize("name", ["causal_octree-lidar-best", "causal_octree-scan-fast"])
def test_training_rate_matches_coded_rate(name):
    voxels, model = voxelise(create_sweep(), 0.064), override_adaptation(name, rates=[1e-7], lanes=1)
    trainable = TrainableCausalOctree(**model.settings)
    trainable.load_tensors(model.tensors)
    examples = sample_occupancy_examples(voxels, model.settings["contexts"], 10**9, np.random.default_rng(0))
    bits = trainable.score_examples({"coder": examples}).bpp.item() * len(examples.targets)
    assert 8 * len(model.codec.encode(voxels)["geometry"]) == pytest.approx(bits, rel=0.01)
