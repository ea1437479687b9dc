"""Tests that need a CUDA device. `make test-gpu` runs these, and the contract suite on CUDA."""

import warnings

import numpy as np
import pytest
import torch

import pcc
from pcc.codecs.base import Runtime
from pcc.codecs.pcgc import Pcgc
from pcc.geometry.grid import voxelise
from pcc.sparse import Level, SparseTensor
from pcc.testing import decode_with_digest, sphere
from tests.helpers.sparse import (
    CHANNELS,
    LAYERS,
    compute_output_and_gradients,
    create_random_level,
    flatten_gradients,
    run_training_step,
)

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")]


def compute_relative_error(actual, expected):
    return float((actual.detach().cpu().float() - expected.detach()).norm() / expected.detach().norm())


def load_trainable_pcgc(device, backend):
    codec = Pcgc()
    codec.load_tensors(pcc.load_model("pcgc-r4").tensors)
    codec.configure_runtime(Runtime(device, backend))
    return codec.eval()  # rounds the latents, since devices draw different noise


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("backend", ["fused", "triton"])
def test_cuda_layers_match_cpu_reference(backend, dtype):
    torch.manual_seed(0)
    level = create_random_level(1, (30_000, 0, 1, 900), side=40)
    cuda_level = Level.of(np.split(level.xyz.numpy(), np.cumsum(level.sizes)[:-1]), "cuda")
    errors = {}
    for convolution_type in LAYERS:
        for inputs, outputs in [*CHANNELS, (64, 64)]:
            layer = LAYERS[convolution_type](inputs, outputs, relu=inputs != 16)
            torch.nn.init.normal_(layer.bias)
            features = torch.randn(len(level), inputs, requires_grad=True)
            expected = compute_output_and_gradients(layer, "reference", level, features)
            with torch.autocast("cuda", torch.bfloat16, enabled=dtype == torch.bfloat16):
                actual = compute_output_and_gradients(layer.cuda(), backend, cuda_level, features.cuda())
            assert actual[0].dtype == dtype
            # The output, and the gradients by the features and the weight; then that by the bias, whose
            # terms cancel, so that its error is relative to the square root of their count.
            bias_error = float((actual[3].cpu() - expected[3]).abs().max()) / len(expected[0]) ** 0.5
            errors[convolution_type, inputs, outputs] = [
                *map(compute_relative_error, actual[:3], expected[:3]),
                bias_error,
            ]
    # An output that rounds across zero switches its ReLU, which changes that row's gradient entirely.
    limits = (1e-4, 1e-2, 1e-2, 1e-2) if dtype == torch.float32 else (1e-2, 0.15, 0.15, 0.15)
    assert {case: row for case, row in errors.items() if not np.less(row, limits).all()} == {}


@pytest.mark.parametrize("backend", ["fused", "triton"])
def test_cuda_training_step_matches_cpu_reference(backend):
    batch = [voxelise(sphere(40), 1), voxelise(sphere(9), 1)]
    reference, codec = load_trainable_pcgc("cpu", "reference"), load_trainable_pcgc("cuda", backend)
    expected_loss, expected = float(run_training_step(reference, batch)), flatten_gradients(reference)
    assert float(run_training_step(codec, batch)) == pytest.approx(expected_loss, rel=2e-3)
    assert compute_relative_error(flatten_gradients(codec), expected) < 0.05
    assert float(run_training_step(codec, batch, autocast=True)) == pytest.approx(expected_loss, rel=0.1)
    assert flatten_gradients(codec).isfinite().all()


def test_cuda_training_step_synchronizes_twice():
    codec, batch = load_trainable_pcgc("cuda", "auto").train(), [voxelise(sphere(40), 1)]
    run_training_step(codec, batch)
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            run_training_step(codec, batch)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    callers = [
        f"{item.filename}:{item.lineno}" for item in caught if "called a synchronizing" in str(item.message)
    ]
    assert len(callers) == 2, callers


def test_cuda_pruning_matches_cpu():
    results = []
    for device in ("cpu", "cuda"):
        level = create_random_level(4)
        level = Level(level.xyz.to(device), level.sizes)
        scores = (level.neighbors >= 0).sum(dim=1).float()  # many ties
        pruned = SparseTensor(level, scores[:, None]).pruned(level.top(scores, [100, 3, 0, 999])).level
        results.append((pruned.sizes, pruned.xyz.tolist(), pruned.neighbors.tolist()))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        ("pcgc-r4", "fused"),
        ("pcgc-r4", "triton"),
        ("adlpcc-r1", "auto"),
        ("geo_cnn-r2", "auto"),
        ("sibling_octree-small", "auto"),
    ],
)
def test_stream_decodes_across_devices(name, backend):
    models = pcc.load_model(name), pcc.load_model(name, device="cuda", sparse=backend)
    for encoder in models:
        data = pcc.encode(sphere(20), model=encoder)
        (cpu_xyz, cpu_symbols), (cuda_xyz, cuda_symbols) = (
            decode_with_digest(data, model) for model in models
        )
        assert cuda_symbols == cpu_symbols
        # Float noise may flip voxels at the edge of a decision.
        union = np.unique(np.concatenate([cpu_xyz, cuda_xyz]), axis=0)
        assert len(union) <= 1.02 * min(len(cpu_xyz), len(cuda_xyz))
