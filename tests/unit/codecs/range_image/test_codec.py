"""Coding of a sweep's integers, without the sensor model."""

import contextlib
import copy
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcc.bitstream.primitives import encode_varints
from pcc.codecs.base import RequiredSections
from pcc.codecs.checkpoint import CodecCheckpoint, load_model
from pcc.codecs.range_image.mixture import MAX_VALUE
from pcc.errors import ModelError, StreamError
from pcc.sensor.indices import FITTED, RingLayout, SweepIndices
from pcc.sensor.simulation import SimulationConfig, simulate_sweep
from pcc.utils.threads import limit_threads

SMALL = SimulationConfig(laser_count=16, firing_count=200)
CONFIGS = st.builds(
    SimulationConfig,
    laser_count=st.sampled_from([2, 5, 16, 40]),
    firing_count=st.integers(20, 150),
    azimuth_period=st.sampled_from([150, 4000, 36000, 1 << 20]),
    order=st.sampled_from(["ring", "firing"]),
    has_offsets=st.booleans(),
    placeholder=st.sampled_from([None, 0.0]),
    has_dual_returns=st.booleans(),
    dropout_fraction=st.floats(0, 0.6),
    outlier_fraction=st.sampled_from([0, 0.05]),
)


@pytest.fixture(scope="module")
def model():
    return load_model("range_image-fast")


def change_settings(model, **changes):
    settings = copy.deepcopy(model.settings)
    settings["range"].update(changes)
    return CodecCheckpoint(model.codec_name, settings, model.tensors)


def assert_round_trip(codec, indices, layout):
    encoded = codec.encode_indices(indices, layout)
    decoded = codec.decode_indices(encoded.sections, layout).indices
    for name, expected in vars(indices).items():
        np.testing.assert_array_equal(getattr(decoded, name), expected, err_msg=name)
    return encoded


@given(CONFIGS, st.integers(0, 2**32), st.sampled_from(["fast", "best"]))
def test_indices_round_trip_for_simulated_sensors(config, seed, effort):
    sweep = simulate_sweep(np.random.default_rng(seed), config)
    assert_round_trip(load_model(f"range_image-{effort}").codec, sweep.indices, sweep.layout)


@given(st.integers(0, 2**32), st.integers(1, 300), st.sampled_from([1, 2, 7, 4000, 1 << 20]), st.booleans())
def test_indices_round_trip_without_any_structure(model, seed, row_count, period, is_sorted):
    rng, laser_count = np.random.default_rng(seed), 6
    layout = RingLayout(period, 1, *rng.integers(-(2**40), 2**40, (3, laser_count)))
    laser, azimuth = (rng.integers(limit, size=row_count, dtype=np.int32) for limit in (laser_count, period))
    ranges = rng.choice(np.int32([0, 1, rng.integers(MAX_VALUE), MAX_VALUE]), row_count)
    indices = SweepIndices(
        np.zeros(row_count, np.uint8), np.sort(laser) if is_sorted else laser, azimuth, ranges
    )
    assert_round_trip(model.codec, indices, layout)


@pytest.mark.parametrize("order", ["ring", "firing"])
def test_scan_section_is_small_for_a_regular_sensor(model, order):
    config = SimulationConfig(order=order, dropout_fraction=0.1, placeholder=0.0)
    sweep = simulate_sweep(np.random.default_rng(0), config)
    bits = 8 * len(assert_round_trip(model.codec, sweep.indices, sweep.layout).sections["scan"])
    dropout_entropy = 0.47  # of independent flags with probability 0.1
    assert bits / len(sweep.points) < dropout_entropy + 0.1


def test_sections_do_not_depend_on_the_thread_count(model):
    sweep = simulate_sweep(np.random.default_rng(1), SimulationConfig(laser_count=64, firing_count=1100))
    with limit_threads(1):
        serial = model.codec.encode_indices(sweep.indices, sweep.layout)
    assert len(serial.image.substreams) == 3
    assert assert_round_trip(model.codec, sweep.indices, sweep.layout).sections == serial.sections


