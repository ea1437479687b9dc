"""Searches for the azimuth, range and coordinate lattices.

The mean of exp(2 pi i value / step) is called the coherence: its modulus is near 1 for values on a lattice,
and its angle gives the lattice's offset.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pcc.sensor.least_squares import (
    AZIMUTH,
    DISTANCE,
    PLANAR,
    RUN_LENGTH,
    TIME,
    Estimate,
    find_unambiguous_rows,
    interpolate_basis,
    wrap_to_step,
)
from pcc.sensor.model import (
    AZIMUTH_OFFSET,
    LATERAL_OFFSET,
    MAX_AZIMUTH_PERIOD,
    RANGE_OFFSET,
    VERTICAL_OFFSET,
    SensorModel,
)
from pcc.sensor.motion import Motion

_CENTIDEGREE_PERIOD = 36000
_ROUND_PERIODS = sorted(
    {period for period in range(300, _CENTIDEGREE_PERIOD + 1, 5) if _CENTIDEGREE_PERIOD % period == 0}
    | {512, 1024, 2048, 4096, 8192, 23040, 46080, 72000, 92160, 360000}
)
_RANGE_STEPS = (
    np.array([0.5, 1, 1.5, 1000 / 512, 2, 2.5, 3, 1000 / 256, 4, 5, 7.5, 1000 / 128, 8, 10, 20]) / 1000
)
_COORDINATE_SCALES = (100, 200, 250, 500, 1000, 2000, 10**4, 10**5, 10**6)
_MAX_YAW_FRACTION = 0.015  # of a revolution, during one sweep
_MAX_YAW_KNOT_COUNT = 12
_MAX_LATERAL_OFFSET = 0.06  # meters
_MIN_MOTION_NOISE = 5e-5  # meters; heights show little of the horizontal rounding in a map frame
_FLOAT32_ANGLE_NOISE = 4e-7  # radians


def compute_phasors(cycles: np.ndarray) -> np.ndarray:
    """Return exp(2 pi i `cycles`) as complex64."""
    angles = (cycles - np.rint(cycles)).astype(np.float32) * np.float32(2 * math.pi)
    phasors = np.empty(angles.shape, np.complex64)
    phasors.real, phasors.imag = np.cos(angles), np.sin(angles)
    return phasors


def find_output_scale(points: np.ndarray) -> int:
    """Return the steps per unit of the coarsest decimal lattice that holds float `points`, or 0."""
    values = points[np.isfinite(points) & (points != 0)]
    for scale in _COORDINATE_SCALES:
        errors = np.abs(np.rint(values * np.float64(scale)) / scale - values)
        if len(values) and (errors <= 2 * np.abs(np.spacing(values))).mean() > 0.98:
            return scale
    return 0


def find_sensor_scale(uncompensated: np.ndarray) -> int:
    """Return the steps per meter of a lattice that points lie near before their motion compensation, or 0."""
    scales = [scale for scale in _COORDINATE_SCALES if scale <= 2000]
    return next((scale for scale in scales if compute_phasors(uncompensated * scale).real.mean() > 0.5), 0)


def find_range_lattice(estimate: Estimate, measurements: np.ndarray) -> SensorModel | None:
    """Return the model with its range step and range offsets, or None if the ranges lie on no lattice."""
    distances = measurements[DISTANCE]
    subset = distances[:: max(len(distances) // 16, 1)]
    steps = np.sort(np.r_[_RANGE_STEPS, _estimate_range_step(distances) if estimate.is_precise else []])
    coherences = np.abs(compute_phasors(subset / steps[:, None, None]).mean(axis=2)).mean(axis=1)
    if coherences.max() < 0.15 + 1 / math.sqrt(subset.shape[1]):
        return None
    step = float(steps[np.flatnonzero(coherences > 0.97 * coherences.max())[-1]])
    calibration = estimate.model.calibration.copy()
    calibration[:, RANGE_OFFSET] += (
        np.angle(compute_phasors(distances / step).mean(axis=1)) * step / (2 * math.pi)
    )
    return replace(estimate.model, calibration=calibration, range_step=step)


def _estimate_range_step(distances: np.ndarray) -> list[float]:
    """Take the smallest gap between precise ranges, and refine it on larger and larger gaps."""
    gaps = np.diff(np.sort(distances)).ravel()
    if len(gaps := gaps[gaps > 1e-4]) < 32:
        return []
    step = np.percentile(gaps, 1)
    for max_multiple in (1.5, 30, 1000, 1e5):
        selected = gaps[gaps < max_multiple * step]
        multiples = np.rint(selected / step)
        step = selected @ multiples / (multiples @ multiples)
    if np.abs(_RANGE_STEPS / step - 1).min() < 1e-5:
        return []
    decimals = (float(f"{step:.{digits}g}") for digits in range(2, 9))
    return [next((value for value in decimals if abs(value / step - 1) < 1e-6), float(step))]


def find_azimuth_lattice(estimate: Estimate, measurements: np.ndarray) -> SensorModel | None:
    """Return the model with its azimuth period, azimuth and lateral offsets, and yaw, or None."""
    model, reciprocals = estimate.model, 1 / measurements[PLANAR]
    motion = model.motion
    if estimate.is_precise:
        noise = np.full(reciprocals.shape, _FLOAT32_ANGLE_NOISE)
    else:
        noise = max(estimate.noise, 0 if motion.is_static else _MIN_MOTION_NOISE) * reciprocals
    noise = np.where(find_unambiguous_rows(motion, measurements), noise, 1.0)
    is_central = motion.is_by_firing and np.median(np.abs(model.calibration[:, VERTICAL_OFFSET])) < 0.005
    parallax = (0.002 if is_central else 0.03) * reciprocals  # for a lateral offset that is not yet known

    for period, slope in _generate_periods(estimate, measurements[AZIMUTH], noise, parallax):
        azimuths, candidate, step = measurements[AZIMUTH], motion, 2 * math.pi / period
        if motion.is_by_firing:
            candidate, yaw = _track_yaw(motion, measurements, _compute_pair_noise(noise, parallax, 1), step)
            basis = interpolate_basis(candidate.knots, measurements[TIME])
            yaw = _estimate_yaw(azimuths, noise, parallax, basis, step, yaw)
            azimuths, candidate = azimuths - basis @ yaw, _add_yaw(candidate, yaw)
        elif motion.is_by_azimuth or period not in _ROUND_PERIODS:
            slope = _estimate_yaw(azimuths, noise, parallax, azimuths[..., None], step, np.array([slope]))[0]
            if motion.is_static:  # an error in the period has the same effect as yaw
                period = min(max(round(period * (1 - slope)), 1), MAX_AZIMUTH_PERIOD)
            else:  # the time is the azimuth without the yaw
                poses = _add_yaw(motion, motion.knots * 2 * math.pi * slope).poses / (1 - slope)
                azimuths, candidate = azimuths * (1 - slope), replace(motion, poses=poses)
        step = 2 * math.pi / period
        weights = np.exp(-2 * np.minimum(math.pi * noise / step, 3) ** 2)
        phasors = (compute_phasors(azimuths / step) * weights).astype(np.complex64)
        expected = (weights * weights).sum(axis=1)
        lateral_offsets, sums = _search_lateral_offsets(phasors, expected, reciprocals / step)
        min_coherence = 0.45 if motion.is_by_firing else 0.7  # its knots are refined later
        if np.median(np.abs(sums) / expected) > min_coherence and np.median(weights) > 0.05:
            calibration = model.calibration.copy()
            calibration[:, LATERAL_OFFSET] += lateral_offsets
            calibration[:, AZIMUTH_OFFSET] += np.angle(sums) / (2 * math.pi) * 360 / period
            return replace(model, calibration=calibration, azimuth_period=period, motion=candidate)
    return None


def _subtract_lagged(values: np.ndarray, lag: int) -> np.ndarray:
    """Return the differences within each laser, flattened. A `lag` of 1 stays within the sample's runs."""
    if lag == 1:
        return np.diff(values.reshape(-1, RUN_LENGTH, *values.shape[2:]), axis=1).reshape(
            -1, *values.shape[2:]
        )
    return (values[:, lag:] - values[:, :-lag]).reshape(-1, *values.shape[2:])


