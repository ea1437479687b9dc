"""PCQM's local surface: z = ax² + by² + cxy + dx + ey + f, in the principal axes of a set of points."""

from typing import Any

import numpy as np

from pcc.geometry.normals import Covariance, Vector, compute_smallest_eigenvector
from pcc.jit import jit_cached, jit_inline, jit_no_alloc

SCRATCH_SHAPE = (9, 7)  # the augmented normal equations, then rows of initial norms, pivots and the solution
SIMD_WIDTH = 8  # loops are padded to a multiple of this with zero-weight points
_INITIAL_NORMS, _PIVOTS, _SOLUTION = 6, 7, 8

# Like `jit_no_alloc`, but sums may be reordered, so the last digits of a score may differ between CPUs.
jit_fastmath: Any = jit_cached(
    nogil=True, error_model="numpy", _nrt=False, fastmath={"reassoc", "contract", "nsz", "nnan"}
)


@jit_no_alloc
def fit_quadric(points: np.ndarray, count: int, scratch: np.ndarray) -> tuple[Vector, float]:
    """Fit a quadric, and return the projection of the origin onto it and the mean curvature there.

    Args:
        points: The rows x, y, z and weight, with SIMD_WIDTH spare columns for padding.
        count: The number of filled columns.
        scratch: A float64 buffer of SCRATCH_SHAPE.
    """
    for row in range(4):
        for lane in range(SIMD_WIDTH):
            points[row, np.uint64(count + lane)] = 0.0
    padded_count = (count + SIMD_WIDTH - 1) & -SIMD_WIDTH
    covariance = _compute_scaled_covariance(points, padded_count)
    normal = compute_smallest_eigenvector(covariance)
    first, second = _compute_tangents(covariance, normal)
    _build_normal_equations(points, padded_count, first, second, normal, scratch)
    _solve_system(scratch)
    a, b, c, d, e, f = scratch[_SOLUTION, :6]
    slope = 1 + d * d + e * e
    curvature = ((1 + d * d) * b + (1 + e * e) * a - c * d * e) / (slope * np.sqrt(slope))
    return (f * normal[0], f * normal[1], f * normal[2]), curvature


@jit_fastmath
def _compute_scaled_covariance(points: np.ndarray, count: int) -> Covariance:
    """Return the covariance times the squared weight, which is exact on a grid, where axes often tie."""
    n = sx = sy = sz = xx = yy = zz = xy = xz = yz = 0.0
    for j in range(count):
        x, y, z, weight = points[0, j], points[1, j], points[2, j], points[3, j]
        wx, wy, wz = weight * x, weight * y, weight * z
        n, sx, sy, sz = n + weight, sx + wx, sy + wy, sz + wz
        xx, yy, zz, xy, xz, yz = xx + wx * x, yy + wy * y, zz + wz * z, xy + wx * y, xz + wx * z, yz + wy * z
    return (
        n * xx - sx * sx,
        n * yy - sy * sy,
        n * zz - sz * sz,
        n * xy - sx * sy,
        n * xz - sx * sz,
        n * yz - sy * sz,
    )


@jit_fastmath
def _build_normal_equations(
    points: np.ndarray, count: int, first: Vector, second: Vector, normal: Vector, system: np.ndarray
) -> None:
    """mij sums x^i y^j, and zij sums z times that."""
    m00 = m10 = m01 = m20 = m11 = m02 = m30 = m21 = m12 = m03 = m40 = m31 = m22 = m13 = m04 = 0.0
    z00 = z10 = z01 = z20 = z11 = z02 = 0.0
    for j in range(count):
        point, w = (points[0, j], points[1, j], points[2, j]), points[3, j]
        x, y, z = _dot(point, first), _dot(point, second), _dot(point, normal)
        wx, wy, xx, yy = w * x, w * y, x * x, y * y
        wxx, wxy, wyy = wx * x, wx * y, wy * y
        m00, m10, m01, m20, m11, m02 = m00 + w, m10 + wx, m01 + wy, m20 + wxx, m11 + wxy, m02 + wyy
        m30, m21, m12, m03 = m30 + wxx * x, m21 + wxx * y, m12 + wyy * x, m03 + wyy * y
        m40, m31, m22, m13, m04 = (
            m40 + wxx * xx,
            m31 + wxy * xx,
            m22 + wxx * yy,
            m13 + wxy * yy,
            m04 + wyy * yy,
        )
        z00, z10, z01 = z00 + w * z, z10 + wx * z, z01 + wy * z
        z20, z11, z02 = z20 + wxx * z, z11 + wxy * z, z02 + wyy * z
    rows = (
        (m40, m22, m31, m30, m21, m20, z20),
        (m22, m04, m13, m12, m03, m02, z02),
        (m31, m13, m22, m21, m12, m11, z11),
        (m30, m12, m21, m20, m11, m10, z10),
        (m21, m03, m12, m11, m02, m01, z01),
        (m20, m02, m11, m10, m01, m00, z00),
    )
    for row in range(6):
        for column in range(7):
            system[row, column] = rows[row][column]


