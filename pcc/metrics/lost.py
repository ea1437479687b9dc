"""Lost surface: the parts of the reference with no decoded point nearby."""

import numpy as np

from pcc.errors import require_positive
from pcc.metrics.distance import DirectedDistance
from pcc.metrics.surface import SPACING_RANK
from pcc.utils.dependencies import require_framework

_RADIUS_IN_SPACINGS = 2
_DISPLACEMENT_QUANTILE = 0.9  # of the decoded points' distances to the reference
_MAX_RADIUS_FRACTION = 0.1  # of the reference's longest side; wider gaps always count as lost


def find_lost_points(
    forward: DirectedDistance, backward: DirectedDistance, radius: float | None
) -> tuple[np.ndarray, float]:
    """Return the mask of the reference's lost rows, and the minimum radius that was applied.

    Args:
        forward: The search from the reference into the decoded cloud.
        backward: The opposite search.
        radius: A fixed radius, or None to derive it from the point spacing.
    """
    reference, distances = forward.source, np.sqrt(forward.ties.squared_distances)
    if radius is not None:
        return distances > require_positive("lost_radius (--lost-radius)", radius), float(radius)
    # The radius allows for a coarse cloud and for a displaced one. Unlike a hole, a displacement
    # increases the distances in both directions.
    displacement = float(np.quantile(backward.ties.squared_distances, _DISPLACEMENT_QUANTILE)) ** 0.5
    decoded_radius = min(
        _RADIUS_IN_SPACINGS * max(forward.target.spacing, displacement),
        _MAX_RADIUS_FRACTION * reference.longest_side,
    )
    radius = max(decoded_radius, _RADIUS_IN_SPACINGS * reference.spacing)
    lost_mask = distances > radius
    if lost_mask.any():  # a scan's density falls with range, so the radius follows the local spacing
        farthest = reference.neighbors[:, : SPACING_RANK + 1][lost_mask, -1]
        spacings = np.linalg.norm(reference.xyz[farthest] - reference.xyz[lost_mask], axis=1)
        lost_mask[lost_mask] = distances[lost_mask] > _RADIUS_IN_SPACINGS * spacings
    return lost_mask, radius


def compute_lost_surface(
    forward: DirectedDistance, backward: DirectedDistance, radius: float | None
) -> dict[str, float]:
    """Return the `lost_*` scores. The arguments are those of `find_lost_points`."""
    lost_mask, radius = find_lost_points(forward, backward, radius)
    sizes = _compute_patch_sizes(forward.source.neighbors, lost_mask) if lost_mask.any() else np.zeros(0, int)
    return {
        "lost_share": float(lost_mask.mean()),
        "lost_largest_patch": int(sizes.max(initial=0)) / len(lost_mask),
        "lost_patches": len(sizes),
        "lost_radius": radius,
    }


def _compute_patch_sizes(neighbors: np.ndarray, lost_mask: np.ndarray) -> np.ndarray:
    """Return the size of each connected component of the lost points' neighbor graph."""
    with require_framework():
        from scipy.sparse import csgraph, csr_array

    lost_neighbors = neighbors[lost_mask]
    edge_mask, node_indices = lost_mask[lost_neighbors], np.cumsum(lost_mask, dtype=np.int32) - 1
    columns, ends = node_indices[lost_neighbors[edge_mask]], np.cumsum(edge_mask.sum(axis=1))
    graph = csr_array((np.ones(len(columns), bool), columns, np.append(0, ends)), (len(lost_neighbors),) * 2)
    return np.bincount(csgraph.connected_components(graph, directed=False)[1])
