"""Everything about a sweep's coordinates that is not its indices: corrections, placeholders and escapes."""

import math
from typing import Protocol

import numpy as np

from pcc.bitstream.primitives import ByteReader, encode_float64, encode_length_prefixed, encode_varints
from pcc.errors import PccError, StreamError, require_positive
from pcc.jit import jit_no_alloc
from pcc.sensor.corrections import (
    PREDICTED,
    PREDICTED_OTHER,
    SEQUENTIAL,
    SEQUENTIAL_OTHER,
    SKIPPED,
    decode_corrections,
    decode_integers,
    encode_corrections,
    encode_integers,
)
from pcc.sensor.forward import project_rays
from pcc.sensor.indices import ESCAPE, FITTED, NO_RETURN, SweepIndices
from pcc.sensor.model import SensorModel
from pcc.sensor.motion import apply_motion, compute_times, invert_motion

POINT_DTYPES = tuple(np.dtype(code) for code in ("f4", "f8", "i4", "i8", "i2", "u2", "u4"))
_DTYPE_MASK, _WIDENED, _BOUNDED = 0x0F, 0x10, 0x20
_MAX_LATTICE_VALUE = 2.0**50
_LATTICE_FORMULA_COUNT = 3
_INT64 = np.dtype(np.int64)


def encode_residuals(
    model: SensorModel, indices: SweepIndices, points: np.ndarray, max_error: float | None = None
) -> bytes:
    """Code what the decoder needs, beside `model` and `indices`, to return `points`.

    Args:
        model: The sensor model.
        indices: The indices of the rows. Any valid values give a correct stream; good ones a short one.
        points: (N, 3) coordinates, of a type in `POINT_DTYPES`.
        max_error: A bound on each row's Euclidean error, in the units of `points`. None is lossless.
    """
    if points.dtype not in POINT_DTYPES or points.shape != (len(indices.row_class), 3):
        raise PccError(
            f"points must be a ({len(indices.row_class)}, 3) float or integer array, "
            f"not {points.dtype} of shape {points.shape}"
        )
    encoder = _StageEncoder(indices.laser)
    with np.errstate(all="ignore"):
        if max_error is None:
            narrowed = narrow_points(points)
            flags = POINT_DTYPES.index(narrowed.dtype) | (_WIDENED if narrowed.dtype != points.dtype else 0)
            _run_lossless_stages(encoder, model, indices, narrowed.dtype, narrowed)
            return bytes([flags]) + b"".join(encoder.sections)
        max_error = require_positive("max_error", max_error)
        _run_bounded_stages(encoder, model, indices, points.dtype, points, max_error)
    return (
        bytes([POINT_DTYPES.index(points.dtype) | _BOUNDED])
        + encode_float64(max_error)
        + b"".join(encoder.sections)
    )


def decode_residuals(model: SensorModel, indices: SweepIndices, data: bytes) -> np.ndarray:
    """Return the (N, 3) points of `encode_residuals`, in their original type.

    Args:
        model: The encoder's model.
        indices: The encoder's indices.
        data: The encoder's output.
    """
    reader = ByteReader(data)
    (flags,) = reader.read_bytes(1)
    if flags & _DTYPE_MASK >= len(POINT_DTYPES) or flags & ~_DTYPE_MASK not in (0, _WIDENED, _BOUNDED):
        raise StreamError(f"the sweep's residual section has unknown flags {flags:#x}")
    dtype, decoder = POINT_DTYPES[flags & _DTYPE_MASK], _StageDecoder(reader, indices.laser)
    with np.errstate(all="ignore"):
        if flags & _BOUNDED:
            if not 0 < (max_error := reader.read_float64()) < math.inf:
                raise StreamError(f"the sweep's residual section has a max_error of {max_error}")
            points = _run_bounded_stages(decoder, model, indices, dtype, None, max_error)
        else:
            points = _run_lossless_stages(decoder, model, indices, dtype, None)
    if reader.remaining:
        raise StreamError(f"the sweep's residual section has {reader.remaining} trailing bytes")
    return points.astype(np.float64) if flags & _WIDENED else points


def narrow_points(points: np.ndarray) -> np.ndarray:
    """Return float64 `points` as float32 if that changes no bit of the widened result."""
    if points.dtype != np.float64:
        return points
    with np.errstate(all="ignore"):
        narrowed = points.astype(np.float32)
        is_equal = narrowed.astype(np.float64).view(np.int64) == points.view(np.int64)
    return narrowed if is_equal.all() else points


def resolves_sensor_lattice(model: SensorModel, dtype: np.dtype) -> bool:
    """Return whether the file's coordinates are fine enough to show the rounding before the motion."""
    steps_per_unit = (model.output_scale or math.inf) if dtype.kind == "f" else 1
    return steps_per_unit >= 8 * model.sensor_scale * model.unit


