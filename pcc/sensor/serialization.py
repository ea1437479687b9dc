"""The model section. Parameters are decimal fractions or float64, so the decoder has the same bits."""

import math
from dataclasses import replace

import numpy as np

from pcc.bitstream.primitives import ByteReader, encode_float64, encode_length_prefixed, encode_varints
from pcc.errors import PccError, StreamError
from pcc.sensor.corrections import decode_integers, encode_integers
from pcc.sensor.forward import ANGLE_FORMULA_COUNT
from pcc.sensor.indices import MAX_LASER_COUNT
from pcc.sensor.model import MAX_AZIMUTH_PERIOD, DriverArithmetic, SensorModel
from pcc.sensor.motion import BY_AZIMUTH, MAX_KNOT_COUNT, Motion, create_azimuth_motion

MAX_DECIMALS = 11
_HAS_ARITHMETIC, _HAS_AZIMUTH_MOTION, _HAS_FIRING_MOTION, _HAS_WORLD_LATTICE, _HAS_ORIGIN = 1, 2, 4, 8, 16
_MAX_LAG = 2
_MAX_PARAMETER = 1e4  # degrees, meters or radians
_MAX_ADJUSTMENT = 1 << 22


def round_to_decimals(values: np.ndarray, decimals: int) -> np.ndarray:
    """Return the float64 nearest to each value's decimal fraction, which `encode_model` stores exactly."""
    return np.rint(values * 10**decimals).astype(np.int64) / 10**decimals


def encode_model(model: SensorModel) -> bytes:
    """Serialize `model`, whose calibration and firing poses have at most `MAX_DECIMALS` decimals."""
    motion, arithmetic = model.motion, model.arithmetic
    flags = (
        _HAS_ARITHMETIC * (arithmetic is not None)
        | _HAS_AZIMUTH_MOTION * motion.is_by_azimuth
        | _HAS_FIRING_MOTION * motion.is_by_firing
        | _HAS_WORLD_LATTICE * (model.world_lattice is not None)
        | _HAS_ORIGIN * any(model.origin)
    )
    header = encode_varints(
        [flags, model.laser_count, model.azimuth_period, model.sensor_scale, model.output_scale]
    )
    reals, columns = [model.range_step, model.unit], list(model.calibration.T)
    if arithmetic is not None:
        options = (
            arithmetic.is_clockwise | arithmetic.has_float32_step << 1 | arithmetic.uses_angle_addition << 2
        )
        header += encode_varints([arithmetic.quadrant | options << 2 | arithmetic.angle_formula << 5])
        columns += list(arithmetic.adjustments.T)
    if motion.is_by_azimuth:
        reals += list(2 * motion.poses[1])
    if motion.is_by_firing:
        header += encode_varints([motion.rows_per_firing, len(motion.knots)])
        columns += [motion.knots, *motion.poses.T]
    if model.world_lattice is not None:
        reals += list(model.world_lattice.ravel())
    if any(model.origin):
        reals += model.origin
    return header + b"".join(map(encode_float64, reals)) + encode_decimal_columns(columns)


