"""The forward model: coordinates from indices, bit-exact on every machine."""

from functools import lru_cache

import numpy as np

from pcc.errors import StreamError
from pcc.jit import jit_inline, jit_no_alloc
from pcc.sensor.indices import ESCAPE, FITTED, SweepIndices
from pcc.sensor.model import (
    AZIMUTH_OFFSET,
    ELEVATION,
    ELEVATION_COSINE,
    ELEVATION_SINE,
    LATERAL_OFFSET,
    OFFSET_COSINE,
    OFFSET_SINE,
    RANGE_OFFSET,
    VERTICAL_OFFSET,
    DriverArithmetic,
    SensorModel,
)
from pcc.sensor.motion import apply_motion, compute_times, invert_motion
from pcc.sensor.trigonometry import RADIANS_PER_DEGREE, compute_sine_cosine, tabulate_sine_cosine

ANGLE_FORMULA_COUNT = 3


def reconstruct_points(model: SensorModel, indices: SweepIndices) -> np.ndarray:
    """Evaluate the model without its lattice stages.

    Args:
        model: The sensor model.
        indices: The rows to evaluate.

    Returns:
        (N, 3) float64 coordinates in the file's units. Rows that are not `FITTED` are NaN.
    """
    points = model.convert_from_meters(apply_motion(model.motion, project_rays(model, indices)))
    points[indices.row_class != FITTED] = np.nan
    return points


