"""Each method of coding an integer channel, and the neighbor search."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from pcc.attributes.lossless import channels
from pcc.attributes.lossless.neighbors import find_causal_neighbors
from pcc.bitstream.primitives import ByteReader
from pcc.geometry.morton import morton_unique
from pcc.testing import sphere


@pytest.mark.parametrize("method", range(5))
@given(st.integers(0, 999), st.integers(1, 55), st.integers(1, 300))
def test_channel_method_round_trips(method, seed, bits, row_count):
    rng = np.random.default_rng(seed)
    max_value = (
        2 ** (min(bits, 8) if method in (channels.CATEGORICAL, channels.SPATIAL_CATEGORICAL) else bits) - 1
    )
    points = channels.MortonOrderedPoints(rng.integers(2 ** rng.integers(1, 40), size=(row_count, 3)))
    columns = (
        rng.integers(max_value + 1, size=row_count),
        rng.choice([0, max_value], row_count),
        np.arange(row_count) * 3 % (max_value + 1),
    )
    channels.encode_channels(
        encoded := [channels.IntegerChannel(column.copy(), max_value, method) for column in columns], points
    )
    decoded = [
        channels.IntegerChannel.from_reader(ByteReader(channel.to_bytes()), row_count, max_value)
        for channel in encoded
    ]
    channels.decode_channels(decoded, points)
    assert np.array_equal([channel.values for channel in decoded], columns)


def test_choose_methods_selects_matching_model():
    rng = np.random.default_rng(0)
    xyz = rng.permutation(sphere(25))
    wave = np.rint(1000 * np.sin(xyz[:, 0] / 9) + 1000).astype(int)
    classes = np.array([3, 200, 41, 90])[(xyz[:, 0] // 9 + xyz[:, 1] // 7) % 4]
    timestamps = np.arange(len(xyz)) * 50 + rng.integers(3, size=len(xyz))
    encoded = [channels.IntegerChannel(column, int(column.max())) for column in (wave, classes, timestamps)]
    channels.choose_methods(encoded, channels.MortonOrderedPoints(xyz))
    assert [channel.method for channel in encoded] == [
        channels.SPATIAL,
        channels.SPATIAL_CATEGORICAL,
        channels.SEQUENTIAL,
    ]


def test_causal_neighbors_are_nearest_earlier_points():
    voxel_coordinates = morton_unique(sphere(12))
    distances = cdist(voxel_coordinates, voxel_coordinates) + np.triu(
        np.full((len(voxel_coordinates),) * 2, np.inf)
    )
    neighbor_distances = np.take_along_axis(distances, find_causal_neighbors(voxel_coordinates), axis=1)[1:]
    assert np.isfinite(neighbor_distances).all()
    assert (neighbor_distances[:, 0] == distances[1:].min(axis=1)).mean() > 0.99
    assert (neighbor_distances[:, :3] == np.sort(distances[1:])[:, :3]).mean() > 0.95
