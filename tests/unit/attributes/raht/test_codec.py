"""The RAHT color codec."""

import hashlib
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcc.attributes.raht import decode_color, encode_color
from pcc.attributes.raht.codec import encode_with_networks
from pcc.attributes.raht.fit import fit_weights, initialize_weights
from pcc.attributes.raht.network import create_network_state
from pcc.attributes.raht.tree import iterate_level_splits
from pcc.errors import PccError, StreamError
from pcc.geometry.morton import WINDOW, argsort_morton, morton_unique

seeds = st.integers(0, 2**32 - 1)


def sort_morton(voxel_coordinates):
    return voxel_coordinates[argsort_morton(voxel_coordinates)]


def create_colored_sphere(radius=20):
    """Return a sphere with waves, an edge and noise, computed in integers so that it is reproducible."""
    voxel_coordinates = np.indices([2 * radius + 1] * 3).reshape(3, -1).T
    voxel_coordinates = morton_unique(
        voxel_coordinates[np.abs(((voxel_coordinates - radius) ** 2).sum(axis=1) - radius**2) <= radius]
    )
    waves = np.abs(voxel_coordinates @ np.array([[7, 5, 2], [3, 4, 6], [-4, 1, 3]]) % 160 - 80)
    edge = 60 * (voxel_coordinates[:, :1] + 2 * voxel_coordinates[:, 1:2] > 3 * radius)
    noise = (voxel_coordinates @ np.array([[7919], [104729], [1299709]])) ** 2 % 1009 % 7
    return voxel_coordinates, (50 + waves + edge + noise).astype(np.uint8)


def measure_rms_error(voxel_coordinates, rgb, qp):
    decoded = decode_color(voxel_coordinates, encode_color(voxel_coordinates, rgb, qp))
    assert decoded.dtype == np.uint8
    assert decoded.shape == rgb.shape
    return np.sqrt(((decoded.astype(float) - rgb) ** 2).mean())


@given(seeds, st.integers(1, 600), st.sampled_from([1, 2, 5, 12, 200, 2**21]), st.integers(4, 51))
def test_raht_error_is_within_quantization_step(seed, count, extent, qp):
    """Small extents are mostly duplicates, and large ones far-apart points."""
    rng = np.random.default_rng(seed)
    voxel_coordinates = sort_morton(rng.integers(extent, size=(count, 3)))
    rgb = rng.integers(256, size=(count, 3), dtype=np.uint8)
    assert measure_rms_error(voxel_coordinates, rgb, qp) < 1.5 * 2 ** ((qp - 4) / 6)


@given(st.tuples(*[st.integers(0, 255)] * 3), st.integers(0, 2**21 - 1), st.integers(4, 51))
def test_raht_preserves_color_of_single_point(color, coordinate, qp):
    assert measure_rms_error(np.full((1, 3), coordinate), np.array([color], np.uint8), qp) == 0


@pytest.mark.parametrize("color", [(0, 0, 0), (255, 255, 255), (0, 0, 255), (255, 0, 0)])
def test_raht_codes_constant_color_losslessly(color):
    voxel_coordinates, _ = create_colored_sphere()
    rgb = np.full(voxel_coordinates.shape, color, np.uint8)
    data = encode_color(voxel_coordinates, rgb, 28)
    assert len(data) < 20
    assert np.array_equal(decode_color(voxel_coordinates, data), rgb)


def test_raht_codes_largest_coefficient():
    voxel_coordinates = np.repeat([[0, 0, 0], [2**21 - 1] * 3], 2**15, axis=0)
    assert measure_rms_error(voxel_coordinates, (255 * (voxel_coordinates > 0)).astype(np.uint8), 4) < 0.5


def test_raht_quality_and_size_are_monotonic_in_qp():
    voxel_coordinates, rgb = create_colored_sphere()
    qps = [51, 46, 40, 34, 28, 22, 16, 10, 4]
    assert (np.diff([measure_rms_error(voxel_coordinates, rgb, qp) for qp in qps]) < 0).all()
    assert (np.diff([len(encode_color(voxel_coordinates, rgb, qp)) for qp in qps]) > 0).all()


