"""Robust Gauss-Newton fitting of calibrations and motion to a sample of each laser's rows.

Residuals are taken in each ray's frame: vertical needs no lattice, lateral needs the azimuth lattice, and
radial the range lattice. Only the encoder runs this, so it need not be bit-exact.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from pcc.jit import jit_inline, jit_no_alloc
from pcc.sensor.model import (
    AZIMUTH_OFFSET,
    ELEVATION,
    ELEVATION_COSINE,
    ELEVATION_SINE,
    LATERAL_OFFSET,
    RANGE_OFFSET,
    VERTICAL_OFFSET,
    SensorModel,
)
from pcc.sensor.motion import Motion, compute_times, create_azimuth_motion, invert_motion, locate_segment
from pcc.sensor.trigonometry import compute_azimuths

RUN_LENGTH = 4
"""A sample consists of runs of this many consecutive rows of one laser."""
VERTICAL, LATERAL, RADIAL = range(3)
# Planes of `measure_sample`. The first three are the point before motion compensation.
TIME, PLANAR, DISTANCE, AZIMUTH, HEIGHT_ERROR, _COSINE, _SINE = range(3, 10)

_MAX_AZIMUTH_TIME = 0.47  # nearer to the seam, a point may come from either side
CALIBRATION_UNITS = np.array([180 / math.pi, 180 / math.pi, 1, 1, 1])  # per radian or meter
_CALIBRATION_DAMPING = np.array([1e2, 1e2, 1e2, 1e4, 1e4])  # inverse variances of a step
_POSE_DAMPING = np.array([1e4, 1e4, 1e4, 1.0, 1.0, 1.0])
_ACCELERATION_SCALE = np.array([3e-3, 3e-3, 3e-2, 3e-2, 3e-2, 1e-2])  # change of the pose per sweep
_POSITION_NOISE = 2e-5  # meters


@dataclass(frozen=True)
class Sample:
    """S rows of each of L lasers. A laser with fewer rows repeats them.

    Attributes:
        rows: (L, S) int64.
        points: (L, S, 3) meters.
        row_counts: (L,) the number of rows that each laser has in the sweep.
        position_rows: Rows that hold the sensor's position, which constrain a motion by firing.
        positions: Their (P, 3) meters.
    """

    rows: np.ndarray
    points: np.ndarray
    row_counts: np.ndarray
    position_rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    positions: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))


@dataclass(frozen=True)
class Estimate:
    """A model and how well it fits.

    Attributes:
        model: The model so far.
        free_columns: The calibration columns that are fitted. The others keep their values.
        residual_types: The residuals that are minimized.
        is_precise: Errors are float rounding, and so proportional to the range.
        noise: The robust standard deviation of the vertical residual, in meters.
        standard_errors: (L, 5), in the units of the calibration.
    """

    model: SensorModel
    free_columns: tuple[int, ...]
    residual_types: tuple[int, ...] = (VERTICAL,)
    is_precise: bool = False
    noise: float = math.inf
    standard_errors: np.ndarray = field(default_factory=lambda: np.zeros((0, 5)))


def draw_sample(points: np.ndarray, labels: np.ndarray, size: int) -> Sample:
    """Spread about `size` rows evenly over the distinct non-negative `labels`, in increasing order."""
    order = np.argsort(labels.astype(np.int16, copy=False), kind="stable")
    bounds = np.searchsorted(labels[order], np.arange(labels.max() + 2, dtype=labels.dtype))
    counts = np.diff(bounds)
    starts, counts = bounds[:-1][counts > 0, None], counts[counts > 0, None]
    run_count = max(min(size // len(counts), int(counts.max())) // RUN_LENGTH, 8)
    phases = np.arange(len(counts))[:, None] * 0.618 % 1  # staggered, so that the runs cover every firing
    first = ((np.arange(run_count) + phases) / run_count * np.maximum(counts - RUN_LENGTH, 1)).astype(
        np.int64
    )
    offsets = (first[..., None] + np.arange(RUN_LENGTH)).reshape(len(counts), -1)
    rows = order[starts + offsets % counts]
    return Sample(rows, points.take(rows, axis=0), counts[:, 0])


def measure_sample(model: SensorModel, sample: Sample) -> np.ndarray:
    """Return (10, L, S) measurements; see the plane constants. `AZIMUTH` and `DISTANCE` omit the offsets."""
    measurements = np.empty((10, *sample.rows.shape))
    points = sample.points.reshape(-1, 3)
    times = compute_times(model.motion, points, sample.rows.ravel())
    points = invert_motion(model.motion, points, times)
    measurements[TIME] = times.reshape(sample.rows.shape)
    measurements[AZIMUTH] = compute_azimuths(points).reshape(sample.rows.shape)
    _measure_points(model.laser_table, points.reshape(sample.points.shape), measurements)
    return measurements


def compute_residuals(model: SensorModel, measurements: np.ndarray, types: tuple[int, ...]) -> np.ndarray:
    """Return the (len(types), L, S) distances in meters to the model's nearest point."""
    residuals = np.empty((len(types), *measurements.shape[1:]))
    for output, residual_type in zip(residuals, types, strict=True):
        if residual_type == VERTICAL:
            output[:] = measurements[HEIGHT_ERROR]
        elif residual_type == LATERAL:
            output[:] = wrap_to_step(measurements[AZIMUTH], model.azimuth_step) * measurements[PLANAR]
        else:
            output[:] = wrap_to_step(measurements[DISTANCE], model.range_step)
    return residuals


