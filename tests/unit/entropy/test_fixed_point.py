import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import pcc
from pcc.entropy.coders import TOTAL_FREQUENCY
from pcc.entropy.fixed_point import compute_softmax_frequencies, convert_to_fixed_point


@torch.no_grad()
def test_fixed_point_approximates_float_and_equals_integer_arithmetic():
    torch.manual_seed(0)
    floating, x = nn.Linear(500, 7), torch.randn(20, 500) * 30
    fixed_point = copy.deepcopy(floating)
    convert_to_fixed_point(fixed_point)
    torch.testing.assert_close(fixed_point(x).float(), floating(x), atol=0.05, rtol=0)
    inputs, weights, bias = (
        t.double().mul(2**b).round().long() for t, b in ((x, 12), (floating.weight, 14), (floating.bias, 14))
    )
    assert torch.equal((fixed_point(x) * 2**26).long(), inputs @ weights.T + bias * 2**12)


def test_fixed_point_rejects_overflow_and_unsupported_layers():
    layer = nn.Linear(100, 1)
    nn.init.constant_(layer.weight, 1000)
    with pytest.raises(pcc.ModelError, match="too large"):
        convert_to_fixed_point(layer)
    with pytest.raises(pcc.ModelError, match="LayerNorm"):
        convert_to_fixed_point(nn.LayerNorm(3))


@given(st.integers(0, 999), st.sampled_from([0.0, 1, 5, 2000]))
def test_softmax_frequencies_are_positive_and_approximate_softmax(seed, scale):
    logits = torch.tensor(np.random.default_rng(seed).normal(size=(5, 255)) * scale)
    frequencies = compute_softmax_frequencies(logits)
    assert frequencies.min() >= 1
    assert (frequencies.sum(axis=1) == TOTAL_FREQUENCY).all()
    assert np.abs(frequencies / TOTAL_FREQUENCY - logits.softmax(1).numpy()).max() < 0.01
