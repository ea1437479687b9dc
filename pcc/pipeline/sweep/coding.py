"""A point cloud that is a LiDAR sweep to stream sections and back. The pipeline calls these functions."""

import math
from dataclasses import dataclass, replace
from functools import cache, partial
from operator import call

import numpy as np

from pcc.cloud import PointCloud
from pcc.codecs.base import RequiredSections, Sections
from pcc.codecs.range_image.codec import MAX_ROW_COUNT, CodedIndices, RangeImageCodec
from pcc.codecs.range_image.denoising import SUBSTEPS, apply_range_filter, fit_range_filter
from pcc.codecs.range_image.mixture import MAX_VALUE
from pcc.codecs.range_image.quantization import Quantization, RangeQuantizer
from pcc.errors import StreamError
from pcc.pipeline.sweep.attributes import decode_sweep_attributes, encode_sweep_attributes
from pcc.pipeline.sweep.coordinates import SensorPoints, convert_from_lattice, convert_to_sensor_points
from pcc.sensor import (
    SensorModel,
    SweepFit,
    decode_model,
    decode_residuals,
    encode_model,
    encode_residuals,
    fit_sweep,
    fit_sweep_approximately,
)
from pcc.sensor.indices import MAX_INDEX
from pcc.sensor.residuals import POINT_DTYPES
from pcc.utils.threads import map_parallel

_LOSSLESS_STEP_RATIO = 1.5  # below this many native range steps, a coarser lattice saves next to nothing
_MIN_LOSSLESS_BPP = 3  # below this target rate, lossless coding is not tried
_LATTICE_MARGIN = 1e-6  # of max_error, for the rounding of integers times a scale
_RATE_TRIALS, _RATE_TOLERANCE = 10, 0.985
_MIN_STEP = 0.0005  # the finest range step for a target rate, in metres


@dataclass(frozen=True)
class EncodedSweep:
    """The result of coding a sweep.

    Attributes:
        sections: For the stream.
        attribute_names: The columns that `sections` hold. The caller codes the others.
        calibration: Pass it as `previous` for the same sensor's next sweep.
        estimated_bits: Of the geometry, with the cross-entropy of the ranges in place of their size.
    """

    sections: Sections
    attribute_names: list[str]
    calibration: SensorModel
    estimated_bits: float
    _model: SensorModel
    _coded: CodedIndices

    def decode_points(self) -> np.ndarray:
        """Return the coordinates that the decoder will."""
        return convert_from_lattice(self._decode_values(), self.sections.get("lattice", b""))

    def _decode_values(self) -> np.ndarray:
        return decode_residuals(self._model, self._coded.indices, self.sections["residuals"])


def fit_points(
    points: SensorPoints | None, max_error: float | None = None, previous: SensorModel | None = None
) -> SweepFit | None:
    """Return the sensor model and indices, or None if the codec cannot take `points` as a sweep."""
    if (
        points is None
        or not 0 < len(points.values) <= MAX_ROW_COUNT
        or points.values.dtype not in POINT_DTYPES
    ):
        return None
    if max_error is None:
        fit = fit_sweep(points.values, points.unit, previous, points.origin)
    else:
        fit = fit_sweep_approximately(
            points.values, max_error / points.unit, points.unit, previous, points.origin
        )
    return fit if fit is not None and fit.indices.range.max() <= MAX_VALUE else None


def encode_sweep(
    cloud: PointCloud,
    codec: RangeImageCodec,
    max_error: float | None = None,
    previous: SensorModel | None = None,
) -> EncodedSweep | None:
    """Code every row of `cloud` in order, or return None if it is not a sweep.

    Args:
        cloud: The coordinates and attributes. Attributes are always lossless.
        codec: The codec of a `range_image` model.
        max_error: A bound on each point's Euclidean error in the cloud's units, or None for lossless coding.
        previous: An earlier sweep's `calibration`, which starts the fit. The decoder does not need it.
    """
    if (points := convert_to_sensor_points(cloud)) is None:
        return None
    if max_error is None:
        sweep = _encode_lossless(points, codec, previous)
    elif fit := fit_points(points, max_error, previous):
        bound = max_error / points.unit * (1 - _LATTICE_MARGIN * bool(points.lattice))
        quantization = RangeQuantizer(fit.model, fit.indices, points.values).quantize_within(bound)
        sweep = _encode_geometry(points, codec, fit, quantization)
        if quantization.model.range_step < _LOSSLESS_STEP_RATIO * fit.model.range_step:
            candidates = filter(None, (_encode_lossless(points, codec, previous), sweep))
            sweep = min(candidates, key=_count_bytes, default=None)
    else:
        return None
    return sweep and _add_attributes(sweep, cloud, codec, points.values if max_error is None else None)


