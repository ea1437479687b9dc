"""The calibration and motion of a sweep, from a sample of its rows: heights first, then the lattices."""

import math
from dataclasses import replace

import numpy as np

from pcc.sensor.lattices import find_azimuth_lattice, find_range_lattice
from pcc.sensor.least_squares import (
    LATERAL,
    PLANAR,
    RADIAL,
    TIME,
    Estimate,
    Sample,
    compute_residuals,
    estimate_deviation,
    interpolate_basis,
    measure_sample,
    refine_estimate,
)
from pcc.sensor.model import (
    AZIMUTH_OFFSET,
    ELEVATION,
    LATERAL_OFFSET,
    MAX_AZIMUTH_PERIOD,
    RANGE_OFFSET,
    VERTICAL_OFFSET,
    SensorModel,
)
from pcc.sensor.motion import Motion, create_azimuth_motion
from pcc.sensor.rings import RingGuess
from pcc.sensor.serialization import MAX_DECIMALS, round_to_decimals

_MAX_NOISE = 0.004  # meters, for lossless coding
_MAX_PRECISE_NOISE = 1e-7  # per meter of range
_MIN_NOISE_WITHOUT_RANGE_LATTICE = 1e-4  # meters
_TYPICAL_RANGE = 15.0  # meters; converts a tolerance in length to one in angle
_TABLE_BIASES = (2e-6, 2e-5, 0, 0, 0)  # what a driver's float32 rounding adds to each calibration column
_INITIAL_KNOT_COUNT = 9
_KNOT_SPLIT_ROUNDS, _KNOTS_PER_ROUND = 6, 4


def fit_heights(
    template: SensorModel, guess: RingGuess, sample: Sample, rounding_noise: float, max_error: float | None
) -> Estimate | None:
    """Fit each laser's cone, and the motion but for its yaw. Return None if the rows lie on no cones.

    Args:
        template: Supplies the fields that describe the file.
        guess: The labels that `sample` was drawn from.
        sample: The rows to fit.
        rounding_noise: The standard deviation in meters that the file's lattice explains.
        max_error: The error bound in meters, or None for lossless coding.
    """
    planar = np.hypot(sample.points[..., 0], sample.points[..., 1])
    calibration = np.zeros((len(planar), 5))
    calibration[:, ELEVATION] = np.degrees(np.arctan(np.median(sample.points[..., 2] / planar, axis=1)))
    model = replace(template, calibration=calibration)
    if guess.is_central and not rounding_noise:
        estimate = refine_estimate(Estimate(model, (ELEVATION,), is_precise=True), sample, 1)
        return estimate if estimate.noise < _MAX_PRECISE_NOISE * np.median(planar) else None

    initial = replace(model, calibration=_estimate_cones(planar, sample.points[..., 2]))
    estimate = refine_estimate(Estimate(initial, (ELEVATION, VERTICAL_OFFSET)), sample, 2)
    if estimate.noise < max(2e-3, 4 * rounding_noise):
        estimate = refine_estimate(estimate, sample, 5)
    if estimate.noise < max(1.25 * rounding_noise, (max_error or 0) / 50):
        return estimate
    # An unknown lateral offset changes the horizontal distance by a few micrometers.
    has_offsets = np.median(np.abs(estimate.model.calibration[:, VERTICAL_OFFSET])) > 1e-3
    if not rounding_noise and estimate.noise < _MAX_PRECISE_NOISE * np.median(planar) * (
        4 if has_offsets else 1
    ):
        return replace(estimate, is_precise=True)

    static = estimate
    if guess.is_ring_ordered:
        constant_pose = Motion(len(guess.labels), np.array([0.0, 1.0]), np.zeros((2, 6)))  # a tilted mount
        for motion in (create_azimuth_motion(np.zeros(6)), constant_pose):
            trial = refine_estimate(replace(static, model=replace(static.model, motion=motion)), sample, 10)
            if trial.noise < estimate.noise or estimate is static:
                estimate = trial
            if estimate.noise < _MAX_NOISE / 4:
                break
    elif not guess.is_central:
        motion = _initialize_firing_motion(sample, guess.rows_per_firing or 1, len(guess.labels))
        estimate = refine_estimate(Estimate(replace(model, motion=motion), (ELEVATION,)), sample, 6)
        estimate = refine_estimate(replace(estimate, free_columns=(ELEVATION, VERTICAL_OFFSET)), sample, 2)
        estimate = _insert_knots(estimate, np.linspace(0, motion.knots[-1], _INITIAL_KNOT_COUNT))
        estimate = refine_estimate(estimate, sample, 4)
    if rounding_noise and estimate.noise > 0.9 * static.noise:
        estimate = static
    return estimate if estimate.noise < max(_MAX_NOISE, max_error or 0) else None