def test_raht_rate_is_similar_on_sparse_points():
    voxel_coordinates, rgb = create_colored_sphere()
    rng = np.random.default_rng(0)
    sparse = 1024 * voxel_coordinates + rng.integers(1024, size=voxel_coordinates.shape)
    assert len(encode_color(sparse, rgb, 28)) < 1.05 * len(encode_color(voxel_coordinates, rgb, 28))


@given(seeds, st.sampled_from([3, 6, 20]))
def test_links_connect_exactly_adjacent_voxels(seed, extent):
    voxel_coordinates = morton_unique(np.random.default_rng(seed).integers(extent, size=(80, 3)))
    *_, (split, _) = iterate_level_splits(voxel_coordinates)
    starts = split.children.link_starts
    rows, links = (
        np.repeat(np.arange(len(voxel_coordinates)), np.diff(starts)),
        split.children.links[: starts[-1]],
    )
    assert np.array_equal(voxel_coordinates[links >> 5] - voxel_coordinates[rows], WINDOW[links & 31])
    assert (
        len(set(zip(rows, links, strict=True)))
        == (np.abs(voxel_coordinates[:, None] - voxel_coordinates).max(axis=2) <= 1).sum()
    )


@given(st.integers(4, 51), st.binary(max_size=300), st.sampled_from([b"", b"\0", b"\xff", b"\x01\x80"]))
def test_decode_color_accepts_random_bytes(qp, noise, filler):
    voxel_coordinates, _ = create_colored_sphere(7)
    with np.errstate(all="raise"):
        assert (
            decode_color(voxel_coordinates, bytes([qp]) + noise + 500 * filler).shape
            == voxel_coordinates.shape
        )


@pytest.mark.parametrize("data", [b"", b"\x03abc", b"\x34abc"])
def test_decode_color_rejects_invalid_qp(data):
    with pytest.raises(StreamError):
        decode_color(np.zeros((1, 3), np.int64), data)


@pytest.mark.parametrize(
    ("voxel_coordinates", "color_count", "qp", "cause"),
    [
        ([[0, 0, 0]], 1, 3, "qp"),
        ([[0, 0, 0]], 1, 22.5, "qp"),
        ([[0, 0, 0]], 2, 22, "shape"),
        ([[-1, 0, 0], [0, 0, 0]], 2, 22, "negative"),
        ([[0, 0, 0], [9, 9, 9], [0, 0, 0]], 3, 22, "Morton order"),
    ],
)
def test_encode_color_rejects_invalid_input(voxel_coordinates, color_count, qp, cause):
    with pytest.raises(PccError, match=cause):
        encode_color(np.array(voxel_coordinates), np.zeros((color_count, 3), np.uint8), qp)


def test_raht_output_matches_golden_hash():
    voxel_coordinates, rgb = create_colored_sphere()
    data = encode_color(voxel_coordinates, rgb, 22)
    assert (
        hashlib.sha256(data + decode_color(voxel_coordinates, data).tobytes()).hexdigest()[:16]
        == "a1feb5943a172c5f"
    )


@pytest.mark.slow
def test_decode_color_is_identical_on_generic_cpu():
    voxel_coordinates, rgb = create_colored_sphere()
    streams = [encode_color(voxel_coordinates, rgb, qp) for qp in (4, 22, 40)]
    streams.append(b"\x16" + np.random.default_rng(0).bytes(3000))
    program = (
        "import pickle, sys; from pcc.attributes.raht import decode_color; "
        "cells, streams = pickle.load(sys.stdin.buffer); "
        "pickle.dump([decode_color(cells, data) for data in streams], sys.stdout.buffer)"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_NUM_THREADS": "1"}
    output = subprocess.check_output(
        [sys.executable, "-c", program], input=pickle.dumps((voxel_coordinates, streams)), env=environment
    )
    assert np.array_equal(pickle.loads(output), [decode_color(voxel_coordinates, data) for data in streams])


@pytest.mark.slow
def test_fit_weights_reduces_stream_size():
    cloud, rng = create_colored_sphere(12), np.random.default_rng(0)
    before = initialize_weights(rng)
    after = fit_weights([cloud], before, 40, 0.01, rng)
    assert len(encode_with_networks(create_network_state(after), *cloud, 22)) < 0.9 * len(
        encode_with_networks(create_network_state(before), *cloud, 22)
    )
