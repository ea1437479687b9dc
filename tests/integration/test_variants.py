"""The variant of docs/extending.md, and the checks that keep a variant's streams decodable."""

import copy
import os

import numpy as np
import pytest
import torch
from torch import nn

import pcc
from pcc.codecs.causal_octree.trainable import TrainableCausalOctree
from pcc.codecs.checkpoint import CodecCheckpoint
from pcc.codecs.pcgc import Pcgc
from pcc.entropy.fixed_point import convert_to_fixed_point
from pcc.evaluation.exactness import has_exact_probabilities
from pcc.evaluation.profiler import profile_model
from pcc.sparse import SparseConv, SparseTensor, set_backend
from pcc.sparse.backends import get_index_table
from pcc.testing import TINY_RUN, CodecContract, same_points, sphere, train
from tests.helpers.paths import TESTS_DIRECTORY
from tests.helpers.sparse import LAYERS, create_random_level

PLUGIN_DIRECTORY = TESTS_DIRECTORY / "plugin"
OVERRIDES = ("init=pcgc-r4", "data.shapes=2", "data.crop_size=32")


@pytest.fixture(scope="module", autouse=True)
def variant():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(PLUGIN_DIRECTORY)
        patch.setenv("PYTHONPATH", str(PLUGIN_DIRECTORY), prepend=os.pathsep)
        patch.setenv("PCC_CONF_PATH", str(PLUGIN_DIRECTORY / "pcgc_variant/conf"))
        patch.setenv("PCC_TRUSTED_PACKAGES", "pcgc_variant")
        import pcgc_variant

        yield pcgc_variant


@pytest.fixture
def logged_warnings(monkeypatch):
    """Training turns off the propagation of pcc's loggers, which `caplog` relies on."""
    messages = []
    monkeypatch.setattr(
        "pcc.codecs.learned.log.warning", lambda text, *values: messages.append(text % values)
    )
    return messages


def export_variant(variant):
    torch.manual_seed(0)
    codec = variant.PcgcAttention()
    codec.load_initial_weights(pcc.load_model("pcgc-r4"))
    return codec.create_checkpoint()


class TestPcgcAttention(CodecContract):
    codec = "pcgc_attention"
    overrides = OVERRIDES

    def test_profiler_counts_attention(self, model):
        # A 16^3 cube has 8 latent voxels. Each scores and sums 27 keys and values of 32 channels.
        report = profile_model(model, pcc.PointCloud(np.indices((16, 16, 16)).reshape(3, -1).T), step=1)
        macs = {layer["name"]: layer["macs"] for layer in report["encode"]["layers"]}
        assert macs["attention"] == 8 * 27 * 2 * 32
        assert macs["attention.project"] == 8 * 32 * 96
        assert report["encode"]["uncounted"] == report["decode"]["uncounted"] == []


@pytest.mark.cuda
@pytest.mark.xdist_group("pcgc_attention")
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
class TestPcgcAttentionOnCuda(TestPcgcAttention):
    device = "cuda"


def test_variant_initially_reconstructs_like_its_base(variant, logged_warnings):
    models = export_variant(variant), pcc.load_model("pcgc-r4")
    assert same_points(
        *(pcc.decode(pcc.encode(sphere(12), model=model), model=model).xyz for model in models)
    )
    _, new_parameters, unused = logged_warnings[0].splitlines()
    assert "attention.project.weight" in new_parameters
    assert "prior.matrices.0" in unused
    assert "encoder" not in logged_warnings[0]


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_load_initial_weights_skips_tensors_of_another_shape(dtype, logged_warnings):
    source, codec = Pcgc(), Pcgc(latent_channels=6)
    model, initial = CodecCheckpoint("pcgc", {}, source.export(dtype)), codec.to_latents.weight.clone()
    codec.load_initial_weights(model)
    assert torch.equal(codec.decoder[0].conv.weight, source.decoder[0].conv.weight)
    assert torch.equal(codec.to_latents.weight, initial)
    assert "to_latents.weight (27, 32, 8) -> (27, 32, 6)" in logged_warnings[0]