def wrap_to_step(values: np.ndarray, step: float) -> np.ndarray:
    return values - step * np.rint(values / step)


def find_unambiguous_rows(motion: Motion, measurements: np.ndarray) -> np.ndarray:
    """Return an (L, S) mask without the points near the seam of a motion by azimuth."""
    return np.abs(measurements[TIME]) < (_MAX_AZIMUTH_TIME if motion.is_by_azimuth else math.inf)


def estimate_deviation(residuals: np.ndarray) -> np.ndarray:
    """Return a robust standard deviation along the last axis."""
    return 1.48 * np.sort(np.abs(residuals, dtype=np.float32))[..., residuals.shape[-1] // 2].astype(
        np.float64
    )


def interpolate_basis(knots: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the (..., K) interpolation weights of `knots` at `times`."""
    return np.stack([np.interp(times, knots, unit_vector) for unit_vector in np.eye(len(knots))], axis=-1)


def refine_estimate(estimate: Estimate, sample: Sample, max_iterations: int) -> Estimate:
    """Iterate until the parameters move by less than their standard errors."""
    model, types = estimate.model, estimate.residual_types
    is_free = np.isin(np.arange(5), estimate.free_columns)
    repetition = np.maximum(sample.rows.shape[1] / sample.row_counts, 1)[:, None]
    for _ in range(max_iterations):
        measurements = measure_sample(model, sample)
        residuals = compute_residuals(model, measurements, types)
        if estimate.is_precise:
            distance = np.abs(measurements[DISTANCE]) + 1e-3
            scales = np.maximum(estimate_deviation(residuals / distance), 1e-8)[..., None] * distance
        else:
            deviations = estimate_deviation(residuals)
            floors = np.maximum(np.sort(deviations)[:, deviations.shape[1] // 2, None], 1e-8)
            scales = np.maximum(deviations, floors)[..., None]
        weights = find_unambiguous_rows(model.motion, measurements) / repetition
        weights = weights / (scales * scales + residuals * residuals / 6) * (np.abs(residuals) < 30 * scales)
        model, standard_errors, step_size = _take_step(
            model, sample, is_free, types, measurements, residuals, weights
        )
        if step_size < 1.5:
            break
    noise = float(np.median(estimate_deviation(measurements[HEIGHT_ERROR])))
    return replace(estimate, model=model, noise=noise, standard_errors=standard_errors)


def _take_step(
    model: SensorModel,
    sample: Sample,
    is_free: np.ndarray,
    types: tuple[int, ...],
    measurements: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
) -> tuple[SensorModel, np.ndarray, float]:
    """Solve the normal equations by the Schur complement of the per-laser blocks.

    Returns the new model, its standard errors, and the largest decrease in chi-square per parameter.
    """
    motion = model.motion
    pose_size = 6 if motion.is_by_azimuth else motion.poses.size
    # The last column of both matrices is the right-hand side.
    laser_rows, pose_rows = (
        np.zeros((model.laser_count, 5, 6 + pose_size)),
        np.zeros((pose_size, pose_size + 1)),
    )
    equations, scratch = (laser_rows, pose_rows), np.empty(12)
    _accumulate_equations(
        model.laser_table,
        (motion.knots, 2 * motion.poses[1, 3:] if motion.is_by_azimuth else np.zeros(3)),
        np.array(types),
        measurements,
        residuals,
        weights,
        equations,
        scratch,
    )
    laser_rows *= is_free[:, None]
    inverses = np.linalg.inv(laser_rows[:, :, :5] * is_free + np.diag(_CALIBRATION_DAMPING))
    solved = inverses @ laser_rows[:, :, 5:]
    calibration_step, step_size = solved[:, :, -1], 0.0
    if pose_size:
        normal, gradient = np.triu(pose_rows[:, :-1]) + np.triu(pose_rows[:, :-1], 1).T, pose_rows[:, -1]
        if motion.is_by_firing:
            _add_pose_priors(motion, sample, normal, gradient)
        reduction = laser_rows[:, :, 5:-1].reshape(-1, pose_size).T @ solved.reshape(-1, pose_size + 1)
        normal += np.diag(np.resize(_POSE_DAMPING, pose_size) + 1e-12 * normal.diagonal()) - reduction[:, :-1]
        pose_step = np.linalg.solve(normal, gradient - reduction[:, -1])
        calibration_step = calibration_step - solved[:, :, :-1] @ pose_step
        step_size = float(pose_step @ normal @ pose_step) / pose_size
        if motion.is_by_azimuth:
            motion = create_azimuth_motion(2 * motion.poses[1] + pose_step)
        else:
            motion = replace(motion, poses=motion.poses + pose_step.reshape(-1, 6))
    decrease = np.sort((solved[:, :, -1] * laser_rows[:, :, -1]).sum(axis=1)) / max(is_free.sum(), 1)
    step_size = max(step_size, decrease[len(decrease) * 97 // 100])
    standard_errors = np.sqrt(np.abs(inverses.diagonal(axis1=1, axis2=2))) * is_free * CALIBRATION_UNITS
    calibration = model.calibration + calibration_step * CALIBRATION_UNITS
    return replace(model, calibration=calibration, motion=motion), standard_errors, step_size


def _add_pose_priors(motion: Motion, sample: Sample, normal: np.ndarray, gradient: np.ndarray) -> None:
    """Add a penalty on acceleration, and the stored positions of the sensor."""
    knots, poses = motion.knots, motion.poses
    slopes = np.diff(np.eye(len(knots)), axis=0) / np.diff(knots)[:, None] * np.ptp(knots)
    accelerations = np.diff(slopes, axis=0)
    basis = interpolate_basis(knots, sample.position_rows // motion.rows_per_firing)
    errors = sample.positions - basis @ poses[:, 3:]
    for column in range(6):
        penalty = accelerations.T @ accelerations / _ACCELERATION_SCALE[column] ** 2
        normal[column::6, column::6] += penalty
        gradient[column::6] -= penalty @ poses[:, column]
        if column >= 3 and len(errors):
            error = errors[:, column - 3]
            weighted = basis.T / (max(float(estimate_deviation(error)), _POSITION_NOISE) ** 2 + error**2 / 6)
            normal[column::6, column::6] += weighted @ basis
            gradient[column::6] += weighted @ error


@jit_inline
def measure_height(entry: np.ndarray, square: float, z: float) -> tuple[float, float, float]:
    """Return the planar distance, range and height above a laser's cone, for x^2 + y^2 = `square`."""
    planar = math.sqrt(max(square - entry[LATERAL_OFFSET] * entry[LATERAL_OFFSET], 1e-12))
    height, sine, cosine = z - entry[VERTICAL_OFFSET], entry[ELEVATION_SINE], entry[ELEVATION_COSINE]
    return planar, planar * cosine + height * sine, height * cosine - planar * sine


@jit_inline
def compute_ray_azimuth(entry: np.ndarray, azimuth: float, planar: float) -> float:
    """Remove a laser's offset, and the parallax of its lateral offset, from a point's `azimuth`."""
    ratio = min(max(entry[LATERAL_OFFSET] / planar, -0.5), 0.5)
    square = ratio * ratio
    return (
        azimuth - entry[AZIMUTH_OFFSET] - ratio * (1 - square * (1 / 3 - square * (1 / 5 - square * (1 / 7))))
    )


@jit_no_alloc
def _measure_points(lasers: np.ndarray, points: np.ndarray, output: np.ndarray) -> None:
    for laser in range(points.shape[0]):
        entry = lasers[laser]
        for index in range(points.shape[1]):
            x, y, z = points[laser, index, 0], points[laser, index, 1], points[laser, index, 2]
            square, values = x * x + y * y + 1e-12, output[:, laser, index]
            planar, distance, values[HEIGHT_ERROR] = measure_height(entry, square, z)
            values[0], values[1], values[2] = x, y, z
            values[PLANAR], values[DISTANCE] = planar, distance - entry[RANGE_OFFSET]
            values[AZIMUTH] = compute_ray_azimuth(entry, values[AZIMUTH], planar)
            values[_COSINE] = (planar * x + entry[LATERAL_OFFSET] * y) / square
            values[_SINE] = (planar * y - entry[LATERAL_OFFSET] * x) / square


@jit_no_alloc
def _accumulate_equations(
    lasers: np.ndarray,
    motion: tuple[np.ndarray, np.ndarray],
    types: np.ndarray,
    measurements: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    equations: tuple[np.ndarray, np.ndarray],
    pose_gradient: np.ndarray,
) -> None:
    """Each residual depends on two calibration columns and on the poses of at most two knots."""
    (laser_rows, pose_rows), (knots, velocity) = equations, motion
    for plane in range(len(types)):
        for laser in range(residuals.shape[1]):
            sine, cosine, block = (
                lasers[laser, ELEVATION_SINE],
                lasers[laser, ELEVATION_COSINE],
                laser_rows[laser],
            )
            for index in range(residuals.shape[2]):
                values = measurements[:, laser, index]
                weight, residual = weights[plane, laser, index], residuals[plane, laser, index]
                if types[plane] == VERTICAL:
                    first, second, a, b = ELEVATION, VERTICAL_OFFSET, values[DISTANCE], cosine
                    u, v, w = -sine * values[_COSINE], -sine * values[_SINE], cosine
                elif types[plane] == LATERAL:
                    first, second, a, b = AZIMUTH_OFFSET, LATERAL_OFFSET, values[PLANAR], 1.0
                    u, v, w = -values[_SINE], values[_COSINE], 0.0
                else:
                    first, second, a, b = RANGE_OFFSET, VERTICAL_OFFSET, 1.0, sine
                    u, v, w = cosine * values[_COSINE], cosine * values[_SINE], sine
                block[first, first] += weight * a * a
                block[first, second] += weight * a * b
                block[second, first] += weight * a * b
                block[second, second] += weight * b * b
                block[first, -1] += weight * a * residual
                block[second, -1] += weight * b * residual
                if len(pose_rows) == 0:
                    continue
                knot, size, before, after = 0, 6, values[TIME], 0.0
                if len(pose_rows) > 6:
                    knot, after = locate_segment(knots, values[TIME])
                    size, before = 12, 1 - after
                x, y, z = values[0], values[1], values[2]
                if len(pose_rows) == 6:  # a lateral shift changes the time, and with it the translation
                    tangent_x, tangent_y = -values[_SINE], values[_COSINE]
                    gain = u * velocity[0] + v * velocity[1] + w * velocity[2]
                    gain /= max(
                        2 * math.pi * values[PLANAR] + tangent_x * velocity[0] + tangent_y * velocity[1], 1.0
                    )
                    u, v = u - gain * tangent_x, v - gain * tangent_y
                derivatives = y * w - z * v, z * u - x * w, x * v - y * u, u, v, w
                for column in range(6):
                    pose_gradient[column] = before * derivatives[column]
                    pose_gradient[6 + column] = after * derivatives[column]
                for i in range(size):
                    row, weighted = np.uint32(6 * knot + i), weight * pose_gradient[i]
                    block[first, 5 + row] += weighted * a
                    block[second, 5 + row] += weighted * b
                    pose_rows[row, -1] += weighted * residual
                    for j in range(i, size):
                        pose_rows[row, np.uint32(6 * knot + j)] += weighted * pose_gradient[np.uint32(j)]
