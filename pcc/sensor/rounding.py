"""Fits that exploit rounding to a lattice, where every error is known to be at most half a step."""

import math
from dataclasses import replace

import numpy as np

from pcc.jit import jit_inline, jit_no_alloc
from pcc.sensor.forward import compute_ray_direction, tabulate_azimuths
from pcc.sensor.indices import FITTED, SweepIndices
from pcc.sensor.least_squares import (
    CALIBRATION_UNITS,
    TIME,
    Sample,
    estimate_deviation,
    find_unambiguous_rows,
    measure_sample,
)
from pcc.sensor.model import (
    ELEVATION_COSINE,
    ELEVATION_SINE,
    LATERAL_OFFSET,
    RANGE_OFFSET,
    VERTICAL_OFFSET,
    SensorModel,
)
from pcc.sensor.motion import apply_motion, create_azimuth_motion
from pcc.utils.threads import map_parallel

# In lattice steps: the error from which a coordinate is collected, the row stride, and for each Newton step
# the error that is free of charge and the excess beyond which a coordinate is an outlier.
_LEAST_SQUARES_PASS = 0.0, 7, ((0.0, 1.5),)
_MINIMAX_PASS = (
    0.41,
    1,
    tuple((0.5 - gap, 3 * gap + 0.01) for gap in (0.07, 0.04, 0.02, 0.01, 0.006, 0.004, 0.003)),
)
_DAMPING = np.array([100.0, 100.0, 1.0, 1.0, 1.0]) * 0.05


def fit_rounded_calibration(
    model: SensorModel, indices: SweepIndices, points: np.ndarray, scale: float, free_columns: tuple[int, ...]
) -> SensorModel:
    """Refit the calibration so that nearly every coordinate rounds to its stored value.

    The error of such a minimax fit falls with the number of points, that of least squares with its root.

    Args:
        model: A least-squares fit.
        indices: The indices of `points`.
        points: (N, 3) meters before motion compensation, near the lattice.
        scale: Lattice steps per meter.
        free_columns: The calibration columns that may change.
    """
    is_free, azimuths = np.isin(np.arange(5), free_columns), tabulate_azimuths(model.azimuth_period)
    rows = indices.row_class, indices.laser, indices.azimuth, indices.range, points

    def fit_lasers(first: int, stop: int) -> np.ndarray:
        current = model
        lasers, constraints = np.empty(points.size, np.int32), np.empty((points.size, 6), np.float32)
        for threshold, stride, schedule in (_LEAST_SQUARES_PASS, _MINIMAX_PASS):
            sensor = current.laser_table, azimuths, model.range_step, float(scale)
            count = _collect_constraints(sensor, rows, (first, stop, stride), threshold, lasers, constraints)
            steps = np.zeros((model.laser_count, 5))
            for margin, cutoff in schedule:
                equations = np.zeros((model.laser_count, 5, 6))
                count = _accumulate_excess(
                    lasers[:count], constraints[:count], steps, margin, cutoff, equations
                )
                equations = equations[first:stop] * is_free[:, None]
                normal = equations[:, :, :5] * is_free + np.diag(_DAMPING)
                steps[first:stop] += np.linalg.solve(normal, equations[:, :, 5:])[..., 0]
            current = replace(current, calibration=current.calibration + steps * CALIBRATION_UNITS / scale)
        return current.calibration[first:stop]

    middle = model.laser_count // 2
    return replace(
        model, calibration=np.vstack(map_parallel(fit_lasers, (0, middle), (middle, model.laser_count)))
    )


