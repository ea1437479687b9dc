import os
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from pcc.geometry.morton import morton_unique
from pcc.sparse import Level, SparseTensor, set_backend
from tests.helpers.sparse import (
    LAYERS,
    assert_matches_reference,
    create_random_level,
)


@pytest.mark.parametrize("convolution_type", LAYERS)
def test_reference_backend_matches_dense_convolution(convolution_type):
    level, layer = create_random_level(0, [300]), LAYERS[convolution_type](3, 5, relu=False)
    torch.nn.init.normal_(layer.bias)
    set_backend(layer, "reference")
    features = torch.randn(len(level), 3)
    dense = torch.zeros(3, 10, 10, 10)
    dense[:, *level.xyz.T] = features.T
    size = round(len(layer.weight) ** (1 / 3))
    kernel = layer.weight.view(size, size, size, 3, 5).permute(4, 3, 2, 1, 0)
    if convolution_type == "up":
        expected = F.conv_transpose3d(dense, kernel.transpose(0, 1), layer.bias, 2)
    else:
        expected = F.conv3d(
            dense,
            kernel,
            layer.bias,
            2 if convolution_type == "down" else 1,
            int(convolution_type == "window"),
        )
    output = layer(SparseTensor(level, features))
    torch.testing.assert_close(output.features, expected[:, *output.level.xyz.T].T)
    assert np.array_equal(output.level.xyz, morton_unique(output.level.xyz.numpy()))


@pytest.mark.parametrize("convolution_type", LAYERS)
def test_minkowski_backend_matches_reference(convolution_type):
    pytest.importorskip("MinkowskiEngine", reason="MinkowskiEngine is an optional back end")
    assert_matches_reference("minkowski", convolution_type, 4, 6, relu=True, level=create_random_level(2))


@pytest.mark.slow
@pytest.mark.parametrize("convolution_type", LAYERS)
def test_ocnn_backend_matches_reference(convolution_type):
    pytest.importorskip("ocnn", reason="ocnn is an optional back end")
    level = create_random_level(3, (40, 9), side=5)
    if torch.cuda.is_available():
        assert_matches_reference(
            "ocnn", convolution_type, 16, 8, True, Level(level.xyz.cuda(), level.sizes), tolerance=2e-2
        )
    elif os.environ.get("TRITON_INTERPRET"):
        from ocnn.nn import kernels
        from triton import Config

        for module in ("conv_fwd_implicit_gemm", "conv_bwd_implicit_gemm"):
            for tuner in vars(sys.modules[f"{kernels.__name__}.{module}"]).values():
                if hasattr(tuner, "configs"):
                    tuner.configs = [Config({"B1": 32, "B2": 32, "BK": 32})]  # ocnn lists none without a GPU
        assert_matches_reference("ocnn", convolution_type, 16, 8, True, level)
    else:
        pytest.skip("Triton needs a GPU, or TRITON_INTERPRET=1")
