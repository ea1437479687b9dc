"""Automatic steps on clouds with outliers and unusual densities."""

import numpy as np
import pytest

import pcc
from pcc.geometry.density import has_sparse_regions, measure_core_extent, voxelize_as_surface
from pcc.geometry.morton import morton_unique
from pcc.metrics import Comparison
from pcc.pipeline.voxel_coding import voxelize_for_model
from pcc.testing import sphere
from tests.helpers.paths import DATA_DIRECTORY

FAULTS = DATA_DIRECTORY / "faults"
FLOAT32_MAX = np.finfo(np.float32).max


def sample_unit_sphere(count, seed=0):
    directions = np.random.default_rng(seed).normal(size=(count, 3))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def measure_rms_error(reference, decoded):
    """From the reference's points to their nearest decoded ones."""
    return np.sqrt(Comparison(reference, decoded).d1[0].mean())


def test_bpp_outlier_does_not_set_step():
    xyz = pcc.read(FAULTS / "fltmax_outlier.ply").xyz
    decoded = pcc.decode(data := pcc.encode(xyz, bpp=8)).xyz
    inliers = xyz[xyz[:, 0] < 2]
    assert 7 < pcc.info(data)["bpp"] <= 8
    assert decoded[decoded[:, 0] > 2].tolist() == [[FLOAT32_MAX] * 3]
    assert pcc.info(data)["step"] < 1.2 * pcc.info(pcc.encode(inliers, bpp=8))["step"]
    assert measure_rms_error(inliers, decoded[decoded[:, 0] < 2]) < 0.6 * pcc.info(data)["step"]


@pytest.mark.parametrize(
    ("offset", "outliers"),
    [
        (0, [[300, 0, 0]]),
        (0, [[0, 0, -1e7], [1e12, 5, 5], [-1e30, 1e20, 0]]),
        (0, [[0, np.finfo(float).max, 0], [0, np.finfo(float).min, 0]]),
        (0, [[-9999, -9999, -9999]] * 3000),
        (5e6, [[0, 0, 0]] * 40),
        (0, sample_unit_sphere(2000, seed=1) + 1e9),
        (0, np.random.default_rng(0).normal(size=(300, 3)) * 1e15),
    ],
    ids=["near", "several scales", "float64 limits", "mostly no-data", "zeros in UTM", "two sites", "noise"],
)
def test_bpp_keeps_cloud_and_attributes_beside_outliers(offset, outliers):
    inliers = sample_unit_sphere(2000) + offset
    xyz = np.concatenate([inliers, outliers])
    cloud = pcc.PointCloud(xyz, {"is_inlier": np.arange(len(xyz)) < len(inliers)})
    decoded = pcc.decode(data := pcc.encode(cloud, bpp=8))
    attribute_bytes = pcc.info(data)["parts"]["attribute is_inlier"]
    assert len(data) - attribute_bytes <= len(xyz) + 2 * len("attribute is_inlier")
    is_inlier = decoded.attributes["is_inlier"]
    assert np.array_equal(is_inlier, np.abs(decoded.xyz - offset).max(axis=1) < 2)
    assert not is_inlier.all()
    assert measure_rms_error(inliers, decoded.xyz[is_inlier]) < 0.03


def test_core_extent_ignores_outlier_of_flat_cloud():
    xyz = np.random.default_rng(0).random((500, 3)) * [10, 10, 0]
    assert measure_core_extent(np.concatenate([xyz, [[5, 5, 1e9]]])) == measure_core_extent(xyz)
    assert measure_core_extent(xyz) == np.ptp(xyz, axis=0).max()


@pytest.mark.parametrize("count", [2000, 50_000])
@pytest.mark.parametrize("radius", [1, 1e5])
def test_surface_step_is_near_point_spacing(count, radius):
    xyz = radius * sample_unit_sphere(count)
    spacing = radius * np.sqrt(4 * np.pi / count)
    assert 0.7 < voxelize_as_surface(xyz if radius == 1 else np.rint(xyz)).grid.step / spacing < 1.6


def test_surface_step_keeps_grid_of_voxel_cloud():
    assert voxelize_as_surface(sphere(30)).grid.step == 1
    assert voxelize_as_surface(sphere(30)[::3]).grid.step == 1


@pytest.mark.slow
def test_surface_codec_gets_suitable_step_for_sparse_scan():
    xyz = pcc.read(FAULTS / "sparse_mm.ply").xyz
    decoded = pcc.decode(data := pcc.encode(xyz, model="pcgc-r4"))
    assert pcc.info(data)["bpp"] < 4
    assert np.sqrt(pcc.compare(xyz, decoded, metrics=["d1"])["d1_mse"]) < 1.5 * pcc.info(data)["step"]


@pytest.mark.parametrize("model", ["pcgc-r4", "lut_sr"])
@pytest.mark.slow
def test_surface_codec_step_ignores_outlier(model):
    xyz = pcc.read(FAULTS / "fltmax_outlier.ply").xyz
    decoded = pcc.decode(data := pcc.encode(xyz, model=model)).xyz
    inliers = xyz[xyz[:, 0] < 2]
    assert model.startswith(pcc.info(data)["codec"])
    assert pcc.info(data)["step"] == voxelize_for_model(inliers, pcc.load_model(model), None).grid.step
    assert decoded[decoded[:, 0] > 2].tolist() == [[FLOAT32_MAX] * 3]
    assert measure_rms_error(inliers, decoded[decoded[:, 0] < 2]) < 0.1


@pytest.mark.slow
def test_pcgc_keeps_sparse_region_beside_dense_one():
    scattered = np.random.default_rng(0).integers(100, 1000, (60, 3))
    xyz = np.concatenate([sphere(20), scattered])
    assert has_sparse_regions(morton_unique(xyz))
    assert not has_sparse_regions(morton_unique(sphere(20)))
    decoded = pcc.decode(pcc.encode(xyz, model="pcgc-r4", step=1))
    assert pcc.compare(xyz, decoded, metrics=["hausdorff"])["d1_hausdorff_sq"] <= 3 * 7**2