def test_adaptation_learns_a_pattern_absent_from_training(model):
    sweep = simulate_sweep(np.random.default_rng(2), SimulationConfig(order="ring", dropout_fraction=0))
    ranges = (5000 + 40 * (np.arange(len(sweep.points)) % 3)).astype(np.int32)
    adaptive, static = (
        len(
            variant.codec.encode_indices(replace(sweep.indices, range=ranges), sweep.layout).sections["range"]
        )
        for variant in (model, change_settings(model, learning_rate=0))
    )
    assert adaptive < 0.85 * static


def test_thresholds_move_ranges_by_one_step_and_save_bits(model):
    sweep = simulate_sweep(np.random.default_rng(3), replace(SMALL, range_step=0.03))
    thresholds = np.random.default_rng(0).choice([-1.5, 0, 1.5], len(sweep.points))
    plain = model.codec.encode_indices(sweep.indices, sweep.layout)
    encoded = model.codec.encode_indices(sweep.indices, sweep.layout, thresholds)
    moves = model.codec.decode_indices(encoded.sections, sweep.layout).indices.range - sweep.indices.range
    np.testing.assert_array_equal(moves, encoded.indices.range - sweep.indices.range)
    assert ((moves == 0) | (moves == np.sign(thresholds))).all()
    assert len(encoded.sections["range"]) < len(plain.sections["range"])


def test_encoder_declines_lasers_in_random_order(model):
    rng, zeros = np.random.default_rng(4), np.zeros(256, np.int64)
    columns = rng.integers(256, size=(3, 5000), dtype=np.int32)
    layout = RingLayout(256, 1, zeros, zeros, zeros)
    assert model.codec.encode_indices(SweepIndices(np.zeros(5000, np.uint8), *columns), layout) is None


@pytest.mark.parametrize("order", ["ring", "firing"])
def test_decoder_keeps_indices_in_bounds_for_corrupt_sections(model, order):
    rng = np.random.default_rng(5)
    sweep = simulate_sweep(rng, replace(SMALL, order=order, has_dual_returns=True, placeholder=0.0))
    sections, layout = model.codec.encode_indices(sweep.indices, sweep.layout).sections, sweep.layout
    for _ in range(150):
        name = rng.choice(list(sections))
        data = bytearray(sections[name])
        data[int(len(data) * rng.random() ** 3)] ^= int(rng.integers(1, 256))
        with contextlib.suppress(StreamError):
            decoded = model.codec.decode_indices(
                sections | {name: bytes(data)}, layout, len(sweep.points)
            ).indices
            for column, limit in (
                ("laser", layout.laser_count),
                ("azimuth", layout.azimuth_period),
                ("range", MAX_VALUE + 1),
            ):
                values = getattr(decoded, column)[decoded.row_class == FITTED]
                assert 0 <= values.min() <= values.max() < limit


@pytest.mark.parametrize("name", ["scan", "range"])
def test_decoder_rejects_truncated_sections(model, name):
    sweep = simulate_sweep(np.random.default_rng(6), SMALL)
    sections = model.codec.encode_indices(sweep.indices, sweep.layout).sections
    with pytest.raises(StreamError):
        model.codec.decode_indices(
            sections | {name: sections[name][: len(sections[name]) // 2]}, sweep.layout
        )


def test_decoder_rejects_a_huge_row_count(model):
    layout = simulate_sweep(np.random.default_rng(7), SMALL).layout
    with pytest.raises(StreamError, match="declares 1099511627776 rows"):
        model.codec.decode_indices(RequiredSections(scan=encode_varints([2**40, 0])), layout)


@pytest.mark.parametrize(
    "change", [{"widths": [20]}, {"widths": [16]}, {"update_interval": 8}, {"learning_rate": 5}]
)
def test_model_with_invalid_settings_is_rejected(model, change):
    with pytest.raises(ModelError):
        _ = change_settings(model, **change).codec