def measure_rays(
    model: SensorModel, indices: SweepIndices, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Locate each point relative to the ray that its laser and azimuth indices define.

    Args:
        model: The sensor model. `indices.range` need not be in its range steps.
        indices: The rows' laser and azimuth indices.
        points: (N, 3) coordinates in the file's units.

    Returns:
        The real-valued range index of the nearest point of the ray, and the distance to it in the file's
        units. Both are (N,) float64, and 0 in rows that are not `FITTED`.
    """
    validate_indices(model, indices)
    meters, along, across = model.convert_to_meters(points), np.zeros(len(points)), np.zeros(len(points))
    arguments = model.laser_table, tabulate_azimuths(model.azimuth_period), *_get_arrays(indices)
    if not model.motion.is_static:
        times = (
            indices.azimuth / model.azimuth_period
            + (model.calibration[:, AZIMUTH_OFFSET] / 360)[indices.laser]
        )
        times = times - np.rint(times) if model.motion.is_by_azimuth else compute_times(model.motion, meters)
        meters = invert_motion(model.motion, meters, times, is_close=True)
    _measure_rows(*arguments[:-1], meters, along, across)
    return along / model.range_step, across / model.unit


def project_rays(model: SensorModel, indices: SweepIndices) -> np.ndarray:
    """Return (N, 3) float64 meters before any rounding or motion. Rows that are not `FITTED` are 0."""
    validate_indices(model, indices)
    points, arrays = np.zeros((len(indices.row_class), 3)), _get_arrays(indices)
    if (arithmetic := model.arithmetic) is None:
        azimuths = tabulate_azimuths(model.azimuth_period)
        _project_float64(model.laser_table, azimuths, *arrays, model.range_step, points)
        return points
    step = float(np.float32(model.range_step)) if arithmetic.has_float32_step else model.range_step
    angles = tabulate_driver_angles(model.azimuth_period, arithmetic.angle_formula)
    convention = arithmetic.quadrant, -1 if arithmetic.is_clockwise else 1, arithmetic.uses_angle_addition
    _project_float32(_tabulate_driver_lasers(model, arithmetic), angles, convention, *arrays, step, points)
    return points


def compute_driver_azimuths(model: SensorModel, indices: SweepIndices) -> np.ndarray:
    """Return each row's azimuth in radians as the driver computes it. The model must have an `arithmetic`."""
    arithmetic = model.arithmetic
    assert arithmetic is not None
    period, direction = model.azimuth_period, -1 if arithmetic.is_clockwise else 1
    table_indices = direction * (indices.azimuth - arithmetic.quadrant * (period // 4)) % period
    angles = tabulate_driver_angles(period, arithmetic.angle_formula)[table_indices]
    return (angles + _tabulate_driver_lasers(model, arithmetic)[indices.laser, 2]).astype(np.float64)


@lru_cache(maxsize=4)
def tabulate_driver_angles(period: int, formula: int) -> np.ndarray:
    """Return a driver's float32 angle in radians for each azimuth index.

    `formula` 0 rounds once; 1 multiplies by the step in float32 first; 2 also converts degrees in float32.
    """
    if formula == 0:
        return (np.arange(period) * (360 / period) * RADIANS_PER_DEGREE).astype(np.float32)
    degrees = np.arange(period, dtype=np.float32) * np.float32(360 / period)
    if formula == 1:
        return (degrees.astype(np.float64) * RADIANS_PER_DEGREE).astype(np.float32)
    return degrees * np.float32(RADIANS_PER_DEGREE)


@lru_cache(maxsize=2)
def tabulate_azimuths(period: int) -> np.ndarray:
    """Return the (period, 2) sines and cosines of the azimuth indices."""
    return tabulate_sine_cosine(np.arange(period) * (360 / period) * RADIANS_PER_DEGREE)


def _tabulate_driver_lasers(model: SensorModel, arithmetic: DriverArithmetic) -> np.ndarray:
    """Return (L, 5) float32 table entries, in the column order of `DriverArithmetic.adjustments`."""

    def add_ulps(values: np.ndarray, ulps: np.ndarray) -> np.ndarray:
        return (values.astype(np.float32).view(np.int32) + ulps.astype(np.int32)).view(np.float32)

    table, adjustments = model.laser_table, arithmetic.adjustments
    elevation = add_ulps(tabulate_sine_cosine(table[:, ELEVATION].astype(np.float32)), adjustments[:, :2])
    offset = add_ulps(table[:, AZIMUTH_OFFSET] * (-1 if arithmetic.is_clockwise else 1), adjustments[:, 2])
    return np.column_stack([elevation, offset, add_ulps(tabulate_sine_cosine(offset), adjustments[:, 3:])])


def _get_arrays(indices: SweepIndices) -> list[np.ndarray]:
    integers = (indices.laser, indices.azimuth, indices.range)
    return [
        np.require(indices.row_class, np.uint8, ["C", "W"]),
        *(np.require(a, np.int32, ["C", "W"]) for a in integers),
    ]


def validate_indices(model: SensorModel, indices: SweepIndices) -> None:
    """Kernels index tables with these values and do not check bounds."""
    for name, values, limit in (
        ("row class", indices.row_class, ESCAPE + 1),
        ("laser index", indices.laser, model.laser_count),
        ("azimuth index", indices.azimuth, model.azimuth_period),
    ):
        if values.shape != indices.range.shape:
            raise StreamError(f"the sweep has {len(values)} {name} values for {len(indices.range)} rows")
        if len(values) and not 0 <= values.min() <= values.max() < limit:
            raise StreamError(f"a {name} of the sweep is outside [0, {limit})")


@jit_inline
def compute_ray_direction(entry: np.ndarray, direction: np.ndarray) -> tuple[float, float]:
    """Add a laser's azimuth offset to a sine and cosine from `tabulate_azimuths`."""
    return (
        direction[0] * entry[OFFSET_COSINE] + direction[1] * entry[OFFSET_SINE],
        direction[1] * entry[OFFSET_COSINE] - direction[0] * entry[OFFSET_SINE],
    )


@jit_no_alloc
def _project_float64(
    lasers: np.ndarray,
    azimuths: np.ndarray,
    row_class: np.ndarray,
    laser: np.ndarray,
    azimuth: np.ndarray,
    range_index: np.ndarray,
    range_step: float,
    points: np.ndarray,
) -> None:
    for row in range(len(points)):
        if row_class[row] == FITTED:
            entry = lasers[np.uint32(laser[row])]
            sine, cosine = compute_ray_direction(entry, azimuths[np.uint32(azimuth[row])])
            distance = range_step * range_index[row] + entry[RANGE_OFFSET]
            planar = distance * entry[ELEVATION_COSINE]
            points[row, 0] = planar * cosine - entry[LATERAL_OFFSET] * sine
            points[row, 1] = planar * sine + entry[LATERAL_OFFSET] * cosine
            points[row, 2] = entry[VERTICAL_OFFSET] + distance * entry[ELEVATION_SINE]


@jit_no_alloc
def _project_float32(
    lasers: np.ndarray,
    angles: np.ndarray,
    convention: tuple[int, int, bool],
    row_class: np.ndarray,
    laser: np.ndarray,
    azimuth: np.ndarray,
    range_index: np.ndarray,
    range_step: float,
    points: np.ndarray,
) -> None:
    quadrant, direction, uses_angle_addition = convention
    period = len(angles)
    for row in range(len(points)):
        if row_class[row] == FITTED:
            entry = lasers[laser[row]]
            angle = angles[direction * (azimuth[row] - quadrant * (period // 4)) % period]
            pair = compute_sine_cosine(np.float64(angle if uses_angle_addition else angle + entry[2]))
            sine, cosine = np.float32(pair[0]), np.float32(pair[1])
            if uses_angle_addition:
                sine, cosine = sine * entry[4] + cosine * entry[3], cosine * entry[4] - sine * entry[3]
            distance = np.float32(range_step * range_index[row])
            planar = distance * entry[1]
            x, y = np.float64(planar * cosine), np.float64(planar * sine) * direction
            if quadrant & 1:
                x, y = -y, x
            points[row, 0], points[row, 1] = (-x, -y) if quadrant & 2 else (x, y)
            points[row, 2] = distance * entry[0]


@jit_no_alloc
def _measure_rows(
    lasers: np.ndarray,
    azimuths: np.ndarray,
    row_class: np.ndarray,
    laser: np.ndarray,
    azimuth: np.ndarray,
    points: np.ndarray,
    along: np.ndarray,
    across: np.ndarray,
) -> None:
    for row in range(len(points)):
        if row_class[row] == FITTED:
            entry = lasers[np.uint32(laser[row])]
            sine, cosine = compute_ray_direction(entry, azimuths[np.uint32(azimuth[row])])
            planar = points[row, 0] * cosine + points[row, 1] * sine
            lateral = points[row, 1] * cosine - points[row, 0] * sine - entry[LATERAL_OFFSET]
            height = points[row, 2] - entry[VERTICAL_OFFSET]
            vertical = height * entry[ELEVATION_COSINE] - planar * entry[ELEVATION_SINE]
            distance = planar * entry[ELEVATION_COSINE] + height * entry[ELEVATION_SINE]
            along[row] = distance - entry[RANGE_OFFSET]
            across[row] = np.sqrt(lateral * lateral + vertical * vertical)
