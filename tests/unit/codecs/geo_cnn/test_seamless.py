import numpy as np
import pytest
import torch

from pcc.codecs.base import Runtime
from pcc.codecs.components.dense.blocks import create_occupancy_grids
from pcc.codecs.geo_cnn import GeoCnn
from pcc.geometry.grid import voxelise
from pcc.testing import sphere


@pytest.mark.slow
@torch.no_grad()
def test_seamless_codec_matches_one_dense_grid():
    torch.manual_seed(0)
    dense, tiled = GeoCnn(channels=4), GeoCnn(channels=4)
    for parameter in dense.parameters():
        if parameter.ndim == 1:
            parameter.normal_(0, 0.5)  # so that empty space has latents of its own
    tiled.prepare(dense.export(), Runtime())
    voxels = voxelise(sphere(22) + np.array([51, 45, 50]), 1, alignment=128)
    decoded = tiled.decode(tiled.encode(voxels, block_size=32), voxels.grid)
    autoencoder = dense.models[0]
    logits = autoencoder.synthesis(
        autoencoder.analysis(create_occupancy_grids([voxels.xyz], 160, "cpu")).round()
    )[0, 0]
    occupied = {*map(tuple, voxels.xyz // 32)}
    expected = {
        point
        for point in map(tuple, (logits >= 0).nonzero().tolist())
        if tuple(np.array(point) // 32) in occupied
    }
    assert len(expected) > 1000
    assert len(expected ^ {*map(tuple, decoded.tolist())}) <= len(expected) // 1000