def encode_sweep_with_budget(
    cloud: PointCloud, codec: RangeImageCodec, budget: int, max_step: float = 2.0
) -> EncodedSweep | None:
    """Code every row in order, with the least squared error for geometry sections of `budget` bytes.

    Returns None if `cloud` is not a sweep, or if `budget` needs a range step above `max_step` metres.
    """
    if (points := convert_to_sensor_points(cloud)) is None:
        return None
    bits_per_point = 8 * budget / max(len(cloud), 1)
    lossless = _encode_lossless(points, codec, None) if bits_per_point >= _MIN_LOSSLESS_BPP else None
    if lossless and _count_bytes(lossless) <= budget:
        return _add_attributes(lossless, cloud, codec, points.values)
    step = float(np.clip(0.25 * 2.0 ** -min(bits_per_point, 64), _MIN_STEP, max_step))
    if (fit := fit_points(points, step / 2)) is None:
        return None
    quantizer, best = RangeQuantizer(fit.model, fit.indices, points.values), None
    too_fine, coarse_enough = 0.0, math.inf
    for _ in range(_RATE_TRIALS):
        sweep = _encode_geometry(points, codec, fit, quantizer.quantize_for_squared_error(step / points.unit))
        if sweep is None:
            return None
        if (size := _count_bytes(sweep)) <= budget:
            best, coarse_enough = sweep, step
            if size >= _RATE_TOLERANCE * budget or step == _MIN_STEP:
                break
        elif step == max_step:
            break
        else:
            too_fine = step
        slope = min(0.25 * 8 * size / len(cloud), 1)  # bits per point for a halved step
        excess_bits = 8 * (size - budget * (1 + _RATE_TOLERANCE) / 2) / len(cloud)
        step = float(np.clip(step * 2.0 ** np.clip(excess_bits / slope, -4, 4), _MIN_STEP, max_step))
        if not too_fine < step < coarse_enough:
            step = math.sqrt(too_fine * coarse_enough)
    return best and _add_attributes(best, cloud, codec, None)


def decode_sweep(sections: Sections, codec: RangeImageCodec, row_count: int) -> PointCloud:
    """Return the coordinates and the attributes that `encode_sweep` coded.

    Args:
        sections: The stream's sections. Those of other coders are ignored.
        codec: The codec of the encoder's model.
        row_count: The number of points that the stream declares.

    Raises:
        StreamError: If the sections are corrupt.
    """
    sections = RequiredSections(sections)
    model = decode_model(sections["calibration"])
    coded = codec.decode_indices(sections, model.layout, row_count)
    if (actual_count := len(coded.indices.row_class)) != row_count:
        raise StreamError(f"the sweep has {actual_count} rows, but the stream declares {row_count}")
    if "range_filter" in sections:
        model, coded = _filter_ranges(model, coded, sections["range_filter"])
    decode_values = partial(decode_residuals, model, coded.indices, sections["residuals"])
    section = sections.get("sweep_attributes", b"")
    values, attributes = decode_sweep_attributes(section, model, coded, decode_values, codec)
    return PointCloud(convert_from_lattice(values, sections.get("lattice", b"")), attributes)


def _encode_lossless(
    points: SensorPoints, codec: RangeImageCodec, previous: SensorModel | None
) -> EncodedSweep | None:
    fit = fit_points(points, None, previous)
    return _encode_geometry(points, codec, fit, Quantization(fit.model, fit.indices)) if fit else None


def _encode_geometry(
    points: SensorPoints, codec: RangeImageCodec, fit: SweepFit, quantization: Quantization
) -> EncodedSweep | None:
    model, indices, max_error = quantization.model, quantization.indices, quantization.max_error
    sections = {"calibration": encode_model(model)} | ({"lattice": points.lattice} if points.lattice else {})
    if quantization.targets is None:
        tasks = [
            partial(codec.encode_indices, indices, model.layout),
            partial(encode_residuals, model, indices, points.values, max_error),
        ]
        coded, sections["residuals"] = map_parallel(call, tasks)
    elif coded := codec.encode_indices(indices, model.layout, quantization.compute_thresholds()):
        errors = (quantization.targets - coded.indices.range)[coded.rows]
        sections["range_filter"] = fit_range_filter(coded.image, coded.ranges, errors.clip(-1, 1))
        model, coded = _filter_ranges(model, coded, sections["range_filter"])
        sections["residuals"] = encode_residuals(model, coded.indices, points.values, max_error)
    if coded is None:
        return None
    estimated_bits = coded.estimated_bits + 8 * sum(map(len, sections.values()))
    return EncodedSweep(sections | coded.sections, [], fit.model, estimated_bits, model, coded)


def _filter_ranges[Coded: CodedIndices](
    model: SensorModel, coded: Coded, weights: bytes
) -> tuple[SensorModel, Coded]:
    ranges = np.zeros_like(coded.indices.range)
    ranges[coded.rows] = np.minimum(apply_range_filter(coded.image, coded.ranges, weights), MAX_INDEX)
    filtered = replace(coded, indices=replace(coded.indices, range=ranges))
    return model.with_range_step(model.range_step / model.unit / SUBSTEPS), filtered


def _add_attributes(
    sweep: EncodedSweep, cloud: PointCloud, codec: RangeImageCodec, decoded_values: np.ndarray | None
) -> EncodedSweep:
    """Without `decoded_values`, the geometry is decoded if a column needs it."""
    get_values = cache(sweep._decode_values) if decoded_values is None else lambda: decoded_values
    data, names = encode_sweep_attributes(cloud.attributes, sweep._model, sweep._coded, get_values, codec)
    if not names:
        return sweep
    return replace(sweep, sections=sweep.sections | {"sweep_attributes": data}, attribute_names=names)


def _count_bytes(sweep: EncodedSweep) -> int:
    return sum(map(len, sweep.sections.values()))
