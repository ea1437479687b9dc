"""Attribute columns that follow from a sweep's integers: ring, elevation, distance, azimuth and time.

A column is predicted as `slope * feature + offsets[group]`, with a predictor chosen on a sample.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pcc.bitstream.primitives import (
    ByteReader,
    deflate_bytes,
    encode_float64,
    encode_length_prefixed,
    encode_varints,
    inflate_bytes,
)
from pcc.errors import StreamError
from pcc.sensor.corrections import (
    PREDICTED,
    SEQUENTIAL,
    SEQUENTIAL_OTHER,
    decode_corrections,
    encode_corrections,
)
from pcc.sensor.forward import compute_driver_azimuths, validate_indices
from pcc.sensor.indices import FITTED, SweepIndices
from pcc.sensor.model import SensorModel
from pcc.sensor.trigonometry import compute_azimuths

_CONSTANT, _RANGE, _AZIMUTH, _REVERSED_AZIMUTH, _DRIVER_AZIMUTH, _FIRING, _NORM, _POINT_AZIMUTH = range(8)
_ROW_BLOCK = 8  # row // L, the firing of a sweep that has a row for every ray
# The group of a row, with L lasers and W = N // L: its laser, row % L, row // W or row % W.
_BY_LASER, _BY_COLUMN, _BY_BLOCK, _BY_BLOCK_OFFSET = range(4)
_SAMPLE_SIZE = 1024
_MIN_CONSTANT_MATCH_FRACTION = 0.995
_MAX_BITS_PER_ROW = 3


@dataclass(frozen=True)
class _Predictor:
    """`shift` is added to azimuth indices before they wrap. With `is_differenced`, each row's error is coded
    relative to the previous row's, which suits the jitter of packet timestamps."""

    feature: int
    shift: int
    grouping: int
    is_differenced: bool
    slope: float
    offsets: np.ndarray


def encode_derived_column(
    model: SensorModel, indices: SweepIndices, points: np.ndarray, column: np.ndarray
) -> bytes | None:
    """Code `column` losslessly if it follows from the geometry.

    Args:
        model: The sensor model.
        indices: The rows' indices.
        points: The (N, 3) points exactly as the decoder will have them.
        column: (N,) integers, float32 or float64.

    Returns:
        The section, or None for a column that is constant, of another type, or not predictable.
    """
    dtype, fitted_rows = column.dtype, np.flatnonzero(indices.row_class == FITTED)
    if column.ndim != 1 or not _is_supported(dtype) or len(fitted_rows) < 2 or (column == column[0]).all():
        return None
    with np.errstate(all="ignore"):
        for predictor in _generate_predictors(model, indices, points, column, fitted_rows):
            predictions, modes, groups = _predict_column(model, indices, points, predictor)
            values = np.ascontiguousarray(column)[:, None]
            if predictor.is_differenced:
                values = _get_bits(values) - _get_bits(_round_to_dtype(predictions, dtype))
            body = encode_corrections(values, predictions, modes, groups)
            if 8 * len(body) < _MAX_BITS_PER_ROW * len(column):
                header = encode_varints(
                    [predictor.feature, predictor.shift, predictor.grouping, predictor.is_differenced]
                )
                offsets = deflate_bytes(predictor.offsets.astype("<f8").tobytes())
                return header + encode_float64(predictor.slope) + encode_length_prefixed(offsets) + body
    return None


def decode_derived_column(
    model: SensorModel, indices: SweepIndices, points: np.ndarray, data: bytes, dtype: np.dtype
) -> np.ndarray:
    """Return the (N,) column of `encode_derived_column`.

    Args:
        model: The encoder's model.
        indices: The encoder's indices.
        points: The decoded points.
        data: The encoder's output.
        dtype: The column's type.
    """
    validate_indices(model, indices)
    reader, dtype = ByteReader(data), np.dtype(dtype)
    feature, shift, grouping, is_differenced = (reader.read_varint() for _ in range(4))
    offsets_size = 8 * _count_groups(model, indices, grouping)
    slope, offsets = reader.read_float64(), inflate_bytes(reader.read_length_prefixed(), offsets_size)
    is_valid = feature <= _ROW_BLOCK and shift < model.azimuth_period and grouping <= _BY_BLOCK_OFFSET
    is_valid = is_valid and (feature != _DRIVER_AZIMUTH or model.arithmetic is not None)
    if not (is_valid and _is_supported(dtype) and len(offsets) == offsets_size):
        raise StreamError("a derived column of the sweep has a corrupt predictor")
    predictor = _Predictor(
        feature, shift, grouping, bool(is_differenced), slope, np.frombuffer(offsets, "<f8")
    )
    with np.errstate(all="ignore"):
        predictions, modes, groups = _predict_column(model, indices, points, predictor)
        if not is_differenced:
            return decode_corrections(reader.read_remaining(), dtype, predictions, modes, groups)[:, 0]
        bits = decode_corrections(reader.read_remaining(), np.dtype(np.int64), predictions, modes, groups)
        bits += _get_bits(_round_to_dtype(predictions, dtype))
    return bits[:, 0].astype(f"i{dtype.itemsize}").view(dtype)


