"""Javaheri, Brites, Pereira and Ascenso, "A Point-to-Distribution Joint Geometry and Color Metric", 2021."""

import numpy as np

from pcc.geometry.kdtree import map_chunks_parallel
from pcc.geometry.normals import compute_covariance
from pcc.jit import jit_no_alloc
from pcc.metrics.colors import convert_to_yuv
from pcc.metrics.distance import DirectedDistance

_NEIGHBOR_COUNT = 31
_MIN_DETERMINANT = 1e-6  # a covariance with a smaller determinant is degenerate, on a grid of step 1


def compute_p2d(forward: DirectedDistance, backward: DirectedDistance) -> dict[str, float]:
    """Return the joint, geometry and luma scores, each in its worse direction.

    Args:
        forward: The search from the reference into the decoded cloud.
        backward: The opposite search.
    """
    unit = forward.source.spacing or 1.0
    backward_distances = _compute_mean_distances(backward, unit)
    backward.release_neighbors()
    distances = np.array([_compute_mean_distances(forward, unit), backward_distances])
    geometry, luma = distances.max(axis=0).tolist()
    return {"p2d": float(distances.mean(axis=1).max()), "p2d_geometry": geometry, "p2d_luma": luma}


def _compute_mean_distances(direction: DirectedDistance, unit: float) -> tuple[float, float]:
    """Return the mean Mahalanobis distances of geometry and of luma."""
    source, target, table = direction.source, direction.target, direction.find_neighbors(_NEIGHBOR_COUNT)
    source_luma, target_luma = (convert_to_yuv(surface.get_colors())[0] for surface in (source, target))
    geometry, luma = np.empty((2, len(table)))
    min_determinant = (
        _MIN_DETERMINANT * min(unit, 1.0) ** 6
    )  # unscaled, it would reject all of a scan in meters

    def measure_chunk(rows: slice) -> None:
        _compute_geometry_distances(
            source.xyz[rows], target.xyz, table[rows], min_determinant, geometry[rows]
        )
        _compute_luma_distances(source_luma[rows], target_luma, table[rows], luma[rows])

    map_chunks_parallel(measure_chunk, len(table))
    is_degenerate, nearest = np.isnan(geometry), np.sqrt(direction.ties.squared_distances)
    if is_degenerate.all():
        geometry = nearest / unit
    elif is_degenerate.any():
        fractions = (nearest[is_degenerate] - nearest.min()) / (np.ptp(nearest) or 1.0)
        geometry[is_degenerate] = (
            np.nanmin(geometry) + (np.nanmax(geometry) - np.nanmin(geometry)) * fractions
        )
    return float(geometry.mean()), float(luma.mean())


@jit_no_alloc
def _compute_geometry_distances(
    points: np.ndarray, xyz: np.ndarray, table: np.ndarray, min_determinant: float, distances: np.ndarray
) -> None:
    for row in range(len(table)):
        center, (xx, yy, zz, xy, xz, yz) = compute_covariance(xyz, table[row])
        x, y, z = points[row, 0] - center[0], points[row, 1] - center[1], points[row, 2] - center[2]
        # The adjugate of the covariance, in the same layout.
        axx, ayy, azz = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
        axy, axz, ayz = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
        determinant = xx * axx + xy * axy + xz * axz
        quadratic_form = (
            axx * x * x + ayy * y * y + azz * z * z + 2 * (axy * x * y + axz * x * z + ayz * y * z)
        )
        is_regular = determinant >= max(
            min_determinant, 1e-13 * xx * yy * zz
        )  # the second bound is rounding noise
        distances[row] = np.sqrt(max(quadratic_form, 0.0) / determinant) if is_regular else np.nan


@jit_no_alloc
def _compute_luma_distances(
    source_luma: np.ndarray, target_luma: np.ndarray, table: np.ndarray, distances: np.ndarray
) -> None:
    count = table.shape[1]
    for row in range(len(table)):
        first, total, squares = np.float64(target_luma[table[row, 0]]), 0.0, 0.0
        for column in range(count):
            offset = target_luma[table[row, column]] - first
            total, squares = total + offset, squares + offset * offset
        mean = total / count
        if squares == 0:
            distances[row] = source_luma[row] != first
        else:
            distances[row] = abs(source_luma[row] - first - mean) / np.sqrt(squares / count - mean * mean)