class _StageCoder(Protocol):
    groups: np.ndarray

    def code_stage(
        self, values: np.ndarray | None, dtype: np.dtype, predictions: np.ndarray, modes: np.ndarray
    ) -> np.ndarray:
        """Write or read one section, and return its values. A decoder is given None for `values`."""

    def code_byte(self, value: int | None) -> int:
        """Write or read one byte."""

    def code_rows(self, rows: np.ndarray | None) -> np.ndarray:
        """Write or read increasing row indices."""


class _StageEncoder:
    def __init__(self, groups: np.ndarray) -> None:
        self.sections: list[bytes] = []
        self.groups = groups

    def code_stage(
        self, values: np.ndarray | None, dtype: np.dtype, predictions: np.ndarray, modes: np.ndarray
    ) -> np.ndarray:
        assert values is not None
        self.sections.append(
            encode_length_prefixed(encode_corrections(values, predictions, modes, self.groups))
        )
        return values

    def code_byte(self, value: int | None) -> int:
        assert value is not None
        self.sections.append(bytes([value]))
        return value

    def code_rows(self, rows: np.ndarray | None) -> np.ndarray:
        assert rows is not None
        self.sections.append(
            encode_varints([len(rows)])
            + encode_length_prefixed(encode_integers([np.diff(rows, prepend=-1) - 1]))
        )
        return rows


class _StageDecoder:
    def __init__(self, reader: ByteReader, groups: np.ndarray) -> None:
        self._reader, self.groups = reader, groups

    def code_stage(
        self, values: np.ndarray | None, dtype: np.dtype, predictions: np.ndarray, modes: np.ndarray
    ) -> np.ndarray:
        return decode_corrections(self._reader.read_length_prefixed(), dtype, predictions, modes, self.groups)

    def code_byte(self, value: int | None) -> int:
        return self._reader.read_bytes(1)[0]

    def code_rows(self, rows: np.ndarray | None) -> np.ndarray:
        row_count = len(self.groups)
        if (count := self._reader.read_varint()) <= row_count:
            (gaps,) = decode_integers(self._reader.read_length_prefixed(), [count])
            if ((gaps >= 0) & (gaps < row_count)).all() and gaps.sum() + count <= row_count:
                return np.cumsum(gaps + 1) - 1
        raise StreamError(f"the sweep's list of corrected rows exceeds its {row_count} rows")


def _convert_from_lattice(steps: np.ndarray, scale: int, formula: int) -> np.ndarray:
    """`formula` 0 divides, as text parsers do; 1 multiplies, as LAS readers do; 2 does so in float32."""
    if formula >= _LATTICE_FORMULA_COUNT:
        raise StreamError(f"the sweep's residual section has an unknown lattice formula {formula}")
    return (
        steps / scale
        if formula == 0
        else steps * (1 / scale if formula == 1 else float(np.float32(1 / scale)))
    )


def _select_lattice_formula(steps: np.ndarray, scale: int, points: np.ndarray) -> int:
    def count_matches(formula: int) -> int:
        candidates = _convert_from_lattice(steps[::97], scale, formula).astype(points.dtype)
        return int(np.count_nonzero(candidates == points[::97]))

    return max(range(_LATTICE_FORMULA_COUNT), key=count_matches)


def _select_modes(row_class: np.ndarray, no_return: int, escape: int) -> np.ndarray:
    modes = np.zeros(3, np.uint8)
    modes[[FITTED, NO_RETURN, ESCAPE]] = PREDICTED, no_return, escape
    return modes.take(row_class)


def _round_to_lattice(values: np.ndarray, scale: float = 1) -> np.ndarray:
    """Return `values` times `scale` as int64. Those that are not finite or too large become 0."""
    steps = np.empty(values.shape, np.int64)
    _round_values(np.require(values, np.float64, ["C", "W"]).reshape(-1), float(scale), steps.reshape(-1))
    return steps


@jit_no_alloc
def _round_values(values: np.ndarray, scale: float, steps: np.ndarray) -> None:
    for index in range(len(values)):
        value = values[index] * scale
        steps[index] = np.int64(np.rint(value if abs(value) < _MAX_LATTICE_VALUE else 0.0))


def _run_lossless_stages(
    coder: _StageCoder, model: SensorModel, indices: SweepIndices, dtype: np.dtype, points: np.ndarray | None
) -> np.ndarray:
    """Refine the prediction stage by stage, identically in the encoder and in the decoder."""
    predictions = project_rays(model, indices)
    if scale := model.sensor_scale:
        if resolves_sensor_lattice(model, dtype):
            steps = None
            if points is not None:
                meters, times = model.convert_to_meters(points), compute_times(model.motion, predictions)
                steps = _round_to_lattice(invert_motion(model.motion, meters, times, is_close=True), scale)
                steps[np.flatnonzero(indices.row_class != FITTED)] = 0
            modes = _select_modes(indices.row_class, SKIPPED, SKIPPED)
            steps = coder.code_stage(steps, _INT64, predictions * scale, modes)
        else:  # the second rounding hides the first, which therefore cannot be corrected
            steps = np.rint(predictions * scale)
        predictions = (steps / scale).astype(np.float32).astype(np.float64)
    predictions = model.convert_from_meters(apply_motion(model.motion, predictions))

    # With motion by firing, a missing return is stored as the sensor's position.
    no_return = PREDICTED_OTHER if model.motion.is_by_firing else SEQUENTIAL_OTHER
    modes = _select_modes(indices.row_class, no_return, SEQUENTIAL)
    if model.world_lattice is not None:
        return _run_world_lattice_stages(coder, model.world_lattice, indices, predictions, dtype, points)
    if scale := model.output_scale:
        steps = None if points is None else _round_to_lattice(points, scale)
        steps = coder.code_stage(steps, _INT64, predictions * scale, modes)
        formula = coder.code_byte(None if points is None else _select_lattice_formula(steps, scale, points))
        predictions = _convert_from_lattice(steps, scale, formula)
        modes = _select_modes(indices.row_class, PREDICTED_OTHER, PREDICTED)
    return coder.code_stage(points, dtype, predictions, modes)


