import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcc.metrics import Surface
from tests.helpers.grid_clouds import grid_clouds


@given(grid_clouds(), st.sampled_from([1, 0.1, 2**19, 1e12]), st.sampled_from(["f4", "f8", ">f4"]))
def test_surface_sorts_and_merges_points(points, scale, dtype):
    points = (points * scale).astype(dtype)
    distinct, counts = np.unique(points.astype(float), axis=0, return_counts=True)
    surface = Surface(points)
    assert np.array_equal(surface.xyz, distinct)
    assert np.array_equal(surface.counts, counts)


@pytest.mark.parametrize(
    ("xyz", "peak"),
    [([[0, 5, 1000], [9, 9, 400]], 1023), ([[-600, 0, 0], [600, 0, 0]], 2047), ([[0, 0, 0.5], [1, 3, 1]], 3)],
)
def test_surface_peak_follows_extent(xyz, peak):
    assert Surface(xyz).peak == peak
