"""Motion compensation: a pose that is piecewise linear in the time within the sweep."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pcc.jit import jit_inline, jit_no_alloc
from pcc.sensor.trigonometry import compute_arctangent, compute_azimuths

BY_AZIMUTH = 0
"""The `rows_per_firing` of a motion whose time is atan2(y, x) / 2 pi of the uncompensated point."""
MAX_KNOT_COUNT = 128

type Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Motion:
    """The pose of the sensor over a sweep.

    Attributes:
        rows_per_firing: The time of a row is `row // rows_per_firing`, unless this is `BY_AZIMUTH`.
        knots: (K,) increasing times, with K >= 2. K is 0 for a sweep without motion compensation.
        poses: (K, 6) rotation vectors in radians and translations in meters, at the knots.
    """

    rows_per_firing: int
    knots: np.ndarray
    poses: np.ndarray

    @property
    def is_static(self) -> bool:
        return len(self.knots) == 0

    @property
    def is_by_azimuth(self) -> bool:
        return not self.is_static and self.rows_per_firing == BY_AZIMUTH

    @property
    def is_by_firing(self) -> bool:
        return not self.is_static and self.rows_per_firing != BY_AZIMUTH

    def insert_knots(self, times: np.ndarray) -> Self:
        """Return the same motion by firing with more knots, at the integers nearest to `times`."""
        knots = np.union1d(self.knots, np.rint(times))
        poses = np.column_stack([np.interp(knots, self.knots, column) for column in self.poses.T])
        return replace(self, knots=knots, poses=poses)


NO_MOTION = Motion(BY_AZIMUTH, np.zeros(0), np.zeros((0, 6)))


def create_azimuth_motion(pose_per_revolution: np.ndarray) -> Motion:
    """Return the motion that is proportional to the azimuth, and zero along the x axis."""
    knots = np.array([-0.5, 0.5])
    return Motion(BY_AZIMUTH, knots, knots[:, None] * pose_per_revolution)


def compute_times(motion: Motion, points: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """Return the (N,) times of uncompensated `points`, whose `rows` default to 0 to N - 1."""
    if motion.is_by_azimuth:
        times = compute_azimuths(points)
        times *= 0.5 / math.pi
        return times
    if motion.is_static:
        return np.zeros(len(points))
    return ((np.arange(len(points)) if rows is None else rows) // motion.rows_per_firing).astype(np.float64)


def apply_motion(motion: Motion, points: np.ndarray) -> np.ndarray:
    """Return the motion-compensated coordinates of (N, 3) float64 `points`, bit-exact on every machine."""
    if motion.is_static:
        return points
    output, times = np.empty(points.shape), compute_times(motion, points)
    if motion.is_by_azimuth:
        _apply_by_azimuth(tuple(2 * motion.poses[1]), times, points.reshape(-1), output.reshape(-1))
    else:
        _transform_by_firing(motion.knots, motion.poses, False, times, points, output)
    return output


def invert_motion(
    motion: Motion, points: np.ndarray, times: np.ndarray, is_close: bool = False
) -> np.ndarray:
    """Undo `apply_motion`.

    A time by azimuth depends on the result. Newton's method refines `times` in place, on the side of the seam
    where each starts. `is_close` says that they are already within about 0.001.
    """
    if motion.is_static:
        return points
    output = np.empty(points.shape)
    if motion.is_by_firing:
        _transform_by_firing(motion.knots, motion.poses, True, times, points, output)
        return output
    rate = 2 * motion.poses[1]
    for _ in range(1 if is_close else 2 + (np.abs(rate).max() > 1.5)):
        _invert_by_azimuth(tuple(rate), times, points.reshape(-1), output.reshape(-1))
    return output


@jit_inline
def locate_segment(knots: np.ndarray, time: float) -> tuple[int, float]:
    """Return the index of the knot before `time`, and the interpolation weight of the knot after it."""
    low, high = 0, len(knots) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if knots[middle] <= time else (low, middle)
    return low, (time - knots[low]) / (knots[high] - knots[low])


@jit_inline
def _interpolate_vector(poses: np.ndarray, knot: int, weight: float, column: int) -> Vector:
    return (
        poses[knot, column] + weight * (poses[knot + 1, column] - poses[knot, column]),
        poses[knot, column + 1] + weight * (poses[knot + 1, column + 1] - poses[knot, column + 1]),
        poses[knot, column + 2] + weight * (poses[knot + 1, column + 2] - poses[knot, column + 2]),
    )


@jit_inline
def _rotate_point(rotation: Vector, x: float, y: float, z: float) -> Vector:
    """Rodrigues' formula, with series in the squared angle that are exact to 1e-14 below 0.1 radians."""
    a, b, c = rotation
    square = a * a + b * b + c * c
    first = 1 + square * (-1 / 6 + square * (1 / 120 - square * (1 / 5040)))
    second = 0.5 + square * (-1 / 24 + square * (1 / 720 - square * (1 / 40320)))
    u, v, w = b * z - c * y, c * x - a * z, a * y - b * x
    return (
        x + (first * u + second * (b * w - c * v)),
        y + (first * v + second * (c * u - a * w)),
        z + (first * w + second * (a * v - b * u)),
    )


@jit_no_alloc
def _transform_by_firing(
    knots: np.ndarray,
    poses: np.ndarray,
    is_inverse: bool,
    times: np.ndarray,
    points: np.ndarray,
    output: np.ndarray,
) -> None:
    for row in range(len(points)):
        knot, weight = locate_segment(knots, times[row])
        a, b, c = _interpolate_vector(poses, knot, weight, 0)
        u, v, w = _interpolate_vector(poses, knot, weight, 3)
        x, y, z = points[row, 0], points[row, 1], points[row, 2]
        if is_inverse:
            output[row, 0], output[row, 1], output[row, 2] = _rotate_point((-a, -b, -c), x - u, y - v, z - w)
        else:
            x, y, z = _rotate_point((a, b, c), x, y, z)
            output[row, 0], output[row, 1], output[row, 2] = x + u, y + v, z + w


# The next two kernels take flat coordinates, whose constant stride lets them vectorize.
@jit_no_alloc
def _apply_by_azimuth(rate: tuple, times: np.ndarray, points: np.ndarray, output: np.ndarray) -> None:
    a, b, c, u, v, w = rate
    for row in range(len(times)):
        time, x, y, z = times[row], points[3 * row], points[3 * row + 1], points[3 * row + 2]
        x, y, z = _rotate_point((time * a, time * b, time * c), x, y, z)
        output[3 * row], output[3 * row + 1], output[3 * row + 2] = x + time * u, y + time * v, z + time * w


@jit_no_alloc
def _invert_by_azimuth(rate: tuple, times: np.ndarray, points: np.ndarray, output: np.ndarray) -> None:
    a, b, c, u, v, w = rate
    for row in range(len(times)):
        time, x, y, z = times[row], points[3 * row], points[3 * row + 1], points[3 * row + 2]
        x, y, z = _rotate_point((-time * a, -time * b, -time * c), x - time * u, y - time * v, z - time * w)
        dx, dy, dz = c * y - b * z - u, a * z - c * x - v, b * x - a * y - w  # with respect to time
        error, square = compute_arctangent(y, x) * (0.5 / math.pi) - time, 2 * math.pi * (x * x + y * y)
        step = (error - np.rint(error)) * square / (square - (x * dy - y * dx) + 1e-30)
        times[row] = time + step
        output[3 * row], output[3 * row + 1], output[3 * row + 2] = (
            x + step * dx,
            y + step * dy,
            z + step * dz,
        )
