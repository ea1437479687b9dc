import numpy as np
import pytest
import torch

import pcc
from pcc.codecs.checkpoint import CodecCheckpoint
from pcc.codecs.sibling_octree import SiblingOctree
from pcc.evaluation.profiler import profile_model
from pcc.geometry.grid import voxelise
from pcc.testing import same_points, sphere


@pytest.mark.slow
def test_paper_size_matches_published_complexity():
    settings = {"size": "paper", "refiner": False}
    model = CodecCheckpoint("sibling_octree", settings, SiblingOctree(**settings).export())
    report = profile_model(model, pcc.PointCloud(np.array([[0, 0, 0], [3, 3, 3]])))  # a root and two nodes
    assert report["parameters"] == 1_771_846
    assert report["decode"]["macs"] / 3 == pytest.approx(37.3e6, rel=0.003)
    assert sum(parameter.numel() for parameter in SiblingOctree("paper").refiner.parameters()) == 1_222_296


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"siblings": False},
        {"neighbours": False},
        {"ancestors": False},
        {"surface": False},
        dict.fromkeys(("siblings", "neighbours", "ancestors", "surface"), False),
        {"level_models": 3},
        {"size": "paper", "training_nodes": 64},
    ],
    ids=str,
)
def test_variant_uses_same_contexts_in_training_and_coding(settings):
    torch.manual_seed(0)
    codec, voxels = SiblingOctree(**settings), voxelise(sphere(4), 1)
    optimizer = torch.optim.Adam(codec.parameters(), 1e-3)
    for _ in range(1 if codec.is_paper_size else 25):
        estimate = codec([voxels])
        optimizer.zero_grad()
        (estimate.bpp + estimate.distortion).backward()
        optimizer.step()
    assert all(parameter.grad is not None for parameter in codec.parameters())
    model = CodecCheckpoint("sibling_octree", settings, codec.export())
    data = pcc.encode(voxels.xyz, model=model, reorder=True)
    assert same_points(pcc.decode(data, model=model).xyz, voxels.xyz)
    with torch.no_grad():
        trained_bits = np.mean([codec([voxels]).bpp for _ in range(1 if codec.is_paper_size else 20)]) * len(
            voxels
        )
    assert model.codec.estimate_bits(voxels) == pytest.approx(trained_bits, rel=0.03)
