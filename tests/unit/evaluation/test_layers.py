from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from pcc.evaluation.layers import LayerRecorder


class FunctionLayer(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, values):
        return self.function(values)


def record_layer(layer, *inputs, context=nullcontext, **keywords):
    network = nn.ModuleDict({"layer": layer}).eval().requires_grad_(False)
    recorder = LayerRecorder(network, None)
    with recorder.record_layers(), context():
        layer(*inputs, **keywords)
    return recorder


@pytest.mark.parametrize("context", [nullcontext, torch.inference_mode])
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x @ x.mT, 2 * 5 * 5 * 8),
        (lambda x: torch.einsum("bic,bjc->bij", x, x), 2 * 5 * 5 * 8),
        (lambda x: (x[:, None] * x[:, :, None]).sum(dim=-1), 2 * 5 * 5 * 8),
        (lambda x: F.linear(x, torch.ones(3, 8), torch.ones(3)), 2 * 5 * 8 * 3),
        (lambda x: F.conv1d(x, torch.ones(4, 5, 3)), 2 * 4 * 6 * 5 * 3),
        (lambda x: F.conv_transpose1d(x, torch.ones(5, 4, 3), stride=2), 2 * 5 * 8 * 4 * 3),
        (lambda x: F.scaled_dot_product_attention(x, x, x), 2 * 2 * 5 * 5 * 8),
        (lambda x: F.scaled_dot_product_attention(x[None, :, :3], x[None], x[None]), 2 * 2 * 3 * 5 * 8),
    ],
)
def test_recorder_counts_functional_products(function, expected, context):
    recorder = record_layer(FunctionLayer(function), torch.ones(2, 5, 8), context=context)
    assert [(layer.name, layer.macs) for layer in recorder.list_layers()] == [("layer", expected)]
    assert recorder.list_uncounted() == []


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("need_weights", [False, True])
def test_recorder_counts_multihead_attention(batch_first, need_weights):
    layer, x = nn.MultiheadAttention(8, 2, batch_first=batch_first), torch.ones(5, 5, 8)
    (stats,) = record_layer(layer, x, x, x, need_weights=need_weights).list_layers()
    assert (stats.macs, stats.parameters) == (5 * (4 * 5 * 8 * 8 + 2 * 5 * 5 * 8), 4 * (8 * 8 + 8))


def test_recorder_counts_nested_layers_once():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    layers = record_layer(layer, torch.ones(1, 5, 8)).list_layers()
    assert sum(stats.macs for stats in layers) == 4 * 5 * 8 * 8 + 2 * 5 * 5 * 8 + 2 * 5 * 8 * 16
    assert sum(stats.parameters for stats in layers) == sum(value.numel() for value in layer.parameters())


def test_recorder_names_operations_without_a_formula():
    recorder = record_layer(FunctionLayer(torch.fft.fft), torch.ones(8))
    assert recorder.list_uncounted() == ["layer: aten._fft_r2c"]


def test_recorder_names_a_layer_outside_torch_until_it_defines_macs():
    layer = FunctionLayer(lambda x: x.numpy() @ layer.weight.numpy())
    layer.weight = nn.Parameter(torch.ones(8, 3))
    assert "FunctionLayer has a weight matrix" in record_layer(layer, torch.ones(5, 8)).list_uncounted()[0]
    layer.macs = lambda x: 3 * x.numel()
    recorder = record_layer(layer, torch.ones(5, 8))
    assert (recorder.list_layers()[0].macs, recorder.list_uncounted()) == (120, [])


def test_recorder_keeps_counting_after_a_layer_raises():
    recorder = LayerRecorder(network := nn.Sequential(nn.Linear(8, 3), nn.GELU()), None)
    with recorder.record_layers():
        with pytest.raises(RuntimeError):
            network(torch.ones(7))
        torch.ones(2, 3) @ torch.ones(3, 4)
    assert {layer.name: layer.macs for layer in recorder.list_layers()} == {"0": 0, "(codec)": 24}
