"""Sweeps and `max_error` through `pcc.encode` and `pcc.decode`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pcc
from pcc.codecs.checkpoint import list_models
from pcc.pipeline.methods import GEOMETRY_METHODS, SweepMethod
from pcc.sensor.simulation import SimulationConfig, simulate_sweep


@pytest.fixture(scope="module")
def sweep():
    rng = np.random.default_rng(0)
    simulated = simulate_sweep(rng, SimulationConfig(16, 600, output="driver"))
    attributes = {"label": rng.integers(9, size=len(simulated.points)), "intensity": simulated.intensity}
    return pcc.PointCloud(simulated.points, attributes)


def measure_errors(decoded, original):
    assert decoded.xyz.dtype == original.xyz.dtype
    assert list(decoded.attributes) == list(original.attributes)
    for name, expected in original.attributes.items():
        np.testing.assert_array_equal(decoded.attributes[name], expected, strict=True)
    return np.linalg.norm(decoded.xyz.astype(float) - original.xyz, axis=1)


@pytest.mark.parametrize(
    ("settings", "max_error", "max_bpp"),
    [
        ({}, 0, 10),
        ({"effort": "best"}, 0, 10),
        ({"model": "range_image-kitti-fast"}, 0, 10),
        ({"max_error": 0.02}, 0.02, 4),
        ({"bpp": 3}, 0.2, 3),
    ],
    ids=str,
)
def test_encoder_selects_range_image_for_a_sweep(sweep, settings, max_error, max_bpp):
    data = pcc.encode(sweep, **settings)
    assert pcc.info(data)["codec"] == "range_image"
    assert measure_errors(pcc.decode(data), sweep).max() <= max_error
    assert pcc.info(pcc.encode(sweep.xyz, **settings))["bpp"] <= max_bpp


@pytest.mark.parametrize("settings", [{"step": 0.05}, {"bpp": 0.5}], ids=str)
def test_encoder_selects_the_octree_for_a_grid_or_a_low_rate(sweep, settings):
    assert pcc.info(pcc.encode(sweep.xyz, **settings))["codec"] == "causal_octree"


@pytest.mark.parametrize("damage", ["shuffled", "tiny", "noisy", "rounded"])
def test_sweep_method_is_never_larger_than_the_others(sweep, damage):
    rng, xyz = np.random.default_rng(3), sweep.xyz
    noise = (rng.normal(0, 0.05, xyz.shape) * (rng.random((len(xyz), 1)) < 0.3)).astype(np.float32)
    xyz = {
        "shuffled": rng.permutation(xyz),
        "tiny": xyz[:600],
        "noisy": xyz + noise,
        "rounded": xyz.round(2),
    }[damage]
    others = [method for method in GEOMETRY_METHODS if method is not SweepMethod]
    assert len(pcc.encode(xyz)) <= 1.01 * len(pcc.Encoder(methods=others).encode(xyz))


@pytest.mark.parametrize("options", [[], ["--max-error", "0.02"]], ids=str)
def test_directory_is_resumed_after_a_sweep_is_added(cli, tmp_path, options):
    (tmp_path / "sweeps").mkdir()
    config = SimulationConfig(8, 1900, 4000, 0.002, "ring", True, "millimetre")
    clouds = [
        pcc.PointCloud(simulate_sweep(np.random.default_rng(seed), config, 1).points) for seed in range(3)
    ]
    for name, cloud in (("b.ply", clouds[0]), ("a.ply", clouds[1])):  # a's calibration then starts b's fit
        pcc.write(tmp_path / "sweeps" / name, cloud)
        cli("encode", "sweeps", "archive", *options)
    assert "license of the weights: Apache-2.0" in cli("info", "archive/b.ply.pcc")
    pcc.write(tmp_path / "sweeps" / "b.ply", clouds[2])
    assert "b.ply.pcc" in cli("encode", "sweeps", "archive", *options, fails=True)


def test_every_pretrained_model_has_a_license():
    licenses = {model["name"]: model["license"] for model in list_models()}
    assert all(licenses.values())
    assert licenses["range_image-best"] == "Apache-2.0"
    assert licenses["range_image-kitti-best"] == "CC-BY-NC-SA-3.0"


@given(st.sampled_from(["f2", "f4", "f8", ">f4", "u1", "i4"]), st.floats(1e-6, 300), st.integers(0, 2**32))
def test_max_error_bounds_any_cloud(dtype, max_error, seed):
    rng = np.random.default_rng(seed)
    cloud = pcc.PointCloud(rng.uniform(0, 255.9, (200, 3)).astype(dtype), {"index": np.arange(200)})
    decoded = pcc.decode(pcc.encode(cloud, max_error=max_error))
    decoded.xyz = decoded.xyz.astype(dtype)
    assert measure_errors(decoded, cloud).max() <= max_error


def test_max_error_keeps_missing_points_and_saves_bits():
    xyz = np.random.default_rng(1).normal(size=(3000, 3)).astype(np.float32)
    xyz[::50] = np.nan
    data = pcc.encode(xyz, max_error=0.01)
    np.testing.assert_allclose(pcc.decode(data).xyz, xyz, rtol=0, atol=0.01)
    assert len(data) < 0.5 * len(pcc.encode(xyz))


def test_max_error_holds_in_a_written_las_file(tmp_path):
    xyz = np.random.default_rng(2).integers(10**5, size=(2000, 3)) * 0.001 + [500000, 4000000, 100]
    pcc.write(tmp_path / "input.las", pcc.PointCloud(xyz))
    original = pcc.read(tmp_path / "input.las")
    pcc.write(tmp_path / "output.las", pcc.decode(pcc.encode(original, max_error=0.01)))
    restored = pcc.read(tmp_path / "output.las")
    assert restored.metadata["las"]["scales"] == original.metadata["las"]["scales"]
    assert 0.005 < measure_errors(restored, original).max() <= 0.01


@pytest.mark.parametrize("settings", [{"step": 1}, {"bpp": 1}, {"model": "lut_sr"}], ids=str)
def test_max_error_excludes_other_lossy_settings(settings):
    with pytest.raises(pcc.PccError, match="max_error"):
        pcc.encode(np.zeros((4, 3)), max_error=0.1, **settings)


def test_sweep_method_leaves_color_to_color_qp():
    rng = np.random.default_rng(0)
    simulated = simulate_sweep(rng, SimulationConfig(16, 600, output="driver"))
    colors = rng.integers(256, size=(16, 3), dtype="u1")[simulated.indices.laser]
    cloud = pcc.PointCloud(simulated.points, dict(zip(("red", "green", "blue"), colors.T, strict=True)))
    assert "sweep_attributes" in pcc.info(pcc.encode(cloud))["parts"]  # the color follows from the laser
    data = pcc.encode(cloud, color_qp=34)
    assert pcc.info(data)["codec"] == "range_image" and "colour" in pcc.info(data)["parts"]
    assert list(pcc.decode(data).attributes) == ["red", "green", "blue"]