def _is_supported(dtype: np.dtype) -> bool:
    return dtype.isnative and (dtype.kind in "iu" or dtype in (np.float32, np.float64))


def _get_bits(values: np.ndarray) -> np.ndarray:
    return values.view(f"i{values.itemsize}").astype(np.int64)


def _round_to_dtype(predictions: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A cast of NaN or of a float outside the type's range would differ between machines."""
    predictions = np.where(np.abs(predictions) < 2.0**62, predictions, 0)
    return (
        predictions.astype(dtype)
        if dtype.kind == "f"
        else np.rint(predictions).astype(np.int64).astype(dtype)
    )


def _compute_groups(model: SensorModel, indices: SweepIndices, grouping: int, rows: np.ndarray) -> np.ndarray:
    if grouping == _BY_LASER:
        return indices.laser[rows]
    count = _count_groups(model, indices, grouping)
    return (rows * count // len(indices.laser) if grouping == _BY_BLOCK else rows % count).astype(np.int32)


def _count_groups(model: SensorModel, indices: SweepIndices, grouping: int) -> int:
    return (
        max(len(indices.laser) // model.laser_count, 1) if grouping == _BY_BLOCK_OFFSET else model.laser_count
    )


def _rank_lasers(model: SensorModel, lasers: np.ndarray) -> np.ndarray:
    """Return each laser's index in the firing sequence, by following its most frequent successor."""
    count, ranks = model.laser_count, np.zeros(model.laser_count, np.int64)
    successors = np.bincount(lasers[:-1] * count + lasers[1:], minlength=count * count).reshape(count, count)
    laser = int(lasers[0]) if len(lasers) else 0
    for rank in range(count):
        ranks[laser], successors[:, laser] = rank, -1
        laser = int(successors[laser].argmax())
    return ranks


def _compute_feature(
    model: SensorModel, indices: SweepIndices, points: np.ndarray, feature: int, shift: int
) -> np.ndarray:
    if feature == _RANGE:
        return indices.range.astype(np.float64)
    if feature in (_AZIMUTH, _REVERSED_AZIMUTH):
        azimuth = indices.azimuth if feature == _AZIMUTH else -indices.azimuth
        return ((azimuth + shift) % model.azimuth_period).astype(np.float64)
    if feature == _DRIVER_AZIMUTH:
        return compute_driver_azimuths(model, indices)
    if feature == _ROW_BLOCK:
        return (np.arange(len(points)) // model.laser_count).astype(np.float64)
    values = np.zeros(len(points))
    if feature == _FIRING:
        rows = np.flatnonzero(indices.row_class == FITTED)
        values[rows[1:]] = np.cumsum(
            np.diff(_rank_lasers(model, indices.laser[rows])[indices.laser[rows]]) < 0
        )
    elif feature == _NORM:
        x, y, z = points.astype(np.float64).T
        values = np.sqrt(x * x + y * y + z * z)
    elif feature == _POINT_AZIMUTH:
        values = compute_azimuths(np.array(points, np.float64, order="C"))
    return values


def _predict_column(
    model: SensorModel, indices: SweepIndices, points: np.ndarray, predictor: _Predictor
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the predictions, row modes and groups of `encode_corrections`."""
    groups = _compute_groups(model, indices, predictor.grouping, np.arange(len(points)))
    feature = _compute_feature(model, indices, points, predictor.feature, predictor.shift)
    predictions = predictor.slope * feature + predictor.offsets[groups]
    modes = np.full(len(points), SEQUENTIAL if predictor.is_differenced else PREDICTED, np.uint8)
    if predictor.grouping == _BY_LASER:
        is_unfitted = indices.row_class != FITTED
        modes[is_unfitted], predictions[is_unfitted] = SEQUENTIAL_OTHER, 0
    return predictions[:, None], modes, groups


def _compute_group_medians(values: np.ndarray, groups: np.ndarray, group_count: int) -> np.ndarray:
    counts = np.bincount(groups, minlength=group_count)
    middles = np.minimum(np.cumsum(counts) - counts + counts // 2, len(values) - 1)
    return np.where(counts > 0, values[np.lexsort((values, groups))][middles], 0)


def _generate_predictors(
    model: SensorModel, indices: SweepIndices, points: np.ndarray, column: np.ndarray, fitted_rows: np.ndarray
) -> Iterator[_Predictor]:
    """Yield the predictors that fit a sample, the most promising first."""
    period, rng, is_organized = (
        model.azimuth_period,
        np.random.default_rng(0),
        len(column) % model.laser_count == 0,
    )
    for grouping in (_BY_COLUMN, _BY_BLOCK, _BY_LASER, _BY_BLOCK_OFFSET) if is_organized else (_BY_LASER,):
        count = _count_groups(model, indices, grouping)
        rows = fitted_rows if grouping == _BY_LASER else np.arange(len(column))
        probe = rows[rng.integers(len(rows), size=max(_SAMPLE_SIZE, 4 * count))]
        groups, offsets = _compute_groups(model, indices, grouping, probe), np.zeros(count)
        offsets[groups] = column[probe]
        if (offsets[groups] == column[probe]).mean() > 0.9:
            groups = _compute_groups(model, indices, grouping, rows)
            offsets = _compute_group_medians(column[rows].astype(np.float64), groups, count)
            if (offsets[groups] == column[rows]).mean() > _MIN_CONSTANT_MATCH_FRACTION:
                yield _Predictor(_CONSTANT, 0, grouping, False, 0.0, offsets)

    rows = fitted_rows[rng.integers(len(fitted_rows), size=max(_SAMPLE_SIZE, 16 * model.laser_count))]
    rows = rows[np.argsort(indices.laser[rows], kind="stable")]
    if len(np.unique(column[rows])) < len(rows) / 4:  # labels or intensities
        return
    subset, candidates = SweepIndices(*(array[rows] for array in vars(indices).values())), []
    features = [(_DRIVER_AZIMUTH, 0)] * (model.arithmetic is not None) + [
        (_RANGE, 0),
        (_NORM, 0),
        (_POINT_AZIMUTH, 0),
    ]
    for feature, sign in ((_AZIMUTH, 1), (_REVERSED_AZIMUTH, -1)):
        shifts = [*(quadrant * period // 4 for quadrant in range(4)), -sign * indices.azimuth[fitted_rows[0]]]
        features += [(feature, int(shift % period)) for shift in shifts]
    for feature, shift in features:
        values = _compute_feature(model, subset, points[rows], feature, shift)
        for cost, slope, offsets in _fit_lines(model, values, column[rows], subset.laser):
            candidates.append((cost, _Predictor(feature, shift, _BY_LASER, False, slope, offsets)))
    cost, predictor = min(candidates, key=lambda candidate: candidate[0], default=(math.inf, None))
    if predictor is not None and cost < _MAX_BITS_PER_ROW:
        yield predictor
    if is_organized:
        lasers = _compute_groups(model, indices, _BY_COLUMN, np.arange(len(column)))
        yield from _fit_firing_times(model, column, lasers, _ROW_BLOCK, _BY_COLUMN)
    yield from _fit_firing_times(model, column[fitted_rows], indices.laser[fitted_rows], _FIRING, _BY_LASER)


def _fit_lines(
    model: SensorModel, feature: np.ndarray, column: np.ndarray, lasers: np.ndarray
) -> Iterator[tuple[float, float, np.ndarray]]:
    """Yield estimated bits per row, slopes and offsets. The rows are in random order within each laser."""
    values = column.astype(np.float64)
    slopes = (np.diff(values) / np.diff(feature))[np.diff(lasers) == 0]
    if not len(slopes := slopes[np.isfinite(slopes)]) or not (slope := float(np.median(slopes))):
        return
    if np.median(np.abs(slopes / slope - 1)) > 0.02:
        return
    steps = [model.range_step, float(np.float32(model.range_step)), model.azimuth_step, 180 / math.pi]
    steps = [math.copysign(step, slope) for step in steps] + [
        float(f"{slope:.{digits}g}") for digits in (2, 5, 7)
    ]
    spacing = np.abs(np.spacing(column)) if column.dtype.kind == "f" else 1
    for step in dict.fromkeys(step for step in steps if abs(step / slope - 1) < 1e-3):
        medians = _compute_group_medians(values - step * feature, lasers, model.laser_count)
        for offsets in (np.zeros(model.laser_count), medians):
            errors = (
                np.abs(_round_to_dtype(step * feature + offsets[lasers], column.dtype) - values) / spacing
            )
            cost = np.log2(1 + 4 * np.minimum(np.nan_to_num(errors), 1e12)).mean()
            yield float(cost) + 0.02 * offsets.any(), step, offsets


def _fit_firing_times(
    model: SensorModel, values: np.ndarray, lasers: np.ndarray, feature: int, grouping: int
) -> Iterator[_Predictor]:
    """Yield a fixed period per firing and a fixed delay per laser, if `values` increase along the rows."""
    count = model.laser_count
    increments = np.diff(values.astype(np.int64 if values.dtype.kind in "iu" else np.float64)).astype(
        np.float64
    )
    if (increments >= 0).mean() < 0.6 or values[-1] <= values[0]:
        return
    ranks = _rank_lasers(model, lasers)
    is_adjacent = np.diff(ranks[lasers]) % count == 1
    if is_adjacent.mean() < 0.5:
        return
    delays = _compute_group_medians(increments[is_adjacent], ranks[lasers[1:][is_adjacent]], count)
    offsets = float(values[0]) + (np.cumsum(delays) - delays[0])[ranks]
    yield _Predictor(feature, 0, grouping, True, float(delays.sum()), offsets)
