"""A reversible mapping from a column of any numeric type to an integer channel.

Integers, and floats that lie on a lattice, become multiples of its step. Other floats become multiples of the
largest value's unit in the last place (ULP), and the lower bits of smaller values are stored raw. Rows that
neither form reproduces, such as NaNs, are corrected by patches.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from pcc.bitstream.primitives import (
    ByteReader,
    deflate_bytes,
    encode_float64,
    encode_length_prefixed,
    encode_signed_varints,
    encode_varints,
    inflate_bytes,
)
from pcc.entropy import binary
from pcc.entropy.mixing import code_bypass_bits
from pcc.errors import StreamError
from pcc.jit import jit_no_alloc

CHANNEL_BITS = 55
_SAMPLE_SIZE = 2048
# Sample rows that do not alias with a regular grid.
_SAMPLE_ROWS = np.arange(_SAMPLE_SIZE) ** 2 * 2654435761 // 7
_INTEGER, _LATTICE, _FLOATING = range(3)


@dataclass(frozen=True)
class IntegerMapping:
    """With n = integer + min_value, a lattice value is n * scale / divisor + offset."""

    mode: int
    min_value: int
    max_value: int
    bits: int = 0  # the raw low bits of a wide integer, or the precision of a float that is on no lattice
    scale: float = 1.0
    divisor: float = 1.0
    offset: float = 0.0

    def to_bytes(self) -> bytes:
        floats = map(encode_float64, (self.scale, self.divisor, self.offset))
        return (
            encode_varints([self.mode, self.max_value, self.bits])
            + encode_signed_varints(divmod(self.min_value, 2**32))
            + b"".join(floats)
        )

    @classmethod
    def from_reader(cls, reader: ByteReader, dtype: np.dtype) -> "IntegerMapping":
        mode, max_value, bits = reader.read_varint(), reader.read_varint(), reader.read_varint()
        min_value = reader.read_signed_varint() * 2**32 + reader.read_signed_varint()
        scale, divisor, offset = reader.read_float64(), reader.read_float64(), reader.read_float64()
        is_integer = dtype.kind != "f"
        if (
            mode not in ((_INTEGER,) if is_integer else (_LATTICE, _FLOATING))
            or max_value >> CHANNEL_BITS
            or bits > 53
            or abs(min_value) >> (64 if is_integer else CHANNEL_BITS)
            or (is_integer and not 1 <= scale <= 2**53)
        ):
            raise StreamError("the stream is corrupt: a column has an invalid integer mapping")
        return cls(mode, min_value, max_value, bits, scale, divisor, offset)

    def compute_raw_widths(self, integers: np.ndarray) -> np.ndarray:
        if self.mode == _INTEGER:
            return np.full(len(integers), self.bits)
        bit_lengths = np.frexp(_get_magnitudes(integers + self.min_value))[1].astype(np.int64)
        return np.where(bit_lengths, self.bits - bit_lengths, 0).clip(min=0)

    def compute_values(self, integers: np.ndarray, raw: np.ndarray | None, dtype: np.dtype) -> np.ndarray:
        if self.mode == _INTEGER:
            multiples = integers if raw is None else integers << self.bits | raw
            return (
                multiples.view(np.uint64) * np.uint64(self.scale) + np.uint64(self.min_value % 2**64)
            ).astype(dtype)
        multiples = integers + self.min_value
        with np.errstate(all="ignore"):
            if raw is None:
                return (multiples * self.scale / self.divisor + self.offset).astype(dtype)
            magnitudes = (
                _get_magnitudes(multiples) + np.ldexp(raw, -self.compute_raw_widths(integers))
            ) * self.scale
            return np.where(multiples < 0, -magnitudes, magnitudes).astype(dtype)


@dataclass(frozen=True)
class MappedColumn:
    """A column as an integer channel, with the mapping and the raw bits that reproduce it."""

    mapping: IntegerMapping
    integers: np.ndarray
    raw: np.ndarray | None
    original: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "MappedColumn":
        raw = None if self.raw is None else self.raw[rows]
        return MappedColumn(self.mapping, self.integers[rows], raw, self.original[rows])

    def encode_remainder(self) -> bytes:
        """Return the raw bits and the patches, which `map_from_integers` also needs."""
        packed = b""
        if self.raw is not None:
            widths = self.mapping.compute_raw_widths(self.integers)
            state, buffer = binary.create_encoder(int(widths.sum()))
            _code_raw(state, buffer, self.raw, widths)
            packed = binary.finish_stream(state, buffer)
        bit_errors = _view_bits(self.original) - _view_bits(
            self.mapping.compute_values(self.integers, self.raw, self.original.dtype)
        )
        patches = b""
        if (is_patched := bit_errors > 0).any():
            # Non-finite values are replaced rather than corrected, so that equal NaNs give equal bytes.
            is_replaced = ~np.isfinite(self.original)
            flags = np.packbits(is_patched).tobytes() + np.packbits(is_replaced[is_patched]).tobytes()
            patches = deflate_bytes(
                flags + np.where(is_replaced, _view_bits(self.original), bit_errors)[is_patched].tobytes()
            )
        return encode_length_prefixed(packed) + encode_length_prefixed(patches)


def map_from_integers(
    mapping: IntegerMapping, integers: np.ndarray, dtype: np.dtype, reader: ByteReader
) -> np.ndarray:
    """Return the original column, bit for bit.

    Args:
        mapping: The column's mapping.
        integers: Its integer channel.
        dtype: Its original type.
        reader: Positioned at the output of `MappedColumn.encode_remainder`.
    """
    raw, packed, patches = None, reader.read_length_prefixed(), reader.read_length_prefixed()
    if mapping.bits:
        _code_raw(
            *binary.create_decoder(packed),
            raw := np.zeros_like(integers),
            mapping.compute_raw_widths(integers),
        )
    values = mapping.compute_values(integers, raw, dtype)
    if patches:
        reader = ByteReader(inflate_bytes(patches, 2 * len(integers) + values.nbytes))
        rows, bits = np.flatnonzero(_read_flags(reader, len(integers))), _view_bits(values)
        bits[rows[_read_flags(reader, len(rows))]] = 0
        bits[rows] += np.frombuffer(reader.read_bytes(len(rows) * dtype.itemsize), bits.dtype)
    return values


def map_to_integers(values: np.ndarray, lattice: tuple[float, float] | None = None) -> MappedColumn:
    """Map a column to an integer channel.

    Args:
        values: At least one value, in native byte order.
        lattice: The scale and offset of a lattice to try first, such as those of a LAS header.
    """
    values = np.ascontiguousarray(values)
    if values.dtype.kind != "f":
        return _map_integer_column(values)
    with np.errstate(all="ignore"):
        float64_values = values.astype(np.float64)
        rows = np.flatnonzero(np.isfinite(values))
        sample = values[rows if len(rows) <= _SAMPLE_SIZE else rows[_SAMPLE_ROWS % len(rows)]]
        raw, mapping = None, _find_lattice(sample, lattice) or _create_float_mapping(float64_values, sample)
        if mapping.mode == _LATTICE:
            multiples = _round_to_lattice(float64_values, mapping)
            integers, is_mappable = multiples.astype(np.int64), np.abs(multiples) < 2**53
        else:
            magnitudes = np.abs(float64_values) / mapping.scale
            integers, is_mappable = (
                magnitudes.astype(np.int64) ^ -np.signbit(float64_values).astype(np.int64),
                magnitudes < 2**mapping.bits,
            )
        if not is_mappable.all():  # unmappable rows repeat the previous row, which costs the fewest bits
            last_mappable_row = np.maximum.accumulate(
                np.where(is_mappable, np.arange(len(integers)), is_mappable.argmax())
            )
            integers = integers[last_mappable_row] * is_mappable.any()
        integers -= (min_value := int(integers.min()))
        mapping = replace(mapping, min_value=min_value, max_value=int(integers.max()))
        if mapping.bits:
            raw = np.ldexp(
                np.where(is_mappable, magnitudes % 1, 0), mapping.compute_raw_widths(integers)
            ).astype(np.int64)
    return MappedColumn(mapping, integers, raw, values)


def _map_integer_column(values: np.ndarray) -> MappedColumn:
    min_value = int(values.min())
    multiples = values.astype(np.uint64) - np.uint64(min_value % 2**64)
    factor = int(np.gcd.reduce(multiples[:_SAMPLE_SIZE]))
    if 1 < factor <= 2**53 and not (multiples % np.uint64(factor)).any():
        multiples //= np.uint64(factor)
    else:
        factor = 1
    bits = max(int(multiples.max()).bit_length() - CHANNEL_BITS, 0)
    integers = (multiples >> np.uint64(bits)).view(np.int64)
    raw = multiples.view(np.int64) & (1 << bits) - 1 if bits else None
    return MappedColumn(
        IntegerMapping(_INTEGER, min_value, int(integers.max()), bits, float(factor)), integers, raw, values
    )


def _find_lattice(sample: np.ndarray, candidate: tuple[float, float] | None) -> IntegerMapping | None:
    """Return `candidate`, or else the coarsest common lattice, that reproduces 99% of `sample`.

    A second pass accepts errors of 2 ULP, which the arithmetic of other programs leaves.
    """
    float64_values, ulp = sample.astype(np.float64), float(np.spacing(np.abs(sample).max(initial=0)))
    min_gap = float(np.diff(np.unique(float64_values)).min(initial=1e15))
    divisors = [float(10**digits) for digits in range(16) if not digits or ulp * 10**digits < 1]
    lattices = [(candidate[0], 1.0, candidate[1])] if candidate else []
    if min_gap > 256 * ulp:
        lattices += [(float(f"{min_gap:.6g}"), 1.0, 0.0), (min_gap, 1.0, 0.0)]
    for divisor in divisors:
        lattices += [
            (float(max(round(min_gap * divisor), 1)), divisor, 0.0),
            (1.0, divisor, 0.0),
            (1 / divisor, 1.0, 0.0),
        ]
    for tolerance in (0, 2 * ulp):
        for lattice in dict.fromkeys(lattices):
            multiples = _round_to_lattice(
                float64_values, mapping := IntegerMapping(_LATTICE, 0, 0, 0, *lattice)
            )
            errors = np.abs(
                mapping.compute_values(multiples.astype(np.int64), None, sample.dtype) - float64_values
            )
            match_count = np.count_nonzero((errors <= tolerance) & (np.abs(multiples) < 2**53))
            if match_count >= 0.99 * len(sample) and lattice[0] / lattice[1] > 256 * tolerance:
                return mapping
    return None


def _create_float_mapping(float64_values: np.ndarray, sample: np.ndarray) -> IntegerMapping:
    fits_float32 = sample.dtype == np.float64 and (sample.astype(np.float32) == sample).all()
    bits = int(np.finfo(np.float32 if fits_float32 else sample.dtype).nmant) + 1
    high_quantile, magnitudes = (
        float(np.sort(np.abs(sample))[-1 - len(sample) // 200]),
        np.abs(float64_values),
    )
    # An outlier must not set the unit.
    largest = magnitudes.max(where=magnitudes / 16 <= high_quantile, initial=0)
    return IntegerMapping(_FLOATING, 0, 0, bits, math.ldexp(1, max(math.frexp(largest)[1] - bits, -1074)))


def _round_to_lattice(float64_values: np.ndarray, mapping: IntegerMapping) -> np.ndarray:
    return np.rint((float64_values - mapping.offset) * mapping.divisor / mapping.scale)


def _get_magnitudes(multiples: np.ndarray) -> np.ndarray:
    """A negative float is stored as the complement of its magnitude, which preserves the sign of zero."""
    return multiples ^ multiples >> 63


def _read_flags(reader: ByteReader, count: int) -> np.ndarray:
    return np.unpackbits(np.frombuffer(reader.read_bytes(-(-count // 8)), np.uint8), count=count) > 0


def _view_bits(values: np.ndarray) -> np.ndarray:
    return values.view(f"u{values.itemsize}")


@jit_no_alloc
def _code_raw(state: np.ndarray, buffer: np.ndarray, raw: np.ndarray, widths: np.ndarray) -> None:
    for row in range(len(raw)):
        raw[row] = code_bypass_bits(state, buffer, raw[row], widths[row])
