"""The Python API."""

import inspect
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pcc
from pcc.coder import ModelCoder
from pcc.metrics import Comparison
from pcc.testing import same_points, sphere


def test_quantization_drops_source_text_of_coordinates():
    cloud = pcc.PointCloud([[7, 0, 0]], {"x:text": np.array([b"007"])})
    assert list(pcc.decode(pcc.encode(cloud)).attributes) == ["x:text"]
    assert not pcc.decode(pcc.encode(cloud, step=2)).attributes


def test_upsample_keeps_metadata():
    cloud = pcc.PointCloud(2 * sphere(4), metadata={"comments": ["frame_to_world_scale 0.18"]})
    assert pcc.upsample(cloud, "1/2").metadata == cloud.metadata


SIBLING = "sibling_octree-small"


@given(st.integers(0, 999), st.sampled_from([1e-3, 0.016, 1, 2.5]), st.sampled_from([0, -77.7, 4e6]))
def test_step_quantizes_to_its_multiples(seed, step, offset):
    xyz = np.random.default_rng(seed).normal(size=(40, 3)) * 9 + offset
    assert same_points(pcc.decode(pcc.encode(xyz, step=step)).xyz, np.rint(xyz / step) * step)


@pytest.mark.parametrize("dtype", ["float32", "int16", "uint8", "float64"])
@pytest.mark.slow
def test_encode_preserves_tensor_dtype(dtype):
    import torch

    xyz = torch.tensor(sphere(3), dtype=getattr(torch, dtype))
    decoded = pcc.decode(pcc.encode(xyz, reorder=True)).xyz
    assert decoded.dtype == xyz.numpy().dtype
    assert same_points(decoded, xyz.numpy())


@pytest.mark.parametrize(
    ("cloud", "settings", "cause"),
    [
        (sphere(2), {"model": SIBLING}, "--reorder"),
        (sphere(2) / 3, {"model": SIBLING, "reorder": True}, "--step"),
        ([[1, 1, 1], [1, 1, 1]], {"model": SIBLING, "reorder": True}, "duplicates"),
        ([[0, 0, 0], [0, np.nan, 0]], {"step": 1}, "row 1; .*--drop nonfinite"),
        (pcc.PointCloud(sphere(2), unread=("faces",)), {}, "--drop faces"),
        (pcc.PointCloud([[1, 2, 3]], {"thing": np.array([{}])}), {}, "--drop thing"),
        (pcc.PointCloud([[1, 2, 3]], {"wide": np.zeros((1, 5000))}), {}, "limit is 4096"),
        (pcc.PointCloud([[1, 2, 3]], metadata={"a": {1}}), {}, "plain JSON"),
        (sphere(2), {"color_qp": 3}, "from 4 to 51"),
        ([[0, 0, 0], [2**33, 0, 0]], {"step": 1}, "larger step"),
        ([[2**60 + 1, 0, 0]], {"step": 1}, "too large"),
        (sphere(2), {"step": -1}, "positive"),
        (np.zeros((4, 2)), {}, r"\(N, 3\)"),
        ("cloud.ply", {}, r"\(N, 3\)"),
        (sphere(2), {"effort": "most", "step": 1}, "effort must be"),
        (sphere(2), {"effort": "best", "model": "lut_sr"}, "either model or effort"),
        (sphere(2), {"bpp": 0}, "bpp must be a positive"),
        (sphere(2), {"bpp": 0.01}, "bytes at least"),
        (sphere(2), {"bpp": 1, "model": "lut_sr"}, "takes no bpp"),
        (sphere(2), {"model": "nothing"}, "no such model"),
    ],
)
def test_encode_rejects_invalid_input(cloud, settings, cause):
    with pytest.raises(pcc.PccError, match=cause):
        pcc.encode(cloud, **settings)


@pytest.mark.slow
def test_lossy_model_selects_step_for_float_coordinates(untrained_pcgc):
    xyz = sphere(5) / 10 - 0.37
    data = pcc.encode(xyz, model=untrained_pcgc)
    assert 0.07 < (step := pcc.info(data)["step"]) < 0.15  # the points are 0.1 apart
    errors = Comparison(xyz, pcc.decode(data, model=untrained_pcgc)).d1[1]
    assert errors.max() < 3 * (8 * step) ** 2


@pytest.mark.slow
def test_coding_avoids_unneeded_imports(untrained_pcgc):
    program = """
import multiprocessing, sys, pcc
import numpy as np
plane = np.indices((200, 200, 1)).reshape(3, -1).T
for settings in ({"step": 1}, {"step": 0.1, "effort": "best"}, {"bpp": 0.02}):
    pcc.decode(pcc.encode(plane, **settings))
assert not {"torch", "lightning"} & set(sys.modules)
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.apply_async(pcc.encode, [[[1, 2, 3]]]).get(60)
pcc.decode(pcc.encode([[1, 2, 3]], model=sys.argv[1]), model=sys.argv[1])
assert not {"compressai", "lightning", "wandb", "hydra"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program, untrained_pcgc], check=True)


def test_encode_documents_every_setting():
    names = ["cloud", *pcc.EncoderConfig.list_settings()]
    assert list(inspect.signature(pcc.encode).parameters) == names
    assert re.findall(r"^    ([a-z_]+): ", pcc.encode.__doc__, re.MULTILINE) == names


def test_encoder_matches_encode():
    encoder = pcc.Encoder(pcc.EncoderConfig(model="causal_octree-scan-fast", step=2))
    assert encoder.encode(sphere(4)) == pcc.encode(sphere(4), model="causal_octree-scan-fast", step=2)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"qp": 3}, "qp: there is no such setting"),
        ({"step": "1"}, "step must be"),
        ({"model": 3}, "model must"),
    ],
)
def test_model_coder_rejects_invalid_setting(settings, cause):
    with pytest.raises(pcc.PccError, match=cause):
        ModelCoder(**settings)
