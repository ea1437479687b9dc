"""Identification of a driver's float32 arithmetic and of its table entries.

A driver rounds each tabulated azimuth to float32. These rounding errors are larger than those of the
coordinates, so their pattern reveals the driver's azimuth convention and each laser's whole offset.
"""

import itertools
import math
from dataclasses import replace

import numpy as np

from pcc.jit import jit_no_alloc
from pcc.sensor.forward import ANGLE_FORMULA_COUNT, project_rays, tabulate_driver_angles
from pcc.sensor.indices import FITTED, SweepIndices
from pcc.sensor.least_squares import AZIMUTH, DISTANCE, Sample, measure_sample
from pcc.sensor.model import AZIMUTH_OFFSET, DriverArithmetic, SensorModel
from pcc.sensor.serialization import round_to_decimals

_CONVENTIONS = ((1, True), (0, True), (0, False), (1, False), (2, True), (2, False), (3, True), (3, False))
_MAX_OFFSET_FRACTION = 1 / 24  # of a revolution
_PROBE_LASER_COUNT = 4
_COARSE_SAMPLE_SIZE, _SHORTLIST_SIZE = 32, 24
_MAX_ANGLE_ERROR = 1.2e-7  # radians; larger errors all count the same
_OFFSET_RESOLUTION = 1e-9  # radians
_SINE, _COSINE, _OFFSET, _OFFSET_SINE, _OFFSET_COSINE = range(5)


def identify_driver(model: SensorModel, sample: Sample) -> SensorModel:
    """Return `model` with the float32 arithmetic that reproduces `sample` best, if any beats float64.

    The model's lasers must pass through the origin, and its calibration must be quantized.
    """
    baseline = _compute_match_fractions(model, sample).mean()
    if baseline > 0.9 or model.azimuth_period % 4:
        return model
    candidates = (_fit_heights(model, sample, has_float32_step) for has_float32_step in (False, True))
    match_fraction, arithmetic = max(candidates, key=lambda candidate: candidate[0])
    if match_fraction < 0.9:
        return model

    probes = np.argsort(-sample.row_counts)[: 3 * _PROBE_LASER_COUNT : 3]
    probe_model = replace(model, calibration=model.calibration[probes])
    probe_sample = Sample(sample.rows[probes], sample.points[probes], sample.row_counts[probes])
    best_fraction, best = -1.0, arithmetic
    for formula, (quadrant, is_clockwise), uses_angle_addition in itertools.product(
        range(ANGLE_FORMULA_COUNT), _CONVENTIONS, (False, True)
    ):
        trial = DriverArithmetic(
            quadrant,
            is_clockwise,
            arithmetic.has_float32_step,
            uses_angle_addition,
            formula,
            arithmetic.adjustments[probes],
        )
        shifted = _shift_offsets(replace(probe_model, arithmetic=trial), trial, probe_sample)
        if (fraction := float(np.median(_compute_match_fractions(shifted, probe_sample)))) > best_fraction:
            best_fraction, best = fraction, replace(trial, adjustments=arithmetic.adjustments)
        if best_fraction > 0.85:
            break
    candidate = _adjust_tables(_shift_offsets(replace(model, arithmetic=best), best, sample), best, sample)
    # Matching heights alone repay the tables.
    return candidate if _compute_match_fractions(candidate, sample).mean() > 0.8 * baseline else model


def _index_sample(model: SensorModel, sample: Sample) -> SweepIndices:
    measurements = measure_sample(model, sample)
    azimuth = np.rint(measurements[AZIMUTH] / model.azimuth_step).astype(np.int32) % model.azimuth_period
    range_index = np.rint(measurements[DISTANCE] / model.range_step).astype(np.int32)
    laser = np.repeat(np.arange(model.laser_count, dtype=np.int32), sample.rows.shape[1])
    return SweepIndices(np.full(len(laser), FITTED, np.uint8), laser, azimuth.ravel(), range_index.ravel())


def _compare_coordinates(model: SensorModel, indices: SweepIndices, sample: Sample) -> np.ndarray:
    return project_rays(model, indices).astype(np.float32).reshape(sample.points.shape) == sample.points


def _compute_match_fractions(
    model: SensorModel, sample: Sample, indices: SweepIndices | None = None
) -> np.ndarray:
    """Return each laser's fraction of points whose x and y are both reproduced."""
    matches = _compare_coordinates(model, indices or _index_sample(model, sample), sample)
    return (matches[..., 0] & matches[..., 1]).mean(axis=1)


def _fit_heights(
    model: SensorModel, sample: Sample, has_float32_step: bool
) -> tuple[float, DriverArithmetic]:
    """Find the tabulated sines of the elevations, and return the fraction of heights that they reproduce."""
    step = float(np.float32(model.range_step)) if has_float32_step else model.range_step
    range_index = np.maximum(np.rint(measure_sample(model, sample)[DISTANCE] / model.range_step), 1)
    distances, heights = (range_index * step).astype(np.float32), sample.points[..., 2].astype(np.float32)
    sines = np.median(sample.points[..., 2] / distances, axis=1).astype(np.float32)
    nominal = np.sin(model.laser_table[:, 0].astype(np.float32).astype(np.float64)).astype(np.float32)
    adjustments = np.zeros((model.laser_count, 5), np.int64)
    adjustments[:, _SINE] = sines.view(np.int32).astype(np.int64) - nominal.view(np.int32)
    adjustments[np.abs(adjustments) > 1 << 20] = 0
    arithmetic = DriverArithmetic(0, False, has_float32_step, False, 0, adjustments)
    return float((distances * sines[:, None] == heights).mean()), arithmetic


