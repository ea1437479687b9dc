import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcc.errors import PccError
from pcc.geometry.search import compute_neighbor_distances, find_nearest_points
from tests.helpers.grid_clouds import compute_squared_distances, grid_clouds


@given(grid_clouds(), grid_clouds())
def test_find_nearest_points_matches_brute_force(queries, points):
    expected = np.sqrt(compute_squared_distances(queries, points).min(axis=1))
    distances, rows = find_nearest_points(queries, points)
    assert np.array_equal(distances, expected)
    assert np.array_equal(np.linalg.norm(points[rows] - queries, axis=1), expected)


@given(grid_clouds(), grid_clouds(), st.sampled_from([1, 4, 13]))
def test_compute_neighbor_distances_matches_brute_force(queries, points, rank):
    table = np.sort(np.sqrt(compute_squared_distances(queries, points)), axis=1)
    expected = np.pad(table, ((0, 0), (0, rank)), constant_values=np.inf)[:, rank - 1]
    assert np.array_equal(compute_neighbor_distances(queries, points, rank), expected)


@pytest.mark.parametrize("points", [np.empty((0, 3)), [[0, np.nan, 0]], [[-np.inf, 0, 0]], [[1e200, 0, 0]]])
def test_find_nearest_points_rejects_invalid_points(points):
    with pytest.raises(PccError, match="neighbor search needs"):
        find_nearest_points(np.zeros((1, 3)), np.array(points))
