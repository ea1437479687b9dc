"""Lossy color of any type, bit depth and range."""

from dataclasses import replace

import numpy as np
import pytest

import pcc
from pcc.bitstream.container import Stream
from pcc.testing import sphere
from tests.helpers.colored_clouds import CHANNELS, create_colored_cloud, create_colored_sphere, get_schema
from tests.helpers.paths import DATA_DIRECTORY

FLOAT32_MAX = np.finfo(np.float32).max


FAULTS = DATA_DIRECTORY / "faults"


@pytest.mark.parametrize("full_scale", [255, 65535, 1.0])
def test_color_qp_preserves_dtype_and_other_attributes(full_scale):
    cloud = create_colored_cloud(np.random.default_rng(0).permutation(sphere(20)))
    for name in ("red", "green", "blue"):
        cloud.attributes[name] = (cloud.attributes[name] * (full_scale / 255)).astype(
            np.min_scalar_type(full_scale)
        )
    sizes, errors = [], []
    for qp in (10, 25, 40):
        decoded = pcc.decode(data := pcc.encode(cloud, color_qp=qp))
        assert get_schema(decoded) == get_schema(cloud)
        assert np.array_equal(decoded.xyz, cloud.xyz)
        assert np.array_equal(decoded.attributes["label"], cloud.attributes["label"])
        sizes.append(len(data))
        errors.append(
            np.abs(decoded.attributes["red"].astype(float) - cloud.attributes["red"]).mean() / full_scale
        )
    assert sizes == sorted(sizes, reverse=True)
    assert errors == sorted(errors)
    assert errors[0] < 0.01


def get_rgb(cloud):
    return np.column_stack([cloud.attributes[name] for name in CHANNELS]).astype(np.float64)


def test_color_qp_tolerates_overshoot():
    cloud = pcc.read(FAULTS / "colour_overshoot.ply")
    decoded = pcc.decode(pcc.encode(cloud, color_qp=4))
    assert np.abs(get_rgb(decoded) - get_rgb(cloud)).max() < 0.015


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        *(("u2", 0, 2**bits - 1) for bits in (8, 10, 12, 14, 16)),
        ("u2", 0, 256),
        ("i1", -128, 127),
        (">i2", -32768, 32767),
        ("u4", 0, 2**32 - 1),
        ("u8", 0, 2**63),
        ("f2", 0, 1),
        *(("f4", 0, high) for high in (1e-3, 1, 1.2, 4, 99, 255.4, 1e6)),
        ("f4", -0.01, 1),
        ("f8", -1, 1),
    ],
)
def test_color_qp_keeps_any_depth_and_range(dtype, low, high):
    cloud = create_colored_sphere(dtype, low, high)
    decoded = pcc.decode(pcc.encode(cloud, color_qp=4))
    assert decoded.attributes["red"].dtype == np.dtype(dtype)
    assert np.abs(get_rgb(decoded) - get_rgb(cloud)).max() < 0.015 * (high - low)


@pytest.mark.parametrize(
    ("dtype", "high", "outlier"),
    [("u2", 255, 65535), ("i2", 255, -9999), *(("f4", 1, x) for x in (255, FLOAT32_MAX, np.nan, -np.inf))],
)
def test_color_qp_keeps_outliers_losslessly(dtype, high, outlier):
    cloud = create_colored_sphere(dtype, 0, high)
    cloud.attributes["green"][[3, 500, 900]] = outlier
    decoded = pcc.decode(pcc.encode(cloud, color_qp=4))
    np.testing.assert_allclose(get_rgb(decoded), get_rgb(cloud), rtol=0, atol=0.02 * high)


def test_color_qp_corrupt_range_is_rejected_or_decodes():
    cloud = create_colored_sphere("f4", -1, 1)
    cloud.attributes["red"][::100] = np.nan
    stream, rng = Stream.from_bytes(pcc.encode(cloud, color_qp=30)), np.random.default_rng(0)
    rejected_count = 0
    for index in range(50):
        section = bytearray(stream.sections["colour"])
        section[index] = rng.integers(256)
        try:
            decoded = pcc.decode(
                replace(stream, sections=stream.sections | {"colour": bytes(section)}).to_bytes()
            )
        except pcc.StreamError:
            rejected_count += 1
        else:
            assert np.array_equal(decoded.xyz, cloud.xyz)
    assert rejected_count > 0
