"""Normal estimation: local plane fits, oriented consistently along the surface."""

from typing import Any

import numpy as np

from pcc.geometry.kdtree import get_point, map_chunks_parallel
from pcc.jit import jit_inline, jit_no_alloc

NEIGHBOR_COUNT = 16
_EDGES_PER_POINT = 8  # nearest neighbors to which a sign may propagate
_ANGLE_BIN_COUNT = 12  # few bins keep the edges nearly in memory order, which reduces cache misses

Vector = tuple[float, float, float]
Covariance = tuple[float, float, float, float, float, float]  # a covariance's xx, yy, zz, xy, xz and yz


def estimate_normals(xyz: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """Return (N, 3) unit normals. Each connected component faces outwards on average.

    Args:
        xyz: (N, 3) float64 coordinates.
        neighbors: The (N, K) rows of each point's nearest neighbors, the point itself first.
    """
    normals = fit_plane_normals(xyz, neighbors)
    angle_bins = np.empty((len(xyz), _EDGES_PER_POINT), np.uint8)
    map_chunks_parallel(
        lambda rows: _quantize_edge_angles(normals, neighbors, rows.start, rows.stop, angle_bins), len(xyz)
    )
    edges = np.empty(angle_bins.size, np.uint32 if angle_bins.size < 2**32 else np.int64)
    _sort_edges_by_angle(angle_bins.ravel(), np.zeros(_ANGLE_BIN_COUNT + 1, np.int64), edges)
    components, signs = np.arange(len(xyz), dtype=np.uint32), np.ones(len(xyz), np.int8)
    _propagate_signs(normals, neighbors, edges, components, signs)
    center = np.array([column.mean() for column in xyz.T])
    radial_sums = np.bincount(components, signs * np.einsum("ij,ij->i", normals, xyz - center))
    normals *= np.where(radial_sums[components] < 0, -signs, signs)[:, None]
    return normals


def fit_plane_normals(xyz: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """Return the (N, 3) unoriented unit normals of planes fitted to the (N, K) `neighbors` rows of `xyz`."""
    normals = np.empty((len(neighbors), 3))
    map_chunks_parallel(lambda rows: _fit_planes(xyz, neighbors[rows], normals[rows]), len(normals))
    return normals


@jit_no_alloc
def _fit_planes(xyz: np.ndarray, neighbors: np.ndarray, normals: np.ndarray) -> None:
    for row in range(len(neighbors)):
        normals[row, 0], normals[row, 1], normals[row, 2] = compute_smallest_eigenvector(
            compute_covariance(xyz, neighbors[row])[1]
        )


@jit_inline
def compute_covariance(xyz: np.ndarray, rows: np.ndarray) -> tuple[Vector, Covariance]:
    """Return the mean and the covariance of `xyz[rows]`."""
    sx = sy = sz = xx = yy = zz = xy = xz = yz = 0.0
    x0, y0, z0 = get_point(xyz, rows[0])
    for row in rows:
        x, y, z = xyz[row, 0] - x0, xyz[row, 1] - y0, xyz[row, 2] - z0
        sx, sy, sz = sx + x, sy + y, sz + z
        xx, yy, zz, xy, xz, yz = xx + x * x, yy + y * y, zz + z * z, xy + x * y, xz + x * z, yz + y * z
    n = len(rows)
    x, y, z = sx / n, sy / n, sz / n
    covariance = (
        xx / n - x * x,
        yy / n - y * y,
        zz / n - z * z,
        xy / n - x * y,
        xz / n - x * z,
        yz / n - y * z,
    )
    return (x0 + x, y0 + y, z0 + z), covariance


@jit_no_alloc
def compute_smallest_eigenvector(covariance: Covariance) -> Vector:
    """Return the unit eigenvector of the smallest eigenvalue of `covariance`.

    It is computed in closed form, because LAPACK takes ten times longer on a 3x3 matrix.
    """
    xx, yy, zz, xy, xz, yz = covariance
    mean = (xx + yy + zz) / 3
    xx, yy, zz = xx - mean, yy - mean, zz - mean
    scale = np.sqrt((xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz)) / 6)
    if scale == 0:
        return 0.0, 0.0, 1.0
    xx, yy, zz, xy, xz, yz = xx / scale, yy / scale, zz / scale, xy / scale, xz / scale, yz / scale
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    min_eigenvalue = 2 * np.cos(np.arccos(min(max(determinant / 2, -1.0), 1.0)) / 3 + 2 * np.pi / 3)
    xx, yy, zz = xx - min_eigenvalue, yy - min_eigenvalue, zz - min_eigenvalue
    # The eigenvector is orthogonal to every row of the shifted matrix. For collinear points the rows are
    # parallel, and the last three candidates give an arbitrary direction orthogonal to the line.
    nx, ny, nz, max_squared_norm = 0.0, 0.0, 1.0, 0.0
    for a, b, c in (
        (xy * yz - xz * yy, xz * xy - xx * yz, xx * yy - xy * xy),
        (xy * zz - xz * yz, xz * xz - xx * zz, xx * yz - xy * xz),
        (yy * zz - yz * yz, yz * xz - xy * zz, xy * yz - yy * xz),
        (-1e-6 * xy, 1e-6 * xx, 0.0),
        (0.0, -1e-6 * yz, 1e-6 * yy),
        (1e-6 * zz, 0.0, -1e-6 * xz),
    ):
        squared_norm = a * a + b * b + c * c
        if squared_norm > max_squared_norm:
            nx, ny, nz, max_squared_norm = a, b, c, squared_norm
    length = np.sqrt(max_squared_norm)
    return nx / length, ny / length, nz / length


@jit_inline
def _compute_cosine(normals: np.ndarray, a: int, b: int) -> float:
    return normals[a, 0] * normals[b, 0] + normals[a, 1] * normals[b, 1] + normals[a, 2] * normals[b, 2]


@jit_inline
def _get_edge_target(neighbors: np.ndarray, row: int, edge: int) -> int:
    return neighbors[row, min(edge + 1, neighbors.shape[1] - 1)]


@jit_no_alloc
def _quantize_edge_angles(
    normals: np.ndarray, neighbors: np.ndarray, start: int, stop: int, angle_bins: np.ndarray
) -> None:
    """Quantize the angle between the normals of each edge, so that edges can be sorted in linear time."""
    for row in range(start, stop):
        for edge in range(_EDGES_PER_POINT):
            cosine = _compute_cosine(normals, row, _get_edge_target(neighbors, row, edge))
            angle_bins[row, edge] = (_ANGLE_BIN_COUNT - 0.5) * np.sqrt(max(1 - abs(cosine), 0.0))


@jit_no_alloc
def _sort_edges_by_angle(angle_bins: np.ndarray, starts: np.ndarray, order: np.ndarray) -> None:
    for angle_bin in angle_bins:
        starts[angle_bin + 1] += 1
    for angle_bin in range(_ANGLE_BIN_COUNT):
        starts[angle_bin + 1] += starts[angle_bin]
    for edge in range(len(angle_bins)):
        order[starts[angle_bins[edge]]] = edge
        starts[angle_bins[edge]] += 1


@jit_no_alloc
def _propagate_signs(
    normals: np.ndarray, neighbors: np.ndarray, edges: np.ndarray, parents: np.ndarray, signs: np.ndarray
) -> None:
    """Orient normals along a minimum spanning tree (Hoppe et al., 1992), built with union-find.

    On return, `parents` holds each point's root, and `signs` its sign relative to that root.
    """
    for edge in edges:
        a = np.uint32(edge // _EDGES_PER_POINT)
        b = _get_edge_target(neighbors, a, edge % _EDGES_PER_POINT)
        if parents[a] == parents[b]:
            continue
        (root_a, sign_a), (root_b, sign_b) = _find_root(parents, signs, a), _find_root(parents, signs, b)
        if root_a != root_b:
            child = max(root_a, root_b)
            parents[child] = min(root_a, root_b)
            signs[child] = sign_a * sign_b * (1 if _compute_cosine(normals, a, b) >= 0 else -1)
    for row in range(len(normals)):
        parents[row], signs[row] = _find_root(parents, signs, np.uint32(row))


@jit_inline
def _find_root(parents: np.ndarray, signs: np.ndarray, row: Any) -> tuple[int, int]:
    """Return the root of `row` and its sign relative to the root. `signs` are relative to the parents."""
    sign = 1
    while parents[row] != row:
        signs[row] *= signs[parents[row]]
        parents[row] = parents[parents[row]]
        sign *= signs[row]
        row = parents[row]
    return row, sign
