import numpy as np
import pytest
import torch

import pcc
from pcc.codecs.adlpcc import Adlpcc
from pcc.codecs.geo_cnn import GeoCnn
from pcc.evaluation.profiler import profile_model
from pcc.testing import same_points, sphere

V2_SETTINGS = {"transforms": "v2", "channels": 64, "hyperprior": True, "seamless": False}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("codec_class", "settings", "parameters"),
    [
        (Adlpcc, {"alphas": [0.75]}, 686_177),
        (GeoCnn, {}, 558_785),
        (GeoCnn, {"hyperprior": True, "seamless": False}, 724_833),
        (GeoCnn, V2_SETTINGS, 1_605_441),
    ],
)
def test_block_codec_parameter_counts_match_papers(codec_class, settings, parameters):
    model = codec_class(**settings).create_checkpoint()
    assert (
        profile_model(model, pcc.PointCloud(sphere(3)), options={"block_size": 32})["parameters"]
        == parameters
    )


def test_decode_keeps_every_occupied_block():
    torch.manual_seed(0)
    settings = {"alphas": [0.5, 0.9], "channels": 4}
    codec = Adlpcc(**settings)
    for autoencoder in codec.models:
        torch.nn.init.constant_(autoencoder.synthesis[-1].bias, -50)
    xyz = np.array([[1, 1, 1], [70, 3, 3], [300, 300, 300]])
    model = codec.create_checkpoint()
    assert same_points(pcc.decode(pcc.encode(xyz, model=model), model=model).xyz // 64, xyz // 64)


@pytest.mark.slow
@pytest.mark.parametrize("best_index", [0, 1])
def test_encode_selects_model_with_lowest_cost(best_index):
    torch.manual_seed(0)
    settings = {"alphas": [0.5, 0.9], "channels": 4}
    codec = Adlpcc(**settings)
    for index, autoencoder in enumerate(codec.models):
        torch.nn.init.constant_(autoencoder.synthesis[-1].bias, 50 if index == best_index else 0)
    # The best model fills the block, which is right for a solid one. The other has far cheaper latents.
    torch.nn.init.zeros_(codec.models[1 - best_index].analysis[-1].weight)
    torch.nn.init.zeros_(codec.models[1 - best_index].entropy.synthesis[-1].bias)
    torch.nn.init.normal_(codec.models[1 - best_index].synthesis[2].bias)
    model, solid = codec.create_checkpoint(), np.indices((32, 32, 32)).reshape(3, -1).T

    def round_trip(**options):
        return pcc.decode(pcc.encode(solid, model=model, options={"block_size": 32, **options}), model=model)

    assert same_points(round_trip().xyz, solid)
    assert len(round_trip(rate_weight=1e9)) < 0.9 * len(solid)


def test_encode_rejects_too_many_blocks():
    scattered = np.indices((26, 26, 26)).reshape(3, -1).T * 64
    with pytest.raises(pcc.PccError, match="limit is 16384"):
        pcc.encode(scattered, model=GeoCnn(channels=4).create_checkpoint(), step=1)