def decode_model(data: bytes) -> SensorModel:
    """Invert `encode_model`. Raises `StreamError` if `data` is truncated or a value is out of range."""
    reader = ByteReader(data)
    flags = _read_count(reader, "flags", 0, 2 * _HAS_ORIGIN - 1)
    laser_count = _read_count(reader, "laser count", 1, MAX_LASER_COUNT)
    period = _read_count(reader, "azimuth period", 1, MAX_AZIMUTH_PERIOD)
    sensor_scale, output_scale = (_read_count(reader, "lattice scale", 0, 10**9) for _ in range(2))
    lengths = [laser_count] * (10 if flags & _HAS_ARITHMETIC else 5)
    if flags & _HAS_ARITHMETIC:
        options = _read_count(reader, "arithmetic", 0, (ANGLE_FORMULA_COUNT << 5) - 1)
    if flags & _HAS_FIRING_MOTION:
        rows_per_firing = _read_count(reader, "rows per firing", BY_AZIMUTH + 1, 1 << 31)
        lengths += [_read_count(reader, "knot count", 2, MAX_KNOT_COUNT)] * 7
    range_step, unit = _read_reals(reader, "range step or unit", 2, 1e-12, 1e12).tolist()
    model = SensorModel(
        np.zeros((0, 5)), period, range_step, sensor_scale=sensor_scale, unit=unit, output_scale=output_scale
    )
    if flags & _HAS_AZIMUTH_MOTION:
        pose = _read_reals(reader, "motion", 6, -_MAX_PARAMETER, _MAX_PARAMETER)
        model = replace(model, motion=create_azimuth_motion(pose))
    if flags & _HAS_WORLD_LATTICE:
        model = replace(model, world_lattice=_read_reals(reader, "lattice", 8, -1e12, 1e12).reshape(2, 4))
    if flags & _HAS_ORIGIN:
        model = replace(model, origin=tuple(_read_reals(reader, "origin", 3, -1e18, 1e18).tolist()))
    columns = decode_decimal_columns(reader, lengths)
    if reader.remaining:
        raise StreamError(f"the sensor model has {reader.remaining} trailing bytes")
    model = replace(model, calibration=_stack_columns(columns[:5], "calibration", _MAX_PARAMETER))
    if flags & _HAS_ARITHMETIC:
        adjustments = _stack_columns(columns[5:10], "table adjustment", _MAX_ADJUSTMENT).astype(np.int64)
        switches = bool(options & 4), bool(options & 8), bool(options & 16)
        model = replace(model, arithmetic=DriverArithmetic(options & 3, *switches, options >> 5, adjustments))
    if flags & _HAS_FIRING_MOTION:
        if not (np.diff(columns[-7]) > 0).all():
            raise StreamError("the sensor model's motion knots do not increase")
        poses = _stack_columns(columns[-6:], "motion", _MAX_PARAMETER)
        model = replace(model, motion=Motion(rows_per_firing, columns[-7], poses))
    return model


def encode_decimal_columns(columns: list[np.ndarray]) -> bytes:
    """Code each column as integers over a power of ten, minus the value 0 to `_MAX_LAG` rows earlier."""
    descriptors, sequences = [], []
    for column in columns:
        for decimals in range(MAX_DECIMALS + 1):
            integers = np.rint(column * 10**decimals).astype(np.int64)
            if (integers / 10**decimals == column).all():
                break
        else:
            raise PccError(f"a sensor parameter has more than {MAX_DECIMALS} decimals")
        candidates = [integers.copy() for _ in range(_MAX_LAG + 1)]
        for lag in range(1, _MAX_LAG + 1):
            candidates[lag][lag:] -= integers[:-lag]
        lag = int(np.argmin([np.log2(np.abs(candidate) + 1).sum() for candidate in candidates]))
        descriptors.append(1 + decimals * (_MAX_LAG + 1) + lag if integers.any() else 0)
        sequences += [candidates[lag]] if integers.any() else []
    return bytes(descriptors) + (encode_length_prefixed(encode_integers(sequences)) if sequences else b"")


def decode_decimal_columns(reader: ByteReader, lengths: list[int]) -> list[np.ndarray]:
    descriptors, columns = reader.read_bytes(len(lengths)), [np.zeros(length) for length in lengths]
    if max(descriptors) > (MAX_DECIMALS + 1) * (_MAX_LAG + 1):
        raise StreamError(f"the sensor model has an unknown column descriptor {max(descriptors)}")
    if coded := [index for index, descriptor in enumerate(descriptors) if descriptor]:
        sequences = decode_integers(reader.read_length_prefixed(), [lengths[index] for index in coded])
        for index, integers in zip(coded, sequences, strict=True):
            decimals, lag = divmod(descriptors[index] - 1, _MAX_LAG + 1)
            for phase in range(lag):
                integers[phase::lag] = np.cumsum(integers[phase::lag])
            columns[index] = integers / 10**decimals
    return columns


def _read_count(reader: ByteReader, name: str, minimum: int, maximum: int) -> int:
    if not minimum <= (value := reader.read_varint()) <= maximum:
        raise StreamError(f"the sensor model's {name} is {value}, outside [{minimum}, {maximum}]")
    return value


def _read_reals(reader: ByteReader, name: str, count: int, minimum: float, maximum: float) -> np.ndarray:
    values = [reader.read_float64() for _ in range(count)]
    if not all(math.isfinite(value) and minimum <= value <= maximum for value in values):
        raise StreamError(f"the sensor model's {name} is outside [{minimum}, {maximum}]")
    return np.array(values)


def _stack_columns(columns: list[np.ndarray], name: str, limit: float) -> np.ndarray:
    if np.abs(columns).max() > limit:
        raise StreamError(f"the sensor model's {name} exceeds {limit}")
    return np.column_stack(columns)
