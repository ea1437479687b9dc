"""The inverse of the forward model: the class and the indices of every row."""

import math
from dataclasses import dataclass

import numpy as np

from pcc.jit import jit_no_alloc
from pcc.sensor.indices import ESCAPE, FITTED, MAX_INDEX, NO_RETURN, SweepIndices
from pcc.sensor.least_squares import compute_ray_azimuth, measure_height
from pcc.sensor.model import RANGE_OFFSET, SensorModel
from pcc.sensor.motion import compute_times, invert_motion
from pcc.sensor.rings import MAX_RANGE, MIN_RANGE
from pcc.sensor.trigonometry import compute_azimuths
from pcc.utils.threads import map_parallel

_SEAM_TIME = 0.44  # beyond it, both sides of the seam are tried
_MAX_TIME = 0.5 + 1e-5
_CHUNK_ROW_COUNT = 1 << 14


@dataclass(frozen=True)
class Tolerances:
    """Heights above a laser's cone, in meters.

    Attributes:
        match: Within it, the expected laser is taken without a search.
        escape: Beyond it for every laser, the row is an escape.
    """

    match: float
    escape: float


def assign_rows(
    model: SensorModel, points: np.ndarray, hints: np.ndarray, tolerances: Tolerances
) -> tuple[SweepIndices, np.ndarray]:
    """Find each row's nearest point of the model.

    Args:
        model: The sensor model.
        points: (N, 3) float64 meters.
        hints: (N,) int16 expected lasers. For -1, the firing sequence so far predicts the laser.
        tolerances: The limits of the vertical residual.

    Returns:
        The indices, and the (N, 3) points before motion compensation.
    """

    def assign_chunk(start: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = slice(start, start + _CHUNK_ROW_COUNT)
        return _assign_chunk(model, points[rows], hints[rows], start, tolerances)

    # The chunks do not depend on the thread count, and so neither does the stream.
    row_class, integers, chunks = zip(
        *map_parallel(assign_chunk, range(0, len(points), _CHUNK_ROW_COUNT)), strict=True
    )
    uncompensated = points if model.motion.is_static else np.vstack(chunks)
    return SweepIndices(np.hstack(row_class), *np.hstack(integers)), uncompensated


def _assign_chunk(
    model: SensorModel, points: np.ndarray, hints: np.ndarray, first_row: int, tolerances: Tolerances
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row classes, the (3, N) indices and the uncompensated points."""
    motion, times = model.motion, compute_times(model.motion, points, first_row + np.arange(len(points)))
    uncompensated = invert_motion(motion, points, times)
    row_class, integers = np.empty(len(points), np.uint8), np.zeros((3, len(points)), np.int32)
    costs = _assign_points(model, uncompensated, hints, tolerances, row_class, integers)
    if motion.is_by_azimuth:  # the two sides of the seam may overlap after compensation
        rows = np.flatnonzero(np.abs(times) > _SEAM_TIME)
        other_times = times[rows] - np.sign(times[rows])
        others = invert_motion(motion, points[rows], other_times)
        is_valid = np.abs(other_times) < _MAX_TIME
        rows, others = rows[is_valid], others[is_valid]
        other_class, other_integers = np.empty(len(rows), np.uint8), np.zeros((3, len(rows)), np.int32)
        other_costs = _assign_points(model, others, hints[rows], tolerances, other_class, other_integers)
        is_better = other_costs < costs[rows] + (np.abs(times[rows]) > _MAX_TIME)
        rows = rows[is_better]
        row_class[rows], integers[:, rows] = other_class[is_better], other_integers[:, is_better]
        uncompensated[rows] = others[is_better]
    if not motion.is_static:
        rows = np.flatnonzero(row_class == ESCAPE)
        row_class[rows[~points[rows].any(axis=1)]] = NO_RETURN
    return row_class, integers, uncompensated


def _assign_points(
    model: SensorModel,
    points: np.ndarray,
    hints: np.ndarray,
    tolerances: Tolerances,
    row_class: np.ndarray,
    integers: np.ndarray,
) -> np.ndarray:
    """Fill `row_class` and `integers` for uncompensated `points`. Return each row's error, or infinity."""
    sensor, values = (model.laser_table, model.azimuth_period, model.range_step), compute_azimuths(points)
    limits, successors = (tolerances.match, tolerances.escape), np.arange(model.laser_count)
    _assign_rows(sensor, limits, points, hints, successors, values, row_class, integers)
    return values


@jit_no_alloc
def _assign_rows(
    sensor: tuple[np.ndarray, int, float],
    limits: tuple[float, float],
    points: np.ndarray,
    hints: np.ndarray,
    successors: np.ndarray,
    values: np.ndarray,
    row_class: np.ndarray,
    integers: np.ndarray,
) -> None:
    """`values` holds each row's azimuth, which is replaced by its error."""
    lasers, period, range_step = sensor
    azimuth_step, previous = 2 * math.pi / period, 0
    steps_per_radian, steps_per_meter = 1 / azimuth_step, 1 / range_step
    for row in range(len(points)):
        x, y, z, angle = points[row, 0], points[row, 1], points[row, 2], values[row]
        square, values[row] = x * x + y * y, math.inf
        if not MIN_RANGE * MIN_RANGE < square + z * z < MAX_RANGE * MAX_RANGE:
            row_class[row] = ESCAPE if 1 < square + z * z < math.inf else NO_RETURN
            continue
        laser = np.int64(hints[row]) if hints[row] >= 0 else successors[previous]
        planar, distance, error = measure_height(lasers[np.uint32(laser)], square, z)
        if abs(error) > limits[0] * (1 + 0.05 * distance):
            for other in range(len(lasers)):
                if abs(measure_height(lasers[other], square, z)[2]) < abs(error):
                    laser = other
                    planar, distance, error = measure_height(lasers[other], square, z)
        entry = lasers[np.uint32(laser)]
        azimuth = compute_ray_azimuth(entry, angle, planar) * steps_per_radian
        distance = (distance - entry[RANGE_OFFSET]) * steps_per_meter
        if not (abs(error) < limits[1] and 0 <= distance <= MAX_INDEX):
            row_class[row] = ESCAPE
            continue
        lateral_error = abs(azimuth - np.rint(azimuth)) * azimuth_step * planar
        values[row] = abs(error) + lateral_error + abs(distance - np.rint(distance)) * range_step
        index = int(np.rint(azimuth)) + (period if azimuth < -0.5 else 0)
        row_class[row], integers[0, row], integers[2, row] = FITTED, laser, int(np.rint(distance))
        integers[1, row] = index if 0 <= index < period else index % period
        successors[previous], previous = laser, int(laser)
