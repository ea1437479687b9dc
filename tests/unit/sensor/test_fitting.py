"""The fitter on simulated sensors: it must find their integers, not merely round-trip."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from pcc.errors import PccError
from pcc.sensor import (
    ESCAPE,
    FITTED,
    decode_model,
    decode_residuals,
    encode_model,
    encode_residuals,
    fit_sweep,
    fit_sweep_approximately,
    measure_rays,
    reconstruct_points,
)
from pcc.sensor.simulation import SimulationConfig, sample_config, simulate_sweep

ROUNDED = SimulationConfig(16, 700, 1500, 0.002, "ring", has_offsets=True, output="millimetre")
DRIVER = SimulationConfig(16, 900, output="driver")
ORGANIZED = SimulationConfig(16, 1024, 1024, 0.001, "ring", has_offsets=True, placeholder=0.0)
COMPENSATED = SimulationConfig(32, 1080, 36000, 0.002, motion="firing", placeholder=0.0)
# Each sensor, and a limit on the bits per point of its residuals. Without a model they take about 60.
SENSORS = {
    "rounded": (ROUNDED, 0.3),
    "unusual_period": (replace(ROUNDED, azimuth_period=1437), 0.3),
    "rounded_dual_returns": (replace(ROUNDED, has_dual_returns=True), 0.3),
    "rounded_outliers": (replace(ROUNDED, outlier_fraction=0.02), 1.3),
    "motion_by_azimuth": (replace(ROUNDED, motion="azimuth"), 0.5),
    "fast_motion_by_azimuth": (replace(ROUNDED, motion="azimuth", motion_scale=2.5), 0.5),
    "float64_driver": (replace(DRIVER, output="float64"), 0.1),
    "float32_driver": (DRIVER, 0.6),
    "angle_addition": (replace(DRIVER, output="driver_addition"), 1.0),
    "driver_dual_returns_outliers": (replace(DRIVER, has_dual_returns=True, outlier_fraction=0.01), 1.6),
    "nan_rows": (replace(DRIVER, placeholder=np.nan), 0.6),
    "unusual_steps": (SimulationConfig(16, 777, 777, 0.0037), 0.6),
    "organized": (ORGANIZED, 0.45),
    "organized_by_firing": (replace(ORGANIZED, order="firing"), 0.45),
    "offsets_in_firing_order": (SimulationConfig(16, has_offsets=True, dropout_fraction=0.2), 0.6),
    "motion_by_firing": (COMPENSATED, 5.5),
    "parked_with_motion_by_firing": (replace(COMPENSATED, motion_scale=0), 5.5),
}


def measure_lossless_bpp(fit, points):
    residuals = encode_residuals(fit.model, fit.indices, points)
    decoded = decode_residuals(decode_model(encode_model(fit.model)), fit.indices, residuals)
    assert decoded.dtype == points.dtype
    assert decoded.tobytes() == points.tobytes()
    return 8 * len(residuals) / len(points)


def measure_bounded_bpp(fit, points, max_error):
    model = fit.model.with_range_step(1.8 * max_error)
    indices = replace(
        fit.indices, range=np.rint(measure_rays(model, fit.indices, points)[0]).astype(np.int32)
    )
    residuals = encode_residuals(model, indices, points, max_error)
    decoded = decode_residuals(decode_model(encode_model(model)), indices, residuals)
    is_placeholder = np.isnan(points).any(axis=1) | ~points.any(axis=1)
    np.testing.assert_array_equal(decoded[is_placeholder], points[is_placeholder])
    assert np.linalg.norm(decoded.astype(float) - points, axis=1)[~is_placeholder].max() <= max_error
    return 8 * len(residuals) / len(points)


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", SENSORS)
def test_fit_sweep_recovers_simulated_sensor(name, seed):
    config, max_bpp = SENSORS[name]
    sweep = simulate_sweep(np.random.default_rng(seed), config)
    fit = fit_sweep(sweep.points)

    assert (fit.model.azimuth_period, fit.model.range_step) == (config.azimuth_period, config.range_step)
    assert (np.diff(fit.model.layout.elevation) < 0).all()
    assert (fit.indices.row_class == sweep.indices.row_class).mean() > 0.99
    is_fitted = (fit.indices.row_class == FITTED) & (sweep.indices.row_class == FITTED)
    true_elevations = sweep.layout.elevation[sweep.indices.laser]
    assert np.abs(fit.model.layout.elevation[fit.indices.laser] - true_elevations)[is_fitted].mean() < 100
    assert np.abs(fit.indices.range - sweep.indices.range)[is_fitted].max() <= 1  # a range offset may wrap
    assert measure_lossless_bpp(fit, sweep.points) < max_bpp


@pytest.mark.parametrize("seed", range(6))
def test_fit_sweep_round_trips_random_sensor(seed):
    rng = np.random.default_rng(seed)
    config = replace(sample_config(rng), laser_count=16, outlier_fraction=rng.uniform(0, 0.02))
    points = simulate_sweep(rng, config).points
    points[rng.integers(len(points), size=6), rng.integers(3, size=6)] = (
        np.nan,
        np.inf,
        -np.inf,
        3e38,
        -0.0,
        1e-44,
    )
    assert measure_lossless_bpp(fit_sweep(points), points) < 25


@pytest.mark.parametrize(
    ("convert_steps", "arguments"),
    [
        (lambda steps: steps.astype(np.int32), {"unit": 0.001}),
        (
            lambda steps: (steps + np.array([5e4, 0, -7])).astype(np.int64),
            {"unit": 0.001, "origin": (5e4, 0, -7)},
        ),
        (lambda steps: steps / 1000, {}),
        (lambda steps: steps * 0.001, {}),
        (lambda steps: steps.astype(np.float32) * np.float32(0.001), {}),
        (lambda steps: (steps / 1000).astype(np.float32).astype(np.float64), {}),
        (lambda steps: np.asfortranarray(steps / 1000), {}),
    ],
)
def test_fit_sweep_accepts_every_storage_of_a_lattice(convert_steps, arguments):
    steps = np.rint(simulate_sweep(np.random.default_rng(0), ROUNDED).points.astype(float) * 1000)
    points = convert_steps(steps)
    assert measure_lossless_bpp(fit_sweep(points, **arguments), points) < 0.3


@pytest.mark.parametrize("config", [ROUNDED, DRIVER])
def test_fit_sweep_reuses_matching_previous_model(config):
    first, second = (
        simulate_sweep(np.random.default_rng(seed), config, calibration_seed=7) for seed in (1, 2)
    )
    previous = fit_sweep(first.points).model
    # Whole steps of offset change no point, and only a warm start can keep them.
    calibration = previous.calibration.copy()
    calibration[:, 1] = (calibration[:, 1] + (0 if previous.arithmetic else 24)).round(7)
    fit = fit_sweep(second.points, previous=replace(previous, calibration=calibration))
    np.testing.assert_allclose(fit.model.calibration, calibration, atol=0.01)
    assert fit.model.arithmetic is previous.arithmetic
    assert measure_lossless_bpp(fit, second.points) < 0.6


def test_fit_sweep_reuses_previous_calibration_with_new_motion():
    config = replace(ROUNDED, motion="azimuth")
    first, second = (
        simulate_sweep(np.random.default_rng(seed), config, calibration_seed=7) for seed in (1, 2)
    )
    previous = fit_sweep(first.points).model
    fit = fit_sweep(second.points, previous=previous)
    assert fit.model.calibration is previous.calibration
    assert not np.allclose(fit.model.motion.poses, previous.motion.poses)
    assert measure_lossless_bpp(fit, second.points) < 0.5


def test_has_sweep_structure_declines_without_importing_numba():
    script = (
        "import sys, numpy; from pcc.sensor import has_sweep_structure; "
        "print(has_sweep_structure(numpy.random.default_rng(0).random((9000, 3))), 'numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "False"]


def test_fit_sweep_ignores_previous_model_of_another_sensor():
    previous = fit_sweep(simulate_sweep(np.random.default_rng(0), DRIVER).points).model
    points = simulate_sweep(np.random.default_rng(1), ROUNDED).points
    assert encode_model(fit_sweep(points, previous=previous).model) == encode_model(fit_sweep(points).model)


def create_unstructured_clouds():
    rng, grid = np.random.default_rng(0), np.indices((90, 90)).reshape(2, -1).T.astype(float)
    depth = 2 + np.sin(grid[:, :1] / 9) * np.cos(grid[:, 1:] / 7)
    return {
        "empty": np.zeros((0, 3)),
        "few": rng.random((100, 3)),
        "uniform": rng.uniform(-50, 50, (8000, 3)),
        "voxels": np.unique(rng.integers(0, 40, (8000, 3)), axis=0),
        "plane": np.column_stack([grid, np.zeros(len(grid))]),
        "line": np.arange(8000)[:, None] * np.array([0.01, 0.02, 0.005]),
        "depth_image": np.hstack([(grid - 45) / 100 * depth, depth]),
        "survey": rng.uniform(0, 100, (8000, 3)) + np.array([5e5, 4e6, 0]),
        "zeros": np.zeros((8000, 3), np.float32),
        "one_point": np.ones((8000, 3), np.float32),
        "nan": np.full((8000, 3), np.nan),
        "float16": rng.random((8000, 3)).astype(np.float16),
    }


@pytest.mark.parametrize("name", create_unstructured_clouds())
def test_fit_sweep_declines_cloud_without_rings(name):
    points = create_unstructured_clouds()[name]
    assert fit_sweep(points) is None
    assert fit_sweep_approximately(points, 0.02) is None


def test_fit_sweep_rejects_invalid_arguments():
    with pytest.raises(PccError, match=r"shape \(N, 3\)"):
        fit_sweep(np.zeros((1000, 4)))
    with pytest.raises(PccError, match="unit must be a positive number"):
        fit_sweep(np.zeros((1000, 3)), unit=0)
    with pytest.raises(PccError, match="max_error must be a positive number"):
        fit_sweep_approximately(np.zeros((1000, 3)), np.nan)


@pytest.mark.parametrize(
    "name", ["rounded_outliers", "motion_by_azimuth", "nan_rows", "organized", "motion_by_firing"]
)
def test_fit_sweep_approximately_keeps_the_bound(name):
    points = simulate_sweep(np.random.default_rng(3), SENSORS[name][0]).points
    assert measure_bounded_bpp(fit_sweep_approximately(points, 0.02), points, 0.02) < 1


@pytest.mark.parametrize("config", [ROUNDED, DRIVER])
def test_fit_sweep_approximately_fits_rings_without_lattices(config):
    rng = np.random.default_rng(4)
    points = simulate_sweep(rng, config).points
    points = points + rng.normal(0, 0.002, points.shape)
    fit = fit_sweep_approximately(points, 0.03)
    assert (fit.indices.row_class == ESCAPE).mean() < 0.01
    assert measure_bounded_bpp(fit, points, 0.03) < 1


def test_fit_sweep_approximately_fits_tilted_sensor():
    sine, cosine = np.sin(0.03), np.cos(0.03)
    points = simulate_sweep(np.random.default_rng(5), ROUNDED).points
    points = points @ np.array([[1, 0, 0], [0, cosine, sine], [0, -sine, cosine]])
    fit = fit_sweep_approximately(points, 0.02)
    errors = np.linalg.norm(reconstruct_points(fit.model, fit.indices) - points, axis=1)
    assert (errors < 0.02).mean() > 0.95


def test_fit_sweep_approximately_follows_changes_of_the_yaw_rate():
    points = simulate_sweep(np.random.default_rng(6), COMPENSATED).points.astype(float)
    yaw = np.interp(np.arange(len(points)) // 32, [0, 200, 630, 1079], [0.005, 0.005, -0.019, 0])
    xy = (points[:, 0] + 1j * points[:, 1]) * np.exp(1j * yaw)
    fit = fit_sweep_approximately(np.column_stack([xy.real, xy.imag, points[:, 2]]), 0.02)
    assert fit.model.azimuth_period == 36000
