"""The model and residual sections: correct for any model and indices, bit-exact, and safe when corrupt."""

import contextlib
import hashlib
from dataclasses import replace

import numpy as np
import pytest

from pcc.errors import PccError, StreamError
from pcc.sensor import (
    FITTED,
    SensorModel,
    SweepIndices,
    decode_model,
    decode_residuals,
    encode_model,
    encode_residuals,
)
from pcc.sensor.forward import project_rays
from pcc.sensor.model import DriverArithmetic
from pcc.sensor.motion import Motion, apply_motion, create_azimuth_motion
from pcc.sensor.residuals import POINT_DTYPES
from pcc.sensor.trigonometry import compute_azimuths, tabulate_sine_cosine

ROW_COUNT = 300
ROWS = np.arange(ROW_COUNT, dtype=np.int32)
INDICES = SweepIndices(
    (ROWS * 7 % 31 // 14).astype(np.uint8), ROWS % 4, ROWS * 1237 % 3600, 500 + ROWS * 7919 % 20000
)
PLAIN = SensorModel(
    (np.arange(20).reshape(4, 5) * 37 % 23 - 11) / np.array([1, 10, 100, 1000, 10000]), 3600, 0.002
)
FIRING_MOTION = Motion(4, np.array([0.0, 30, 74]), (np.arange(18).reshape(3, 6) * 5 % 7 - 3) / 1000)
MODELS = {
    "plain": PLAIN,
    "lattice": replace(PLAIN, output_scale=1000, unit=0.5, origin=(1.0, -2.0, 0.25)),
    "driver": replace(
        PLAIN, arithmetic=DriverArithmetic(1, True, False, False, 0, ROWS[:20].reshape(4, 5) % 3 - 1)
    ),
    "angle_addition": replace(
        PLAIN, arithmetic=DriverArithmetic(2, False, True, True, 2, np.ones((4, 5), int))
    ),
    "azimuth_motion": replace(
        PLAIN, sensor_scale=1000, motion=create_azimuth_motion(np.array([1, -2, 30, 900, 8, 3]) / 1000)
    ),
    "world_lattice": replace(
        PLAIN,
        motion=FIRING_MOTION,
        world_lattice=np.array([[6553.6, 4915.2, 80, 0.25], [-4915.2, 6553.6, -35, 0.5]]),
    ),
}
# Of the forward model's output. They are part of the stream format.
DIGESTS = {
    "plain": "61c79213d2bfbda5",
    "lattice": "1977da9877b52e88",
    "driver": "25c7cb6f974fdb48",
    "angle_addition": "739738d672f2a065",
    "azimuth_motion": "34003f944b539d30",
    "world_lattice": "526f9aa02355d741",
}


def create_points(model, dtype, rng):
    """Points near the model, with arbitrary bit patterns in some rows."""
    points = model.convert_from_meters(apply_motion(model.motion, project_rays(model, INDICES)))
    points = np.abs(points).astype(dtype) if dtype.kind == "u" else points.astype(dtype)
    rows = rng.integers(ROW_COUNT, size=40)
    points[rows] = np.frombuffer(rng.bytes(len(rows) * 3 * dtype.itemsize), dtype).reshape(-1, 3)
    return points


def test_sine_cosine_matches_numpy():
    angles = np.random.default_rng(0).uniform(-20, 20, 5000)
    np.testing.assert_allclose(tabulate_sine_cosine(angles).T, [np.sin(angles), np.cos(angles)], rtol=1e-15)


def test_arctangent_matches_numpy():
    points = np.vstack([np.random.default_rng(0).normal(size=(5000, 3)), np.eye(3), -np.eye(3)[:2]])
    np.testing.assert_allclose(compute_azimuths(points), np.arctan2(points[:, 1], points[:, 0]), rtol=1e-15)


@pytest.mark.parametrize("name", MODELS)
def test_forward_model_is_bit_exact(name):
    model = decode_model(encode_model(MODELS[name]))
    points = model.convert_from_meters(apply_motion(model.motion, project_rays(model, INDICES)))
    assert hashlib.sha256(points.astype("<f8").tobytes()).hexdigest()[:16] == DIGESTS[name]


def test_layout_gives_the_direction_of_each_point():
    layout, points = PLAIN.layout, project_rays(PLAIN, INDICES)
    offsets = layout.azimuth_offset[INDICES.laser] + layout.parallax[INDICES.laser] // INDICES.range
    errors = (
        INDICES.azimuth + offsets / 256 - compute_azimuths(points) / PLAIN.azimuth_step + 1800
    ) % 3600 - 1800
    assert np.abs(errors[INDICES.row_class == FITTED]).max() < 0.02


@pytest.mark.parametrize("dtype", POINT_DTYPES, ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_residuals_round_trip_arbitrary_bits(name, dtype):
    model = MODELS[name]
    points = create_points(model, dtype, np.random.default_rng(0))
    decoded = decode_residuals(
        decode_model(encode_model(model)), INDICES, encode_residuals(model, INDICES, points)
    )
    assert (decoded.dtype, decoded.tobytes()) == (dtype, points.tobytes())


@pytest.mark.parametrize("max_error", [1e-9, 0.01, 3.5])
@pytest.mark.parametrize("dtype", POINT_DTYPES, ids=str)
def test_residuals_keep_the_bound_for_any_indices(dtype, max_error):
    rng, model = np.random.default_rng(1), MODELS["azimuth_motion"]
    points, indices = create_points(model, dtype, rng), replace(INDICES, range=rng.permutation(INDICES.range))
    decoded = decode_residuals(model, indices, encode_residuals(model, indices, points, max_error))
    is_finite = np.isfinite(points).all(axis=1)
    assert decoded[~is_finite].tobytes() == points[~is_finite].tobytes()
    errors = decoded[is_finite].astype(object) - points[is_finite].astype(object)  # exact for int64
    assert (errors**2).sum(axis=1).max() <= max_error**2


@pytest.mark.parametrize("max_error", [None, 0.01])
@pytest.mark.parametrize("name", MODELS)
def test_corrupt_sections_decode_or_raise_stream_error(name, max_error):
    rng, model = np.random.default_rng(2), MODELS[name]
    sections = (
        encode_model(model),
        encode_residuals(model, INDICES, create_points(model, POINT_DTYPES[0], rng), max_error),
    )
    for index, section in enumerate(sections):
        for position in [*range(min(len(section), 30)), *rng.integers(len(section), size=20)]:
            corrupt = [bytearray(section) for section in sections]
            corrupt[index][position] ^= int(rng.integers(1, 256))
            with contextlib.suppress(StreamError):
                assert decode_residuals(
                    decode_model(bytes(corrupt[0])), INDICES, bytes(corrupt[1])
                ).shape == (ROW_COUNT, 3)
    for length in range(len(sections[0])):
        with pytest.raises(StreamError):
            decode_model(sections[0][:length])
    with pytest.raises(StreamError):
        decode_residuals(model, INDICES, sections[1][:-1])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"laser": ROWS % 5}, "laser index"),
        ({"azimuth": -ROWS}, "azimuth index"),
        ({"row_class": (ROWS % 4).astype(np.uint8)}, "row class"),
        ({"laser": ROWS[:5] % 4}, "5 laser index values for 300 rows"),
    ],
)
def test_decode_residuals_rejects_indices_outside_the_model(changes, message):
    data = encode_residuals(PLAIN, INDICES, np.zeros((ROW_COUNT, 3)))
    with pytest.raises(StreamError, match=message):
        decode_residuals(PLAIN, replace(INDICES, **changes), data)


def test_encode_model_rejects_unquantized_calibration():
    with pytest.raises(PccError, match="more than 11 decimals"):
        encode_model(replace(PLAIN, calibration=PLAIN.calibration / 3))
