"""The fitter's entry points, and the order of its stages."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pcc.errors import PccError, require_positive
from pcc.sensor.assignment import Tolerances, assign_rows
from pcc.sensor.calibration import (
    find_duplicate_lasers,
    fit_heights,
    fit_lattices,
    quantize_model,
    refine_knots,
    remove_insignificant_offsets,
    snap_calibration,
)
from pcc.sensor.drivers import identify_driver
from pcc.sensor.forward import project_rays
from pcc.sensor.indices import ESCAPE, FITTED, NO_RETURN, SweepIndices
from pcc.sensor.lattices import find_output_scale, find_sensor_scale
from pcc.sensor.least_squares import (
    LATERAL,
    RADIAL,
    Estimate,
    Sample,
    draw_sample,
    measure_sample,
    refine_estimate,
)
from pcc.sensor.model import ELEVATION, VERTICAL_OFFSET, SensorModel
from pcc.sensor.residuals import POINT_DTYPES, narrow_points, resolves_sensor_lattice
from pcc.sensor.rings import (
    MAX_ROW_COUNT,
    MIN_ROW_COUNT,
    RingGuess,
    detect_structure,
    find_repeated_placeholders,
    generate_ring_guesses,
    select_window_rows,
)
from pcc.sensor.rounding import fit_rounded_calibration, fit_rounded_motion
from pcc.sensor.world_lattice import find_world_lattice

_SEARCH_SAMPLE_SIZE, _FINAL_SAMPLE_SIZE = 4096, 32768
_MIN_LASER_COUNT = 4  # any flat or narrow cloud lies on fewer cones
_MIN_FITTED_FRACTION = 0.7  # of the rows with a return
_MIN_FINE_LATTICE_SCALE = 8000  # steps per meter
_LATTICE_TOLERANCE = 0.001  # lattice steps by which quantizing a parameter may move a point
_MIN_WARM_MATCH_FRACTION, _MIN_POLISHED_MATCH_FRACTION = 0.96, 0.995  # of the coordinates
_MAX_WARM_ESCAPE_FRACTION = 0.003
_MAX_MEDIAN_ELEVATION = 60.0  # degrees; the image of a depth camera surrounds the z axis
_MAX_PARAMETER = 100.0  # degrees or meters; a fit beyond it has diverged


@dataclass(frozen=True)
class SweepFit:
    model: SensorModel
    indices: SweepIndices


@dataclass(frozen=True)
class _Sweep:
    """The input of a fit.

    Attributes:
        meters: (N, 3) float64 coordinates relative to the sensor.
        template: A model that holds only the fields that describe the file.
        dtype: The narrowest type that holds the coordinates.
        lattice_scale: Steps per meter of the file's lattice, or 0.
        max_error: The error bound in meters, or None for lossless coding.
        previous: The model of an earlier sweep.
    """

    meters: np.ndarray
    template: SensorModel
    dtype: np.dtype
    lattice_scale: float
    max_error: float | None
    previous: SensorModel | None

    def compute_tolerances(self, noise: float) -> Tolerances:
        return Tolerances(5 * noise + 1e-6, max(0.005 + 20 * noise, 4 * (self.max_error or 0)))

    @property
    def rounding_noise(self) -> float:
        return 1 / (self.lattice_scale * math.sqrt(12)) if self.lattice_scale else 0.0


def fit_sweep(
    points: np.ndarray,
    unit: float = 1.0,
    previous: SensorModel | None = None,
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0),
) -> SweepFit | None:
    """Recover a sensor model and its integers, for lossless coding.

    Args:
        points: (N, 3) float or integer coordinates in the sensor's frame, in the file's row order.
        unit: Meters per unit of `points`.
        previous: The model of an earlier sweep. It is used if it fits this one, and otherwise ignored.
        origin: The sensor's position in the units of `points`, such as minus a LAS offset over its scale.

    Returns:
        The fit, or None if the points are not a sweep of a spinning LiDAR.
    """
    return _fit_points(points, unit, origin, previous, None)


def fit_sweep_approximately(
    points: np.ndarray,
    max_error: float,
    unit: float = 1.0,
    previous: SensorModel | None = None,
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0),
) -> SweepFit | None:
    """Fit rings for coding within `max_error`, whether or not the sweep lies on exact lattices.

    A few `FITTED` rows may be farther than `max_error` from their rays. `encode_residuals` corrects them.

    Args:
        points: As for `fit_sweep`.
        max_error: The bound on each point's Euclidean error, in the units of `points`.
        unit: As for `fit_sweep`.
        previous: As for `fit_sweep`.
        origin: As for `fit_sweep`.

    Returns:
        The fit, or None if the points do not lie on rings.
    """
    return _fit_points(points, unit, origin, previous, require_positive("max_error", max_error))


def _fit_points(
    points: np.ndarray,
    unit: float,
    origin: tuple[float, float, float],
    previous: SensorModel | None,
    max_error: float | None,
) -> SweepFit | None:
    if points.ndim != 2 or points.shape[1] != 3:
        raise PccError(f"points must have the shape (N, 3), not {points.shape}")
    unit, (x, y, z) = require_positive("unit", unit), map(float, origin)
    if points.dtype not in POINT_DTYPES or not MIN_ROW_COUNT <= len(points) <= MAX_ROW_COUNT:
        return None
    template = SensorModel(np.zeros((0, 5)), 1, 1.0, unit=unit, origin=(x, y, z))
    windows = points[select_window_rows(len(points))]
    with np.errstate(all="ignore"):
        if (structure := detect_structure(template.convert_to_meters(windows))) is None:
            return None
        windows, steps_per_unit = narrow_points(windows), 1
        if points.dtype.kind == "f":
            steps_per_unit = find_output_scale(windows[:, ::4])
            template = replace(template, output_scale=steps_per_unit)
        meters, max_error = template.convert_to_meters(points), max_error and max_error * unit
        sweep = _Sweep(meters, template, windows.dtype, steps_per_unit / unit, max_error, previous)
        if previous is not None and (fit := _reuse_model(sweep, previous)) is not None:
            return fit
        for guess in generate_ring_guesses(meters, structure):
            try:
                if (fit := _fit_rings(sweep, guess)) is not None:
                    return fit
            except np.linalg.LinAlgError:  # degenerate geometry, which no sensor measured
                continue
    return None


def _reuse_model(sweep: _Sweep, previous: SensorModel) -> SweepFit | None:
    """Return the fit by a static `previous` model, if it reproduces this sweep about as a new fit would."""
    template = sweep.template
    if not previous.motion.is_static:
        return None
    model = replace(previous, unit=template.unit, origin=template.origin, output_scale=template.output_scale)
    if (match_fraction := _measure_match_fraction(sweep, model)) < _MIN_WARM_MATCH_FRACTION:
        return None
    tolerances = sweep.compute_tolerances(sweep.rounding_noise)
    indices, _ = assign_rows(model, sweep.meters, np.full(len(sweep.meters), -1, np.int16), tolerances)
    if (indices.row_class == ESCAPE).mean() > _MAX_WARM_ESCAPE_FRACTION:
        return None
    if sweep.max_error is None and sweep.lattice_scale and match_fraction < _MIN_POLISHED_MATCH_FRACTION:
        free_columns = tuple(np.flatnonzero(model.calibration.any(axis=0)).tolist())
        model = fit_rounded_calibration(model, indices, sweep.meters, sweep.lattice_scale, free_columns)
        if not _is_plausible(model):
            return None
        model = quantize_model(model, _LATTICE_TOLERANCE / sweep.lattice_scale)
    return SweepFit(model, indices)


def _reuse_calibration(sweep: _Sweep, estimate: Estimate) -> SweepFit | None:
    """Return the fit by the previous sweep's calibration and this sweep's motion, if it needs no refining."""
    if sweep.previous is None or not estimate.model.sensor_scale:
        return None
    model = replace(estimate.model, calibration=sweep.previous.calibration)
    if _measure_match_fraction(sweep, model) < _MIN_POLISHED_MATCH_FRACTION:
        return None
    hints = np.full(len(sweep.meters), -1, np.int16)
    indices, _ = assign_rows(model, sweep.meters, hints, sweep.compute_tolerances(estimate.noise))
    return (
        None if (indices.row_class == ESCAPE).mean() > _MAX_WARM_ESCAPE_FRACTION else SweepFit(model, indices)
    )


def _measure_match_fraction(sweep: _Sweep, model: SensorModel) -> float:
    """Return the fraction of a sample's coordinates that `model`, without motion by firing, reproduces."""
    probe = np.ascontiguousarray(sweep.meters[:: len(sweep.meters) // 1024 + 1 | 1])
    scale, hints = model.sensor_scale or sweep.lattice_scale, np.full(len(probe), -1, np.int16)
    indices, probe = assign_rows(model, probe, hints, sweep.compute_tolerances(0.3 / scale if scale else 0))
    has_return = indices.row_class != NO_RETURN
    errors = np.abs(project_rays(model, indices) - probe)[has_return]
    if sweep.max_error is not None:
        limits = np.array(sweep.max_error / 8)
    else:
        limits = (
            np.array(0.5 / scale) if scale else np.abs(np.spacing(probe[has_return].astype(np.float32))) / 2
        )
    return float((errors <= limits).mean()) if len(errors) else 0.0


def _fit_rings(sweep: _Sweep, guess: RingGuess, may_merge: bool = True) -> SweepFit | None:
    if (guess.labels >= 0).sum() < MIN_ROW_COUNT // 2:
        return None
    sample = draw_sample(
        sweep.meters, guess.labels, _SEARCH_SAMPLE_SIZE * (2 if guess.rows_per_firing else 1)
    )
    if len(sample.rows) < _MIN_LASER_COUNT:
        return None
    if guess.rows_per_firing:
        rows = find_repeated_placeholders(sweep.meters)
        rows = rows[np.unique(rows // guess.rows_per_firing, return_index=True)[1]]
        sample = replace(sample, position_rows=rows, positions=sweep.meters[rows])
    estimate = fit_heights(sweep.template, guess, sample, sweep.rounding_noise, sweep.max_error)
    if estimate is None or not _is_plausible(estimate.model):
        return None
    if may_merge and not guess.is_central and not guess.rows_per_firing:
        originals = find_duplicate_lasers(estimate, sample)
        if len(np.unique(originals)) < len(originals):
            labels = _relabel_rows(guess, sample, originals)
            return _fit_rings(sweep, replace(guess, labels=labels), may_merge=False)
    estimate = fit_lattices(estimate, sample, sweep.rounding_noise, sweep.max_error)
    if estimate is None or not _is_plausible(estimate.model):
        return None
    estimate = remove_insignificant_offsets(estimate, sample)
    if sweep.max_error is None and estimate.model.motion.is_by_azimuth:
        estimate = replace(estimate, model=_fit_sensor_lattice(sweep, estimate.model, sample))
        if (fit := _reuse_calibration(sweep, estimate)) is not None:
            return fit

    order = np.argsort(-estimate.model.calibration[:, ELEVATION], kind="stable")
    model = replace(estimate.model, calibration=estimate.model.calibration[order])
    estimate = replace(estimate, model=model, standard_errors=estimate.standard_errors[order])
    hints = _relabel_rows(guess, sample, np.argsort(order))

    if sweep.max_error is not None:
        model = quantize_model(model, sweep.max_error / 100)
    elif (model.sensor_scale or sweep.lattice_scale) and not model.motion.is_by_firing:
        return _complete_rounded_fit(sweep, estimate, hints)
    else:
        model = _refine_float_model(sweep, estimate, hints, sample)
    if not _is_plausible(model):
        return None
    indices, _ = assign_rows(model, sweep.meters, hints, sweep.compute_tolerances(estimate.noise))
    if sweep.max_error is None and model.motion.is_by_firing and sweep.dtype == np.float32:
        model = _add_world_lattice(sweep, model, indices)
    return SweepFit(model, indices) if _fits_enough_rows(indices) else None


def _relabel_rows(guess: RingGuess, sample: Sample, new_labels: np.ndarray) -> np.ndarray:
    """Return `guess.labels` with the label of the sample's i-th laser replaced by `new_labels[i]`."""
    table = np.full(guess.labels.max() + 2, -1, np.int16)  # the last entry serves the label -1
    table[guess.labels[sample.rows[:, 0]]] = new_labels
    return table.take(guess.labels)


def _is_plausible(model: SensorModel) -> bool:
    if not np.median(np.abs(model.calibration[:, ELEVATION])) < _MAX_MEDIAN_ELEVATION:
        return False
    return bool(np.abs(np.r_[model.calibration.ravel(), model.motion.poses.ravel()]).max() < _MAX_PARAMETER)


def _fits_enough_rows(indices: SweepIndices) -> bool:
    fitted_count = np.count_nonzero(indices.row_class == FITTED)
    return bool(fitted_count > _MIN_FITTED_FRACTION * np.count_nonzero(indices.row_class != NO_RETURN))


def _fit_sensor_lattice(sweep: _Sweep, model: SensorModel, sample: Sample) -> SensorModel:
    """Find the lattice to which points were rounded before their motion compensation."""
    if (
        0 < sweep.lattice_scale < _MIN_FINE_LATTICE_SCALE
    ):  # a second rounding hides the first, assumed to be the same
        return replace(model, sensor_scale=round(sweep.lattice_scale))
    model = replace(model, sensor_scale=find_sensor_scale(measure_sample(model, sample)[:3, :, ::4]))
    return fit_rounded_motion(model, sample) if model.sensor_scale else model


def _complete_rounded_fit(sweep: _Sweep, estimate: Estimate, hints: np.ndarray) -> SweepFit | None:
    model, scale = estimate.model, estimate.model.sensor_scale or sweep.lattice_scale
    is_rounded_twice = not resolves_sensor_lattice(model, sweep.dtype)
    is_exact = {LATERAL, RADIAL} <= set(estimate.residual_types) and estimate.noise * scale < 0.45
    if is_rounded_twice or not is_exact:
        estimate = _refine_on_more_rows(sweep, estimate, hints)[0]
    indices, uncompensated = assign_rows(
        estimate.model, sweep.meters, hints, sweep.compute_tolerances(estimate.noise)
    )
    if is_exact and not is_rounded_twice:
        model = fit_rounded_calibration(model, indices, uncompensated, scale, estimate.free_columns)
        estimate = replace(estimate, model=model)
    if not (_is_plausible(estimate.model) and _fits_enough_rows(indices)):
        return None
    return SweepFit(quantize_model(estimate.model, _LATTICE_TOLERANCE / scale), indices)


def _refine_on_more_rows(
    sweep: _Sweep, estimate: Estimate, hints: np.ndarray, positions: Sample | None = None
) -> tuple[Estimate, Sample]:
    sample = draw_sample(
        sweep.meters, hints, _FINAL_SAMPLE_SIZE // (1 if estimate.model.motion.is_static else 2)
    )
    if positions is not None:
        sample = replace(sample, position_rows=positions.position_rows, positions=positions.positions)
    return refine_estimate(estimate, sample, 2), sample


def _refine_float_model(
    sweep: _Sweep, estimate: Estimate, hints: np.ndarray, search_sample: Sample
) -> SensorModel:
    estimate, sample = _refine_on_more_rows(sweep, estimate, hints, search_sample)
    if estimate.model.motion.is_by_firing:
        estimate = refine_knots(estimate, sample)
    tolerance = 1e-9 if estimate.is_precise else max(estimate.noise / 20, 1e-9)
    model = quantize_model(
        snap_calibration(estimate, sample) if estimate.model.motion.is_static else estimate.model, tolerance
    )
    is_central = not model.calibration[:, VERTICAL_OFFSET:].any()
    has_lattice = LATERAL in estimate.residual_types
    if (
        estimate.is_precise
        and is_central
        and has_lattice
        and sweep.dtype == np.float32
        and _is_plausible(model)
    ):
        return identify_driver(model, sample)
    return model


def _add_world_lattice(sweep: _Sweep, model: SensorModel, indices: SweepIndices) -> SensorModel:
    is_usable = (indices.row_class != ESCAPE) & np.isfinite(sweep.meters.sum(axis=1))
    laser = np.where(indices.row_class == FITTED, indices.laser, -1)[is_usable]
    return replace(
        model, world_lattice=find_world_lattice(model.convert_from_meters(sweep.meters[is_usable]), laser)
    )