@jit_inline
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@jit_inline
def _compute_tangents(covariance: Covariance, normal: Vector) -> tuple[Vector, Vector]:
    """Return the two major principal axes: a basis of the tangent plane, rotated to be uncorrelated."""
    (xx, yy, zz, xy, xz, yz), (x, y, z) = covariance, normal
    u = (-y, x, 0.0) if abs(z) < 0.7 else (0.0, -z, y)
    length = np.sqrt(_dot(u, u))
    u = u[0] / length, u[1] / length, u[2] / length
    v = y * u[2] - z * u[1], z * u[0] - x * u[2], x * u[1] - y * u[0]
    along_u = _dot((xx, xy, xz), u), _dot((xy, yy, yz), u), _dot((xz, yz, zz), u)
    along_v = _dot((xx, xy, xz), v), _dot((xy, yy, yz), v), _dot((xz, yz, zz), v)
    half_difference, off_diagonal = (_dot(along_u, u) - _dot(along_v, v)) / 2, _dot(along_u, v)
    root = np.sqrt(half_difference * half_difference + off_diagonal * off_diagonal)
    cos, sin = (
        (root + half_difference, off_diagonal)
        if half_difference >= 0
        else (off_diagonal, root - half_difference)
    )
    length = np.sqrt(cos * cos + sin * sin)
    cos, sin = (cos / length, sin / length) if length else (1.0, 0.0)
    return (
        (cos * u[0] + sin * v[0], cos * u[1] + sin * v[1], cos * u[2] + sin * v[2]),
        (cos * v[0] - sin * u[0], cos * v[1] - sin * u[1], cos * v[2] - sin * u[2]),
    )


@jit_no_alloc
def _solve_system(system: np.ndarray) -> None:
    """Eliminate the largest column first, as pivoted QR does. Linearly dependent columns get zero."""
    max_diagonal = 0.0
    for row in range(6):
        system[_INITIAL_NORMS, row], system[_SOLUTION, row] = system[row, row], 0.0
        max_diagonal = max(max_diagonal, system[row, row])
    rank, used_mask = 0, 0
    while rank < 6:
        pivot, pivot_value = -1, 1e-26 * max_diagonal
        for row in range(6):
            if not used_mask >> row & 1 and system[row, row] > max(
                pivot_value, 1e-12 * system[_INITIAL_NORMS, row]
            ):
                pivot, pivot_value = row, system[row, row]
        if pivot < 0:
            break
        system[_PIVOTS, rank], rank, used_mask, inverse = (
            pivot,
            rank + 1,
            used_mask | 1 << pivot,
            1 / pivot_value,
        )
        for row in range(6):
            factor = 0.0 if used_mask >> row & 1 else system[row, pivot] * inverse
            for column in range(7):
                system[row, column] -= factor * system[pivot, column]
    for step in range(rank - 1, -1, -1):
        pivot = int(system[_PIVOTS, step])
        residual = system[pivot, 6]
        for column in range(6):
            residual -= system[pivot, column] * system[_SOLUTION, column]
        system[_SOLUTION, pivot] = residual / system[pivot, pivot]
