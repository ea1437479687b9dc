import numpy as np
import pytest
import torch

from pcc.codecs.adlpcc import Adlpcc
from pcc.codecs.components.dense.background import apply_tanh
from pcc.codecs.geo_cnn import GeoCnn
from pcc.testing import sphere


@pytest.mark.slow
@pytest.mark.parametrize(
    "build",
    [lambda: Adlpcc([0.5], channels=16), lambda: GeoCnn(channels=8), lambda: GeoCnn("v2", 8, seamless=False)],
)
@torch.no_grad()
def test_background_skipping_preserves_outputs(build):
    torch.manual_seed(0)
    model = build().eval().models[0]
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(std=0.3)
    block = torch.zeros(1, 1, 48, 48, 48)
    block[0, 0][tuple(sphere(5).T)] = block[0, 0, -1, -1, -1] = 1
    latents = model.analyze_blocks(block)
    probabilities = model.synthesize_blocks(symbols := (3 * latents).round().numpy())
    model.enable_background_skipping()
    torch.testing.assert_close(model.analyze_blocks(block), latents, atol=1e-4, rtol=1e-4)
    assert np.abs(model.synthesize_blocks(symbols).astype(int) - probabilities).max() <= 1


def test_apply_tanh_matches_torch():
    values = torch.linspace(-30, 30, 4 * 16**3).view(1, 4, 16, 16, 16)
    torch.testing.assert_close(apply_tanh(values.clone()), values.tanh(), atol=1e-6, rtol=0)
