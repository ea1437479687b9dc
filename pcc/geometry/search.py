"""Nearest-neighbor queries on arrays of points, for callers that do not reuse a k-d tree."""

import numpy as np

from pcc.errors import PccError
from pcc.geometry.kdtree import KdTree, Ties, build_tree, find_nearest_rows, find_nearest_ties

MAX_COORDINATE = 1e140  # squared distances must stay below the tree's largest search bound


def find_nearest_points(queries: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distance from each query to its nearest point, and the row of that point.

    Args:
        queries: (Q, 3) finite coordinates.
        points: The (N, 3) finite coordinates to search.
    """
    ties = find_nearest_ties(_build_checked_tree(points), _build_checked_tree(queries), 0.0)
    return np.sqrt(ties.squared_distances), ties.nearest


def match_points(first: np.ndarray, second: np.ndarray) -> tuple[Ties, Ties]:
    """Return the nearest points, with all ties, from `first` to `second` and from `second` to `first`."""
    first_tree, second_tree = _build_checked_tree(first), _build_checked_tree(second)
    return find_nearest_ties(second_tree, first_tree, 0.0), find_nearest_ties(first_tree, second_tree, 0.0)


def compute_neighbor_distances(queries: np.ndarray, points: np.ndarray, rank: int) -> np.ndarray:
    """Return the distance from each query to its `rank`-th nearest point, or infinity if there are fewer.

    Args:
        queries: (Q, 3) finite coordinates.
        points: The (N, 3) finite coordinates to search.
        rank: 1 for the nearest point, which is the query itself if that is among `points`.
    """
    if len(points) < rank:
        return np.full(len(queries), np.inf)
    rows = find_nearest_rows(_build_checked_tree(points), _build_checked_tree(queries), rank)[:, -1]
    return np.linalg.norm(points[rows].astype(np.float64) - queries, axis=1)


def _build_checked_tree(xyz: np.ndarray) -> KdTree:
    if len(xyz) == 0:
        raise PccError("a neighbor search needs at least one point")
    if not -MAX_COORDINATE < float(xyz.min()) <= float(xyz.max()) < MAX_COORDINATE:
        raise PccError(f"a neighbor search needs finite coordinates of magnitude below {MAX_COORDINATE:g}")
    return build_tree(xyz)
