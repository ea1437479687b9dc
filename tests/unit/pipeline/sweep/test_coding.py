"""Whole sweeps, through the sensor model."""

import contextlib

import numpy as np
import pytest

from pcc.cloud import PointCloud
from pcc.codecs.checkpoint import load_model
from pcc.errors import StreamError
from pcc.io import read
from pcc.pipeline.sweep.coding import decode_sweep, encode_sweep, encode_sweep_with_budget
from pcc.sensor.simulation import SimulationConfig, simulate_sweep

CONFIGS = {
    "driver": SimulationConfig(16, 600, output="driver", has_dual_returns=True, outlier_fraction=0.002),
    "rounded": SimulationConfig(16, 1900, 4000, 0.002, "ring", True, "millimetre"),
    "organized": SimulationConfig(16, 512, 512, 0.001, "ring", True, placeholder=np.nan),
}


@pytest.fixture(scope="module")
def codec():
    return load_model("range_image-fast").codec


def create_cloud(name, seed=0, calibration_seed=None):
    rng = np.random.default_rng(seed)
    sweep = simulate_sweep(rng, CONFIGS[name], calibration_seed)
    attributes = {
        "label": rng.integers(20, size=len(sweep.points)),
        "intensity": (sweep.intensity / 100).astype(np.float32),
        "normal": rng.normal(size=(len(sweep.points), 3)),
        "ring": sweep.indices.laser.astype(np.uint16),
    }
    return PointCloud(sweep.points, attributes)


def count_bytes(encoded):
    return sum(len(data) for name, data in encoded.sections.items() if name != "sweep_attributes")


def assert_identical_attributes(decoded, original):
    assert list(decoded.attributes) == ["intensity", "ring"]
    for name in decoded.attributes:
        expected = original.attributes[name]
        assert (decoded.attributes[name].dtype, decoded.attributes[name].tobytes()) == (
            expected.dtype,
            expected.tobytes(),
        )


@pytest.mark.parametrize("name", CONFIGS)
def test_sweep_round_trips_bit_for_bit(codec, name):
    encoded = encode_sweep(cloud := create_cloud(name), codec)
    decoded = decode_sweep(encoded.sections, codec, len(cloud))
    assert (decoded.xyz.dtype, decoded.xyz.tobytes()) == (cloud.xyz.dtype, cloud.xyz.tobytes())
    assert_identical_attributes(decoded, cloud)
    assert encoded.attribute_names == ["intensity", "ring"]
    assert 8 * count_bytes(encoded) / len(cloud) < 10


@pytest.mark.parametrize("max_error", [1e-4, 0.005, 0.02, 0.3])
@pytest.mark.parametrize("name", CONFIGS)
def test_max_error_bounds_every_point(codec, name, max_error):
    encoded = encode_sweep(cloud := create_cloud(name), codec, max_error)
    decoded = decode_sweep(encoded.sections, codec, len(cloud))
    np.testing.assert_array_equal(np.isnan(decoded.xyz), np.isnan(cloud.xyz))
    np.testing.assert_array_equal(decoded.xyz, encoded.decode_points())
    assert np.nanmax(np.linalg.norm(decoded.xyz.astype(float) - cloud.xyz, axis=1)) <= max_error
    assert_identical_attributes(decoded, cloud)
    assert count_bytes(encoded) <= count_bytes(encode_sweep(cloud, codec))


@pytest.mark.parametrize("max_error", [None, 0.02])
def test_las_coordinates_stay_on_their_lattice(codec, max_error):
    offsets = np.array([-120.0, 35.0, -7.0])
    integers = np.rint((create_cloud("rounded").xyz - offsets) * 1000)
    cloud = PointCloud(
        integers * 0.001 + offsets, metadata={"las": {"scales": [0.001] * 3, "offsets": list(offsets)}}
    )
    encoded = encode_sweep(cloud, codec, max_error)
    xyz = decode_sweep(encoded.sections, codec, len(cloud)).xyz
    np.testing.assert_array_equal(xyz, np.rint((xyz - offsets) * 1000) * 0.001 + offsets)
    assert np.linalg.norm(xyz - cloud.xyz, axis=1).max() <= (max_error or 0)
    assert 8 * count_bytes(encoded) / len(cloud) < 8


def test_budget_is_filled_and_buys_accuracy(codec):
    cloud, errors = create_cloud("rounded"), []
    for bpp in (2, 4, 30):
        encoded = encode_sweep_with_budget(cloud, codec, budget := bpp * len(cloud) // 8)
        errors.append(np.square(decode_sweep(encoded.sections, codec, len(cloud)).xyz - cloud.xyz).mean())
        assert (0.97 * budget if errors[-1] else 0) <= count_bytes(encoded) <= budget
    assert errors[0] > 4 * errors[1] > errors[2] == 0
    assert encode_sweep_with_budget(cloud, codec, 100) is None


def test_stream_from_a_previous_calibration_is_self_contained(codec):
    first, second = (create_cloud("rounded", seed, calibration_seed=1) for seed in (1, 2))
    encoded = encode_sweep(second, codec, previous=encode_sweep(first, codec).calibration)
    assert decode_sweep(encoded.sections, codec, len(second)).xyz.tobytes() == second.xyz.tobytes()


@pytest.mark.parametrize("max_error", [None, 0.02])
@pytest.mark.parametrize("shape", [(0, 3), (1, 3), (5000, 3)])
def test_other_clouds_are_declined(codec, shape, max_error):
    assert encode_sweep(PointCloud(np.random.default_rng(0).normal(0, 10, shape)), codec, max_error) is None


@pytest.mark.slow
def test_corrupt_sections_raise_stream_error_or_decode(codec):
    encoded, rng = encode_sweep(cloud := create_cloud("driver"), codec), np.random.default_rng(0)
    for name, section in encoded.sections.items():
        with pytest.raises(StreamError):
            decode_sweep(encoded.sections | {name: section[: len(section) // 2]}, codec, len(cloud))
        for _ in range(25):
            data = bytearray(section)
            data[int(len(data) * rng.random() ** 4)] ^= int(rng.integers(1, 256))
            with contextlib.suppress(StreamError):
                assert decode_sweep(encoded.sections | {name: bytes(data)}, codec, len(cloud)).xyz.shape == (
                    len(cloud),
                    3,
                )
    with pytest.raises(StreamError, match="declares"):
        decode_sweep(encoded.sections, codec, len(cloud) + 1)


@pytest.mark.slow
def test_kitti_sweep_meets_its_rate(codec, shared):
    cloud = read(shared / "data/lidar/val/2011_09_26_0015_01.laz")
    encoded = encode_sweep(cloud, codec)
    assert decode_sweep(encoded.sections, codec, len(cloud)).xyz.tobytes() == cloud.xyz.tobytes()
    assert 8 * count_bytes(encoded) / len(cloud) < 7.5
