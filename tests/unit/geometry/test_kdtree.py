import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pcc.geometry.kdtree import (
    MAX_DEPTH,
    MAX_TIE_COUNT,
    build_tree,
    find_nearest_rows,
    find_nearest_ties,
    find_rows_near_box,
)
from tests.helpers.grid_clouds import compute_squared_distances, grid_clouds


@given(grid_clouds(), grid_clouds(), st.sampled_from([1, 5, 16, 31]))
def test_find_nearest_rows_matches_stable_sort(points, queries, count):
    expected = np.argsort(compute_squared_distances(queries, points), kind="stable")[:, :count]
    assert np.array_equal(find_nearest_rows(build_tree(points), build_tree(queries), count), expected)


@given(grid_clouds(), grid_clouds())
def test_find_nearest_ties_lists_every_tie(points, queries):
    points = np.unique(points, axis=0)
    ties, table = (
        find_nearest_ties(build_tree(points), build_tree(queries), 1e-8),
        compute_squared_distances(queries, points),
    )
    assert np.array_equal(ties.squared_distances, table.min(axis=1))
    assert np.array_equal(ties.nearest, table.argmin(axis=1))
    expected = np.argwhere(table == table.min(axis=1, keepdims=True)).tolist()
    assert sorted(np.column_stack([ties.sources, ties.targets]).tolist()) == expected


def test_find_nearest_ties_keeps_nearest_at_limit():
    angles = np.linspace(0, 6, 200)
    ring = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    ring[150] *= 1 - 1e-9
    ties = find_nearest_ties(build_tree(ring), build_tree(np.zeros((1, 3))), 1e-8)
    assert len(ties.targets) == MAX_TIE_COUNT
    assert ties.targets[ties.is_exact].tolist() == ties.nearest.tolist() == [150]


@given(grid_clouds(), st.sampled_from([0.5, 3.0, 40.0]))
def test_find_rows_near_box_matches_brute_force(points, radius):
    low, high, rows = np.array([1.0, 0, 2]), np.array([3.0, 0, 9]), np.empty(len(points), np.uint32)
    count = find_rows_near_box(
        build_tree(points), np.append(low, high), radius, np.empty(MAX_DEPTH, np.uint32), rows
    )
    gaps = np.linalg.norm(points - points.clip(low, high), axis=1)
    assert sorted(rows[:count]) == np.flatnonzero(gaps <= radius).tolist()