def test_load_initial_weights_logs_nothing_for_the_same_network(logged_warnings):
    Pcgc().load_initial_weights(pcc.load_model("pcgc-r4"))
    assert logged_warnings == []


def test_load_initial_weights_rescales_only_loaded_integer_weights():
    model = pcc.load_model("causal_octree-surface-fast")
    codec = TrainableCausalOctree(**model.settings)
    initial = codec.coder[0].weight.clone()
    codec.load_matching_tensors(
        {name: array for name, array in model.tensors.items() if name != "coder.0.weight"}
    )
    assert torch.equal(codec.coder[0].weight, initial)
    assert np.array_equal(codec.export()["coder.1.weight"], model.tensors["coder.1.weight"])


@pytest.mark.parametrize("name", ["geo_cnn-r1", "lut_sr"])
def test_load_initial_weights_rejects_an_unrelated_model(name):
    with pytest.raises(pcc.ModelError, match="only 0 of"):
        Pcgc().load_initial_weights(pcc.load_model(name))


@pytest.mark.parametrize("convolution_type", LAYERS)
@torch.no_grad()
def test_fixed_point_sparse_layer_equals_integer_arithmetic(convolution_type):
    torch.manual_seed(0)
    level, layer = create_random_level(0), LAYERS[convolution_type](5, 3, relu=False)
    nn.init.normal_(layer.bias)
    source, exact = SparseTensor(level, torch.randn(len(level), 5) * 30), copy.deepcopy(layer)
    convert_to_fixed_point(exact)
    features, weight, bias = (
        (values.double() * 2**bits).round().long()
        for values, bits in ((source.features, 12), (layer.weight, 14), (layer.bias, 14))
    )
    table = get_index_table(convolution_type, level.expand_children() if convolution_type == "up" else level)
    expected = (features[table] * (table >= 0)[..., None]).flatten(1) @ weight.flatten(0, 1) + bias * 2**12
    for backend in ("reference", "fused"):
        set_backend(exact, backend)
        assert torch.equal(exact(source).features * 2**26, expected.double())
    torch.testing.assert_close(exact(source).features.float(), layer(source).features, atol=0.05, rtol=0)


def test_fixed_point_bounds_the_sum_over_all_offsets():
    layer = SparseConv(4, 1)
    nn.init.constant_(layer.weight, 100)
    with pytest.raises(pcc.ModelError, match="too large"):
        convert_to_fixed_point(layer)


@pytest.mark.parametrize("layer", [nn.Softplus(), nn.LayerNorm(4), nn.MultiheadAttention(4, 1)], ids=type)
def test_training_rejects_an_inexact_layer_before_the_first_step(layer, variant, monkeypatch, tmp_path):
    class InexactSynthesis(variant.ScaleSynthesis):
        def __init__(self, *channels):
            super().__init__(*channels)
            self.extra = layer

    monkeypatch.setattr(variant, "ScaleSynthesis", InexactSynthesis)
    with pytest.raises(
        pcc.PccError, match=f"hyper_synthesis.extra: {type(layer).__name__} has no fixed-point"
    ):
        train(tmp_path / "run", "codec=pcgc_attention", *TINY_RUN, *OVERRIDES, "trainer.max_steps=1")
    assert not (tmp_path / "run/last.ckpt").exists()


@pytest.mark.parametrize("fault", [None, "undeclared network", "exp after the network"])
def test_has_exact_probabilities_detects_floats(fault, variant, monkeypatch):
    if fault == "undeclared network":
        monkeypatch.setattr(variant.PcgcAttention, "exact_networks", lambda self: [])
    elif fault:
        forward = variant.ScaleSynthesis.forward
        monkeypatch.setattr(variant.ScaleSynthesis, "forward", lambda *inputs: forward(*inputs).exp())
    model = export_variant(variant)
    assert has_exact_probabilities(pcc.encode(sphere(10), model=model), model) == (fault is None)


@pytest.mark.parametrize("name", ["pcgc-r4", "adlpcc-r1", "sibling_octree-small"])
def test_released_models_have_exact_probabilities(name):
    model = pcc.load_model(name)
    assert has_exact_probabilities(pcc.encode(sphere(6), model=model, reorder=True), model)