def _run_world_lattice_stages(
    coder: _StageCoder,
    lattice: np.ndarray,
    indices: SweepIndices,
    predictions: np.ndarray,
    dtype: np.dtype,
    points: np.ndarray | None,
) -> np.ndarray:
    """Code the two lattice coordinates, then z, then x and y, which follow from those three."""

    def apply_lattice(values: np.ndarray) -> np.ndarray:  # a matrix product is not bit-exact
        x, y, z = (values[:, axis, None].astype(np.float64) for axis in range(3))
        return x * lattice[:, 0] + y * lattice[:, 1] + z * lattice[:, 2] + lattice[:, 3]

    modes, expected = (
        _select_modes(indices.row_class, PREDICTED_OTHER, SEQUENTIAL),
        apply_lattice(predictions),
    )
    steps = None if points is None else _round_to_lattice(apply_lattice(points))
    steps = coder.code_stage(steps, _INT64, expected, modes)

    squares = lattice * lattice
    shifts = (steps - expected) * (lattice[:, 2] / (squares[:, 0] + squares[:, 1] + squares[:, 2]))
    expected = predictions[:, 2:] + shifts[:, :1] + shifts[:, 1:]
    z = coder.code_stage(None if points is None else points[:, 2:], dtype, expected, modes)

    u, v = (steps - lattice[:, 3] - z.astype(np.float64) * lattice[:, 2]).T
    (a, b), (c, d) = lattice[:, :2]
    expected = np.column_stack([d * u - b * v, a * v - c * u]) / (a * d - b * c)
    modes = _select_modes(indices.row_class, PREDICTED_OTHER, PREDICTED)
    return np.hstack([coder.code_stage(None if points is None else points[:, :2], dtype, expected, modes), z])


def _run_bounded_stages(
    coder: _StageCoder,
    model: SensorModel,
    indices: SweepIndices,
    dtype: np.dtype,
    points: np.ndarray | None,
    max_error: float,
) -> np.ndarray:
    """Move rows outside the bound by multiples of a step, then store those still outside exactly."""
    predictions = model.convert_from_meters(apply_motion(model.motion, project_rays(model, indices)))
    if dtype.kind == "f":
        step = max_error * 1.15  # just below 2 / sqrt(3)
    else:
        predictions, step = np.rint(predictions), 2.0 * math.floor(max_error * 0.577) + 1
    decoded, is_listed = predictions.astype(dtype), indices.row_class != FITTED
    violations = None if points is None else _find_violations(decoded, points, max_error)
    is_listed[coder.code_rows(None if violations is None else violations[~is_listed[violations]])] = True

    rows = np.flatnonzero(is_listed)
    predictions, row_class, steps, targets = predictions[rows], indices.row_class[rows], None, None
    coder.groups = row_class
    if points is not None:
        points, steps = points[rows], np.zeros(predictions.shape, np.int64)
        violations = _find_violations(decoded[rows], points, max_error)
        steps[violations] = _round_to_lattice((points[violations] - predictions[violations]) / step)
    modes = _select_modes(row_class, PREDICTED_OTHER, SEQUENTIAL)
    predictions += coder.code_stage(steps, _INT64, np.zeros(predictions.shape), modes) * step
    if points is not None:
        targets = predictions.astype(dtype)
        is_exact = (row_class == NO_RETURN) & ~points.any(axis=1)  # readers test placeholders for equality
        is_exact[_find_violations(targets, points, max_error)] = True
        targets[is_exact] = points[is_exact]
    decoded[rows] = coder.code_stage(
        targets, dtype, predictions, _select_modes(row_class, PREDICTED_OTHER, PREDICTED)
    )
    return decoded


def _find_violations(candidates: np.ndarray, points: np.ndarray, max_error: float) -> np.ndarray:
    errors = np.subtract(candidates, points, dtype=np.float64)
    errors *= errors
    # The margin keeps the bound for a caller whose distance formula rounds differently.
    return np.flatnonzero(~(errors[:, 0] + errors[:, 1] + errors[:, 2] <= (max_error * (1 - 1e-6)) ** 2))