def _shift_offsets(model: SensorModel, arithmetic: DriverArithmetic, sample: Sample) -> SensorModel:
    """Add to each azimuth offset the number of whole steps that explains the angle errors best."""
    period, step, direction = model.azimuth_period, model.azimuth_step, -1 if arithmetic.is_clockwise else 1
    limit = int(period * _MAX_OFFSET_FRACTION)
    steps = direction * (measure_sample(model, sample)[AZIMUTH] / step - arithmetic.quadrant * (period // 4))
    errors, table_indices = (steps - np.rint(steps)) * step, np.rint(steps).astype(np.int64) % period
    # Adding an offset to a float32 angle rounds it alike throughout a binade, which biased its estimate.
    # Small angles have the least bias.
    weights = 1 / ((table_indices * step + 0.2) ** 2 + 0.1) ** 1.5
    biases = (errors * weights).sum(axis=1) / weights.sum(axis=1)
    offset_degrees = model.calibration[:, AZIMUTH_OFFSET]
    biases[round_to_decimals(offset_degrees, 3) == offset_degrees] = 0
    errors -= biases[:, None]
    padded = np.arange(-limit, period + limit) % period
    table = tabulate_driver_angles(period, arithmetic.angle_formula)[padded], padded * step
    # Candidate c reads the table c - limit entries later, and so has an offset that many steps smaller.
    candidates, shifts = np.arange(2 * limit + 1), np.zeros(model.laser_count, np.int64)
    stride = max(errors.shape[1] // _COARSE_SAMPLE_SIZE, 1)
    for laser in range(model.laser_count):
        offsets = (
            direction * model.laser_table[laser, AZIMUTH_OFFSET] + biases[laser] - (candidates - limit) * step
        )
        costs = np.abs(offsets) * 1e-9  # the smallest offset wins a tie
        coarse = table_indices[laser, ::stride].copy(), errors[laser, ::stride].copy()
        _add_angle_costs(table, *coarse, offsets, arithmetic.uses_angle_addition, costs)
        shortlist = np.argpartition(costs, min(_SHORTLIST_SIZE, len(costs) - 1))[:_SHORTLIST_SIZE, None]
        angles, exact = (values[table_indices[laser] + shortlist] for values in table)
        if not arithmetic.uses_angle_addition:
            angles, exact = angles + offsets[shortlist].astype(np.float32), exact + offsets[shortlist]
        costs = np.minimum(np.abs(angles - exact - errors[laser]), _MAX_ANGLE_ERROR).sum(axis=1)
        shifts[laser] = limit - shortlist[(costs + np.abs(offsets[shortlist[:, 0]]) * 1e-7).argmin(), 0]
    calibration = model.calibration.copy()
    offsets = offset_degrees + direction * (shifts * (360 / period) + np.degrees(biases))
    calibration[:, AZIMUTH_OFFSET] = round_to_decimals(offsets, 7)
    return replace(model, calibration=calibration)


def _adjust_tables(model: SensorModel, arithmetic: DriverArithmetic, sample: Sample) -> SensorModel:
    """Change one table entry at a time by a few ULPs, for every laser that gains by it."""
    indices = _index_sample(model, sample)
    best = _compute_match_fractions(model, sample, indices)
    spacings = np.abs(np.spacing(model.laser_table[:, AZIMUTH_OFFSET].astype(np.float32))).astype(np.float64)
    offset_stride = np.where(spacings > 1e-14, np.ceil(_OFFSET_RESOLUTION / spacings), 0).astype(np.int64)
    moves: list[tuple[int, int | np.ndarray]] = [
        (_COSINE, 1),
        *((_OFFSET, multiple * offset_stride) for multiple in (32, 16, 8, 4, 2)),
    ]
    moves += [(_OFFSET_SINE, 1), (_OFFSET_COSINE, 1)] * arithmetic.uses_angle_addition
    for (column, stride), sign in itertools.product(moves, (1, -1)):
        if best.min() > 0.93:
            break
        adjustments = arithmetic.adjustments.copy()
        adjustments[:, column] += sign * stride
        trial = replace(model, arithmetic=replace(arithmetic, adjustments=adjustments))
        fractions = _compute_match_fractions(trial, sample, indices)
        is_better = fractions > best + 0.005
        best = np.where(is_better, fractions, best)
        arithmetic = replace(
            arithmetic, adjustments=np.where(is_better[:, None], adjustments, arithmetic.adjustments)
        )
    return replace(model, arithmetic=arithmetic)


@jit_no_alloc
def _add_angle_costs(
    table: tuple[np.ndarray, np.ndarray],
    table_indices: np.ndarray,
    errors: np.ndarray,
    offsets: np.ndarray,
    uses_angle_addition: bool,
    costs: np.ndarray,
) -> None:
    for point in range(len(errors)):
        rounded, exact = table[0][table_indices[point] :], table[1][table_indices[point] :]
        for candidate in range(len(costs)):
            offset = 0.0 if uses_angle_addition else offsets[candidate]
            error = (rounded[candidate] + np.float32(offset)) - (exact[candidate] + offset) - errors[point]
            costs[candidate] += min(math.fabs(error), _MAX_ANGLE_ERROR)
