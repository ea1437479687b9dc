import os
import subprocess
import sys

import pytest
import torch

from pcc.geometry.morton import morton_unique
from pcc.sparse import Level, SparseConv, SparseTensor
from pcc.testing import PLAIN_CPU, sphere
from pcc.utils.threads import limit_threads
from tests.helpers.sparse import (
    LAYERS,
    assert_matches_reference,
    compute_output_and_gradients,
    create_random_level,
)


@pytest.mark.parametrize("convolution_type", LAYERS)
@pytest.mark.parametrize(
    "channels", [(1, 16), (16, 1), (16, 4), (4, 8), (32, 32), (64, 64), (5, 7), (3, 100)]
)
def test_cpu_kernels_match_reference(convolution_type, channels):
    assert_matches_reference(
        "auto", convolution_type, *channels, relu=channels[0] != 16, level=create_random_level(1)
    )


@pytest.mark.slow
def test_cpu_kernels_match_reference_on_generic_cpu():
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        __file__,
        "-k",
        "cpu_kernels_match_reference and not generic",
    ]
    result = subprocess.run(command, env=os.environ | PLAIN_CPU, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_cpu_kernels_are_independent_of_thread_count():
    level, layer = Level.of([morton_unique(sphere(30))]), SparseConv(8, 16, relu=True)
    features = torch.randn(len(level), 8, requires_grad=True)
    results = []
    for count in (1, 2):
        with limit_threads(count):
            results.append(compute_output_and_gradients(layer, "auto", level, features))
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_fused_relu_propagates_nan():
    level = create_random_level(0, [5])
    assert (
        SparseConv(1, 4, relu=True)(SparseTensor(level, torch.full((len(level), 1), torch.nan)))
        .features.isnan()
        .all()
    )