def fit_rounded_motion(model: SensorModel, sample: Sample) -> SensorModel:
    """Refit a motion by azimuth to float32 precision, from the lattice points that it was applied to."""
    measurements = measure_sample(model, sample)
    is_usable = find_unambiguous_rows(model.motion, measurements)
    sources = np.ascontiguousarray(measurements[:3, is_usable].T)
    sources = (
        (np.rint(sources * model.sensor_scale) / model.sensor_scale).astype(np.float32).astype(np.float64)
    )
    targets, motion = sample.points[is_usable], model.motion
    design = np.zeros((6, len(sources), 3))
    for axis in range(3):
        design[axis, :, axis - 1], design[axis, :, axis - 2] = sources[:, axis - 2], -sources[:, axis - 1]
        design[3 + axis, :, axis] = 1
    design = (design * measurements[TIME][is_usable, None]).reshape(6, -1)
    variances = (np.abs(np.spacing(targets.astype(np.float32))).ravel().astype(np.float64) + 2e-9) ** 2 / 12
    for _ in range(6):
        errors = (targets - apply_motion(motion, sources)).ravel()
        excess = max(float(estimate_deviation(errors)) ** 2 - 1e-13, 0)
        weighted = design / (variances + excess + errors * errors / 10)
        step = np.linalg.solve(weighted @ design.T + np.eye(6), weighted @ errors)
        motion = create_azimuth_motion(2 * motion.poses[1] + step)
        if np.abs(step).max() < 2e-8:
            break
    return replace(model, motion=motion)


@jit_inline
def _append_constraint(
    lasers: np.ndarray, constraints: np.ndarray, count: int, laser: int, values: tuple
) -> int:
    lasers[np.uint32(count)] = laser
    for column in range(6):
        constraints[np.uint32(count), column] = values[column]
    return count + 1


@jit_no_alloc
def _collect_constraints(
    sensor: tuple,
    rows: tuple,
    selection: tuple[int, int, int],
    threshold: float,
    lasers: np.ndarray,
    constraints: np.ndarray,
) -> int:
    """Write the derivatives and the error of each coordinate that reaches `threshold`."""
    table, azimuths, range_step, scale = sensor
    row_class, laser_indices, azimuth, range_index, points = rows
    count = 0
    for row in range(0, len(points), selection[2]):
        laser = np.uint32(laser_indices[row])
        if row_class[row] != FITTED or not selection[0] <= laser < selection[1]:
            continue
        entry = table[laser]
        sine, cosine = compute_ray_direction(entry, azimuths[np.uint32(azimuth[row])])
        distance = range_step * range_index[row] + entry[RANGE_OFFSET]
        rise, run, lateral = entry[ELEVATION_SINE], entry[ELEVATION_COSINE], entry[LATERAL_OFFSET]
        planar, height = distance * run, distance * rise
        x, y = planar * cosine - lateral * sine, planar * sine + lateral * cosine
        error = np.rint(points[row, 0] * scale) - x * scale
        if abs(error) >= threshold:
            values = -height * cosine, -y, 0.0, -sine, run * cosine, error
            count = _append_constraint(lasers, constraints, count, laser, values)
        error = np.rint(points[row, 1] * scale) - y * scale
        if abs(error) >= threshold:
            values = -height * sine, x, 0.0, cosine, run * sine, error
            count = _append_constraint(lasers, constraints, count, laser, values)
        error = np.rint(points[row, 2] * scale) - (height + entry[VERTICAL_OFFSET]) * scale
        if abs(error) >= threshold:
            count = _append_constraint(
                lasers, constraints, count, laser, (planar, 0.0, 1.0, 0.0, rise, error)
            )
    return count


@jit_no_alloc
def _accumulate_excess(
    lasers: np.ndarray,
    constraints: np.ndarray,
    steps: np.ndarray,
    margin: float,
    cutoff: float,
    equations: np.ndarray,
) -> int:
    """Add the normal equations of the squared excess of each error over `margin`.

    Constraints that are well inside the margin are removed. Returns the number that remain.
    """
    count = 0
    for index in range(len(lasers)):
        laser, row = np.uint32(lasers[index]), constraints[index]
        values, step = (row[0], row[1], row[2], row[3], row[4], row[5]), steps[laser]
        error = values[5] - (values[0] * step[0] + values[1] * step[1])
        error -= values[2] * step[2] + values[3] * step[3] + values[4] * step[4]
        if margin <= abs(error) < margin + cutoff:
            block, excess = equations[laser], error - math.copysign(margin, error)
            for i in range(5):
                for j in range(5):
                    block[i, j] += values[i] * values[j]
                block[i, 5] += values[i] * excess
        _append_constraint(lasers, constraints, count, laser, values)  # a branch here could not be predicted
        count += int(abs(error) > margin - cutoff / 2)
    return count