def _estimate_cones(planar: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return a calibration from the median slope between each laser's near and far points."""
    order, half = np.argsort(planar), planar.shape[1] // 2
    planar, z = np.take_along_axis(planar, order, 1), np.take_along_axis(z, order, 1)
    runs, rises = planar[:, half:] - planar[:, :half], z[:, half:] - z[:, :half]
    # Points at nearly one distance say nothing about the offset, which is then taken as 0.
    slopes = np.median((rises * runs + 1e-3 * (z / planar)[:, half:]) / (runs * runs + 1e-3), axis=1)
    calibration = np.zeros((len(planar), 5))
    calibration[:, ELEVATION] = np.degrees(np.arctan(slopes))
    calibration[:, VERTICAL_OFFSET] = np.median(z - slopes[:, None] * planar, axis=1)
    return calibration


def find_duplicate_lasers(estimate: Estimate, sample: Sample) -> np.ndarray:
    """For each laser, return the laser with the most rows whose cone holds its points: usually itself."""
    measurements, table = measure_sample(estimate.model, sample), estimate.model.laser_table
    planar = np.sort(measurements[PLANAR])[:, [sample.rows.shape[1] // 4, -sample.rows.shape[1] // 4]]
    slopes, offsets = np.tan(table[:, ELEVATION]), table[:, VERTICAL_OFFSET]
    gaps = offsets - offsets[:, None, None] + planar[..., None] * (slopes - slopes[:, None, None])
    is_same = np.abs(gaps).max(axis=1) <= 3 * estimate.noise
    return (is_same * sample.row_counts).argmax(axis=1)


def fit_lattices(
    estimate: Estimate, sample: Sample, rounding_noise: float, max_error: float | None
) -> Estimate | None:
    """Add the azimuth and range lattices to a fit of the heights, and refine everything together.

    A lattice that is not found is replaced by one that is as fine as the noise, or as `max_error` needs.
    """
    measurements = measure_sample(estimate.model, sample)
    free_columns, types = estimate.free_columns, estimate.residual_types
    tolerance = 3.5 * estimate.noise if max_error is None else max_error

    if (model := find_range_lattice(estimate, measurements)) is not None:
        free_columns, types = (*free_columns, RANGE_OFFSET), (*types, RADIAL)
    elif max_error is None and not _MIN_NOISE_WITHOUT_RANGE_LATTICE < estimate.noise < 2 * rounding_noise:
        return None  # only coarse rounding can hide the range lattice of a real sweep
    else:
        model = replace(estimate.model, range_step=float(f"{tolerance:.2g}"))
    estimate = replace(estimate, model=model)

    if (model := find_azimuth_lattice(estimate, measurements)) is not None:
        free_columns, types = (*free_columns, AZIMUTH_OFFSET, LATERAL_OFFSET), (*types, LATERAL)
    else:
        distance = np.percentile(measurements[PLANAR], 50 if max_error is None else 90)
        period = min(max(2 * math.pi * distance / (tolerance + 1e-12), 16), MAX_AZIMUTH_PERIOD)
        model = replace(estimate.model, azimuth_period=int(period))
    estimate = replace(estimate, model=model, free_columns=free_columns, residual_types=types)
    if estimate.is_precise and VERTICAL_OFFSET in free_columns:
        estimate = refine_estimate(estimate, _exclude_near_points(sample, measurements[PLANAR]), 3)
    return refine_estimate(estimate, sample, 5)


def _exclude_near_points(sample: Sample, planar: np.ndarray) -> Sample:
    """Repeat far points in place of near ones, which a small lateral error moves by a whole azimuth step."""
    order = np.argsort(-planar)
    counts = (planar > 0.5 * np.percentile(planar, 75, axis=1, keepdims=True)).sum(axis=1, keepdims=True)
    columns = np.take_along_axis(order, np.arange(planar.shape[1]) % counts, axis=1)
    lasers = np.arange(len(planar))[:, None]
    return replace(sample, rows=sample.rows[lasers, columns], points=sample.points[lasers, columns])


def remove_insignificant_offsets(estimate: Estimate, sample: Sample) -> Estimate:
    """Fix at zero each offset that the typical laser does not have, and refit the rest."""
    calibration, removed = estimate.model.calibration.copy(), []
    for column in {VERTICAL_OFFSET, LATERAL_OFFSET, RANGE_OFFSET} & set(estimate.free_columns):
        floor = 2e-5 if estimate.is_precise else 1e-4 if estimate.model.motion.is_by_firing else 0
        limits = np.maximum(3 * estimate.standard_errors[:, column], floor)
        if (np.abs(calibration[:, column]) < limits).mean() > 0.8:
            removed.append(column)
    if not removed:
        return estimate
    # Move each offset into the matching angle, so that the typical point keeps its indices.
    measurements = measure_sample(estimate.model, sample)
    reciprocals = np.degrees(np.median(1 / measurements[PLANAR], axis=1))
    for offset, angle in ((LATERAL_OFFSET, AZIMUTH_OFFSET), (VERTICAL_OFFSET, ELEVATION)):
        calibration[:, angle] += calibration[:, offset] * reciprocals * (offset in removed)
    calibration[:, removed] = 0
    free_columns = tuple(column for column in estimate.free_columns if column not in removed)
    model = replace(estimate.model, calibration=calibration)
    return refine_estimate(replace(estimate, model=model, free_columns=free_columns), sample, 3)


def refine_knots(estimate: Estimate, sample: Sample) -> Estimate:
    """Bisect the segments of a motion by firing that fit worst, to locate changes of velocity."""
    for _ in range(_KNOT_SPLIT_ROUNDS):
        model, measurements = estimate.model, measure_sample(estimate.model, sample)
        residuals = compute_residuals(model, measurements, estimate.residual_types).reshape(
            -1, sample.rows.size
        )
        costs = np.log1p((residuals / (estimate_deviation(residuals)[:, None] + 1e-9)) ** 2).sum(axis=0)
        knots = model.motion.knots
        segments = np.searchsorted(knots[1:-1], measurements[TIME].ravel(), side="right")
        excess = np.bincount(segments, np.maximum(costs - 3 * np.median(costs), 0), len(knots) - 1)
        worst = np.argsort(-excess * (np.diff(knots) > 1))[:_KNOTS_PER_ROUND]
        estimate = refine_estimate(_insert_knots(estimate, (knots[worst] + knots[worst + 1]) / 2), sample, 2)
    return estimate


def snap_calibration(estimate: Estimate, sample: Sample) -> SensorModel:
    """Take the shortest decimals that agree with each column: manufacturers publish few digits."""
    calibration, free_columns = estimate.model.calibration.copy(), set(estimate.free_columns)
    for column, values in enumerate(estimate.model.calibration.T):
        limits = 4 * estimate.standard_errors[:, column] + 2e-7 * np.abs(values) + _TABLE_BIASES[column]
        for decimals in range(1, _count_decimals(4 * float(np.median(limits)) + 1e-12) + 1):
            rounded = round_to_decimals(values, decimals)
            is_close = np.abs(rounded - values) <= limits
            if is_close.mean() > 0.85 and 10.0**-decimals > 8 * np.median(limits):
                calibration[is_close, column] = rounded[is_close]
                free_columns.discard(column)
                break
    model = replace(estimate.model, calibration=calibration)
    if not free_columns - {ELEVATION, AZIMUTH_OFFSET}:  # without offsets, the columns are independent
        return model
    return refine_estimate(replace(estimate, model=model, free_columns=tuple(free_columns)), sample, 1).model


def quantize_model(model: SensorModel, tolerance: float) -> SensorModel:
    """Round the parameters to decimals that move a typical point by about `tolerance` meters at most."""
    angles = round_to_decimals(
        model.calibration[:, :2], _count_decimals(math.degrees(tolerance / _TYPICAL_RANGE))
    )
    calibration = np.hstack([angles, round_to_decimals(model.calibration[:, 2:], _count_decimals(tolerance))])
    motion = model.motion
    if motion.is_by_firing:
        rotations = round_to_decimals(motion.poses[:, :3], _count_decimals(tolerance / _TYPICAL_RANGE))
        translations = round_to_decimals(motion.poses[:, 3:], _count_decimals(tolerance))
        motion = replace(motion, poses=np.hstack([rotations, translations]))
    return replace(model, calibration=calibration, motion=motion)


def _count_decimals(tolerance: float) -> int:
    return min(max(round(-math.log10(2 * tolerance)), 0), MAX_DECIMALS)


def _initialize_firing_motion(sample: Sample, rows_per_firing: int, row_count: int) -> Motion:
    knots, poses = np.array([0.0, max((row_count - 1) // rows_per_firing, 1)]), np.zeros((2, 6))
    if len(sample.positions) > 16:
        basis = interpolate_basis(knots, sample.position_rows // rows_per_firing)
        poses[:, 3:] = np.linalg.lstsq(basis, sample.positions)[0]
    return Motion(rows_per_firing, knots, poses)


def _insert_knots(estimate: Estimate, times: np.ndarray) -> Estimate:
    return replace(estimate, model=replace(estimate.model, motion=estimate.model.motion.insert_knots(times)))
