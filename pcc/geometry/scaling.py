"""Rational scaling of voxels in integer arithmetic, so that the encoder and the decoder round identically."""

from fractions import Fraction

import numpy as np

from pcc.bitstream.primitives import ByteReader, encode_varints
from pcc.errors import PccError, StreamError
from pcc.geometry.morton import morton_unique

_MAX_DENOMINATOR = 1024


def parse_scale(value: float | str | Fraction) -> Fraction:
    """Return `value`, such as 0.375 or "3/8", as a fraction in [1/1024, 1]."""
    try:
        scale = Fraction(value)
    except (ValueError, TypeError, ZeroDivisionError, OverflowError):
        scale = Fraction(0)
    if not Fraction(1, _MAX_DENOMINATOR) <= scale <= 1:
        raise PccError(f"scale must be a number or fraction from 1/{_MAX_DENOMINATOR} to 1, not {value!r}")
    return scale.limit_denominator(_MAX_DENOMINATOR)


def scale_integers(values: np.ndarray, factor: Fraction) -> np.ndarray:
    """Return round(values * factor), with halves rounded up."""
    return (2 * factor.numerator * values + factor.denominator) // (2 * factor.denominator)


def rescale_voxels(xyz: np.ndarray, factor: Fraction) -> np.ndarray:
    """Return the distinct voxels of `xyz` scaled by `factor`, in Morton order."""
    return xyz if factor == 1 else morton_unique(scale_integers(xyz, factor))


def encode_scale(scale: Fraction) -> bytes:
    """Serialize `scale` as two varints: the numerator and the denominator."""
    return encode_varints(scale.as_integer_ratio())


def read_scale(reader: ByteReader) -> Fraction:
    """Read and validate a scale that `encode_scale` wrote."""
    numerator, denominator = reader.read_varint(), reader.read_varint()
    if not 0 < numerator <= denominator <= _MAX_DENOMINATOR:
        raise StreamError(f"the stream's scale is {numerator}/{denominator}")
    return Fraction(numerator, denominator)
