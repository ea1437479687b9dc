"""Levels, layers and comparisons for the tests of sparse convolution."""

import numpy as np
import torch

from pcc.geometry.morton import morton_unique
from pcc.sparse import Level, SparseConv, SparseDown, SparseTensor, SparseUp, set_backend

CHANNELS = [(1, 16), (16, 1), (4, 8), (5, 7), (24, 40)]
LAYERS = {
    "window": SparseConv,
    "point": lambda a, b, relu: SparseConv(a, b, kernel=1, relu=relu),
    "down": SparseDown,
    "up": SparseUp,
}


def create_random_level(seed, counts=(300, 0, 1, 150), side=10):
    rng = np.random.default_rng(seed)
    return Level.of([morton_unique(rng.integers(side, size=(count, 3))) for count in counts])


def compute_output_and_gradients(layer, backend, level, features):
    set_backend(layer, backend)
    output = layer(SparseTensor(level, features)).features
    upstream = torch.linspace(-1, 1, output.numel(), device=output.device).view_as(output)
    return output, *torch.autograd.grad(output, [features, layer.weight, layer.bias], upstream)


def assert_matches_reference(backend, convolution_type, inputs, outputs, relu, level, tolerance=2e-4):
    torch.manual_seed(0)
    layer = LAYERS[convolution_type](inputs, outputs, relu=relu).to(level.xyz.device)
    torch.nn.init.normal_(layer.bias)
    features = torch.randn(len(level), inputs, requires_grad=True, device=level.xyz.device)
    actual, expected = (
        compute_output_and_gradients(layer, name, level, features) for name in (backend, "reference")
    )
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


def run_training_step(codec, batch, autocast=False):
    torch.manual_seed(0)
    codec.zero_grad()
    with torch.autocast(codec.device.type, torch.bfloat16, enabled=autocast):
        estimate = codec(batch)
    (loss := estimate.bpp + estimate.distortion).backward()
    return loss.detach()


def flatten_gradients(codec):
    return torch.cat([parameter.grad.flatten() for parameter in codec.parameters()])
