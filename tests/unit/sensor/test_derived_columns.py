"""Columns that follow from a sweep's integers."""

import contextlib

import numpy as np
import pytest

from pcc.errors import StreamError
from pcc.sensor import decode_derived_column, encode_derived_column, fit_sweep
from pcc.sensor.simulation import SimulationConfig, simulate_sweep


@pytest.fixture(scope="module")
def sweep():
    config = SimulationConfig(16, 900, output="driver", placeholder=np.nan)
    return simulate_sweep(np.random.default_rng(0), config)


@pytest.fixture(scope="module")
def geometry(sweep):
    fit = fit_sweep(sweep.points)
    return fit.model, fit.indices, sweep.points


def create_column(name, sweep):
    indices, (x, y, z), rows = sweep.indices, sweep.points.astype(float).T, np.arange(len(sweep.points))
    clockwise, firing = (9000 - indices.azimuth) % 36000, rows // 16
    jitter = np.random.default_rng(1).integers(-300, 300, len(rows))[firing // 24]  # per packet
    nanoseconds = firing * 55296 + rows % 16 * 2304 + jitter + 1000
    return {
        "ring": (rows % 16 * 7 % 16).astype(np.float32),
        "channel": (15 - indices.laser).astype(np.uint16),
        "elevation": np.sin(sweep.layout.elevation / 1e6).astype(np.float32)[indices.laser],
        "distance": indices.range.astype(np.float32) * np.float32(0.004),
        "millimeters": (4 * indices.range).astype(np.uint32),
        "norm": np.sqrt(x * x + y * y + z * z).astype(np.float32),
        "azimuth": np.radians(clockwise / 100).astype(np.float32),
        "centidegrees": clockwise.astype(np.uint16),
        "atan2": np.degrees(np.arctan2(y, x)).astype(np.float32),
        "nanoseconds": nanoseconds.astype(np.uint32),
        "unix_time": 1.7e9 + nanoseconds / 1e9,
    }[name]


@pytest.mark.parametrize(
    ("name", "max_bpp"),
    [
        *(
            (name, 0.15)
            for name in ("ring", "channel", "elevation", "distance", "millimeters", "norm", "atan2")
        ),
        ("azimuth", 0.5),
        ("centidegrees", 0.5),
        ("nanoseconds", 1),
        ("unix_time", 3),
    ],
)
def test_derived_column_round_trips_cheaply(sweep, geometry, name, max_bpp):
    column = create_column(name, sweep)
    column[[5, 900]] = 3, 200  # values that follow from nothing
    data = encode_derived_column(*geometry, column)
    decoded = decode_derived_column(*geometry, data, column.dtype)
    assert (decoded.dtype, decoded.tobytes()) == (column.dtype, column.tobytes())
    assert 8 * len(data) / len(column) < max_bpp


def test_encode_derived_column_declines_other_columns(sweep, geometry):
    rng, count = np.random.default_rng(2), len(sweep.points)
    labels, nans = np.repeat(rng.integers(5, size=count // 40), 40), np.full(count, np.nan)
    for column in (
        sweep.intensity,
        rng.random(count),
        labels,
        np.ones(count),
        nans,
        labels > 2,
        labels.astype("f2"),
    ):
        assert encode_derived_column(*geometry, column) is None


@pytest.mark.parametrize("name", ["azimuth", "nanoseconds"])
def test_corrupt_derived_column_decodes_or_raises_stream_error(sweep, geometry, name):
    rng, column = np.random.default_rng(3), create_column(name, sweep)
    data = encode_derived_column(*geometry, column)
    for position in range(30):
        corrupt = bytearray(data)
        corrupt[position] ^= int(rng.integers(1, 256))
        with contextlib.suppress(StreamError):
            assert decode_derived_column(*geometry, bytes(corrupt), column.dtype).shape == column.shape
    with pytest.raises(StreamError):
        decode_derived_column(*geometry, data[:8], column.dtype)


def test_derived_column_predicts_time_of_sweep_without_placeholders(sweep):
    has_return = ~np.isnan(sweep.points[:, 0])
    points, column = sweep.points[has_return], create_column("nanoseconds", sweep)[has_return]
    fit = fit_sweep(points)
    data = encode_derived_column(fit.model, fit.indices, points, column)
    assert (decode_derived_column(fit.model, fit.indices, points, data, column.dtype) == column).all()
    assert 8 * len(data) / len(column) < 0.5


def test_derived_column_predicts_time_that_every_ring_repeats():
    rng = np.random.default_rng(4)
    points = simulate_sweep(rng, SimulationConfig(32, 512, 512, order="ring", placeholder=0.0)).points
    fit, column = fit_sweep(points), np.tile(np.cumsum(rng.integers(190000, 200000, 512)), 32)
    data = encode_derived_column(fit.model, fit.indices, points, column)
    assert (decode_derived_column(fit.model, fit.indices, points, data, column.dtype) == column).all()
    assert 8 * len(data) / len(column) < 1.5