def _compute_pair_noise(noise: np.ndarray, parallax: np.ndarray, lag: int) -> np.ndarray:
    first = noise.reshape(-1, RUN_LENGTH)[:, 1:] if lag == 1 else noise[:, lag:]
    second = first.ravel() - _subtract_lagged(noise, lag)
    return np.sqrt(first.ravel() ** 2 + second**2 + _subtract_lagged(parallax, lag) ** 2)


def _generate_periods(
    estimate: Estimate, azimuths: np.ndarray, noise: np.ndarray, parallax: np.ndarray
) -> Iterator[tuple[int, float]]:
    """Yield the periods that explain the increments of the azimuth, each with its relative error."""
    increments, deviations = _subtract_lagged(azimuths, 1), _compute_pair_noise(noise, parallax, 1)
    is_moving = np.abs(increments) > 1e-4
    if is_moving.sum() < 64:
        return
    typical = float(np.median(np.abs(increments[is_moving])))
    selected = np.flatnonzero(is_moving & (np.abs(increments) < 1.7 * typical))
    selected = selected[np.argsort(deviations[selected])[: min(len(selected) // 2, 1024)]]
    increments, deviations = np.abs(increments[selected]), deviations[selected]
    motion = estimate.model.motion
    if motion.is_by_firing:  # the yaw rate changes within a sweep, enough to hide a fine lattice here
        if 4 * np.median(deviations) < 2 * math.pi / _CENTIDEGREE_PERIOD:
            yield _CENTIDEGREE_PERIOD, 0.0
        deviations = np.hypot(deviations, 2e-3 * typical)
    is_typical = np.abs(increments / typical - 1) < 0.12
    mean = float(increments[is_typical].mean()) if is_typical.any() else typical
    # Drivers tabulate hundredths of a degree even where the firings lie on a coarser lattice.
    periods = [_CENTIDEGREE_PERIOD] * estimate.is_precise + _ROUND_PERIODS
    periods += [round(2 * math.pi * multiple / mean) for multiple in (1, 2, 3, 4)]
    min_step = 4 * np.median(deviations)
    for period in dict.fromkeys(periods):
        step = 2 * math.pi / max(period, 1)
        if not min_step < step < 1.5 * typical:
            continue
        slope = (
            float(np.angle(compute_phasors(increments / step).mean()))
            / (2 * math.pi)
            * step
            / increments.mean()
        )
        if abs(slope) > (0.003 if motion.is_static else _MAX_YAW_FRACTION):
            continue
        errors = wrap_to_step(increments * (1 - slope), step)
        if (np.abs(errors) > 5 * deviations).mean() < 0.02 and np.median(np.abs(errors)) < 0.2 * step:
            yield period, slope


def _add_yaw(motion: Motion, yaw: np.ndarray) -> Motion:
    return replace(motion, poses=motion.poses + yaw[:, None] * np.eye(6)[2])


def _track_yaw(
    motion: Motion, measurements: np.ndarray, deviations: np.ndarray, step: float
) -> tuple[Motion, np.ndarray]:
    """Integrate the yaw rate of the azimuth increments. Return knots at its changes, and the yaw there."""
    durations, increments = (_subtract_lagged(measurements[plane], 1) for plane in (TIME, AZIMUTH))
    is_usable = (durations > 0) & (durations < 1.5 * np.median(durations))
    weights = is_usable / (deviations**2 + (0.02 * step) ** 2)
    times = np.linspace(motion.knots[0], motion.knots[-1], min(int(np.ptp(motion.knots)), 1200) + 1)
    bins = np.searchsorted(
        times[1:-1], measurements[TIME].reshape(-1, RUN_LENGTH)[:, :-1].ravel(), side="right"
    )
    sums = np.bincount(bins, weights * wrap_to_step(increments, step), len(times) - 1)
    totals = np.bincount(bins, weights * durations, len(times) - 1)
    rates = (
        np.interp(times[:-1], times[:-1][totals > 0], (sums / totals)[totals > 0]) if totals.any() else sums
    )
    yaw = np.r_[0, np.cumsum(rates * np.diff(times))]
    yaw -= yaw[np.abs(np.interp(times, motion.knots, np.linalg.norm(motion.poses[:, 3:], axis=1))).argmin()]
    for _ in range(_MAX_YAW_KNOT_COUNT):
        errors = np.abs(np.interp(times, motion.knots, np.interp(motion.knots, times, yaw)) - yaw)
        if errors.max() < 0.3 * step:
            break
        motion = motion.insert_knots(times[errors.argmax()])
    return motion, np.interp(motion.knots, times, yaw)


def _estimate_yaw(
    azimuths: np.ndarray,
    noise: np.ndarray,
    parallax: np.ndarray,
    basis: np.ndarray,
    step: float,
    coefficients: np.ndarray,
) -> np.ndarray:
    """Refine the `coefficients` of `basis` that put the azimuths on the lattice, at growing lags."""
    for lag in (1, RUN_LENGTH, 4 * RUN_LENGTH):
        differences, design = _subtract_lagged(azimuths, lag), _subtract_lagged(basis, lag)
        deviations = _compute_pair_noise(noise, parallax, lag)
        is_usable = (deviations < 0.25 * step) & (np.abs(differences) < (0.02 if lag == 1 else 2))
        differences, design, deviations = differences[is_usable], design[is_usable], deviations[is_usable]
        for _ in range(2):
            errors = wrap_to_step(differences - design @ coefficients, step)
            weighted = design.T / (deviations**2 + (0.02 * step) ** 2 + errors**2)
            normal = weighted @ design + np.eye(len(weighted))
            coefficients = coefficients + np.linalg.solve(normal, weighted @ errors)
    return coefficients


def _search_lateral_offsets(
    phasors: np.ndarray, expected: np.ndarray, cycles_per_meter: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each laser's most coherent lateral offset, and the sum of its `phasors` there."""
    sums = phasors.sum(axis=1)
    if np.mean(np.abs(sums) > 0.9 * expected) > 0.9:
        return np.zeros(len(sums)), sums
    spacing = 0.25 / np.percentile(cycles_per_meter, 80)
    limit = min(math.ceil(_MAX_LATERAL_OFFSET / spacing), 400)
    offsets = np.arange(-limit, limit + 1) * spacing
    rotation = compute_phasors(-spacing * cycles_per_meter)
    phasors = phasors * compute_phasors(-offsets[0] * cycles_per_meter)
    sums = np.empty((len(offsets), len(phasors)), np.complex64)
    for index in range(len(offsets)):
        sums[index] = phasors.sum(axis=1)
        phasors *= rotation
    best = (np.abs(sums) * (1 - 0.02 * np.abs(offsets[:, None]) / offsets[-1])).argmax(axis=0)
    return offsets[best], sums[best, np.arange(len(best))]
