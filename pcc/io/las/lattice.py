"""Choosing the scale and offset with which the 32-bit integers of LAS represent one axis."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from pcc.errors import FormatError
from pcc.io.rows import CHUNK_ROW_COUNT, split_into_chunks

_MAX_STEP_COUNT = 2**31 - 1
_ROUNDING_ULPS = 4


class Lattice(NamedTuple):
    """The coordinates `step_count * scale + offset`, for 32-bit step counts."""

    scale: float
    offset: float

    def quantize_values(self, values: np.ndarray) -> np.ndarray:
        """Return the nearest step count of each of `values`, as float64."""
        return np.rint((values.astype(np.float64) - self.offset) / self.scale)

    def is_resolvable(self) -> bool:
        """Whether float64 coordinates determine every 32-bit step count."""
        return _ROUNDING_ULPS * math.ulp(abs(self.offset) + abs(self.scale) * _MAX_STEP_COUNT) < abs(
            self.scale
        )

    def represents_values(self, values: np.ndarray, tolerance: float) -> bool:
        """Return whether each of `values` lies within `tolerance` of a point of the lattice."""
        for chunk in split_into_chunks(len(values)):
            steps = self.quantize_values(values[chunk])
            is_near = np.abs(steps * self.scale + self.offset - values[chunk]) <= tolerance
            if not (is_near & (steps >= -_MAX_STEP_COUNT - 1) & (steps <= _MAX_STEP_COUNT)).all():
                return False
        return True


def fit_lattice(values: np.ndarray, stored_lattice: Lattice | None) -> tuple[Lattice, bool]:
    """Return a lattice for finite `values`, and whether it represents them to within float64 rounding.

    Args:
        values: The coordinates on one axis.
        stored_lattice: The lattice of the source file, if any, which is preferred.
    """
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    if not math.isfinite(high - low):
        raise FormatError("the coordinates span more than LAS can hold")
    tolerance = _ROUNDING_ULPS * math.ulp(max(-low, high))
    with np.errstate(all="ignore"):
        for lattice in _generate_candidates(values, stored_lattice, low, high, tolerance):
            if lattice.represents_values(values, tolerance):
                return lattice, True
    scale = 10.0 ** math.ceil(math.log10(max((high - low) / _MAX_STEP_COUNT, 1e-300)))
    return _center_lattice(scale, low, high), False


def _generate_candidates(
    values: np.ndarray, stored_lattice: Lattice | None, low: float, high: float, tolerance: float
) -> Iterator[Lattice]:
    if stored_lattice:
        yield stored_lattice
    for digits in range(10):
        yield _center_lattice(1 / 10**digits, low, high)
    sample = np.unique(
        np.concatenate([values[:: len(values) // CHUNK_ROW_COUNT + 1].astype(np.float64), [low, high]])
    )
    step = _find_common_step(sample, tolerance)
    yield _center_lattice(step, low, high)
    yield Lattice(
        step, low + step * (round((high - low) / step) // 2) * (high - low > step * _MAX_STEP_COUNT)
    )


def _center_lattice(scale: float, low: float, high: float) -> Lattice:
    """Return a lattice with offset 0 if that covers the range, or else with its offset at the midpoint."""
    if max(-low, high) < scale * _MAX_STEP_COUNT:
        return Lattice(scale, 0.0)
    return Lattice(scale, float(np.rint((low / 2 + high / 2) / scale) * scale))


def _find_common_step(sorted_values: np.ndarray, tolerance: float) -> float:
    """Return the largest step that divides every distance between the values, within the 32-bit range.

    Short distances come first, since each determines the step well enough to count those twice as long.
    """
    lengths = np.unique(np.concatenate([np.diff(sorted_values), sorted_values - sorted_values[0]]))
    lengths = lengths[lengths > tolerance]
    if not len(lengths):
        return 1.0
    base = step = float(lengths[0])
    while len(lengths) and lengths[-1] < 2 * _MAX_STEP_COUNT * step:
        band = lengths[: max(np.searchsorted(lengths, 2 * base, "right"), 1)]
        errors = tolerance / 2 * (1 + band / base)
        mismatches = np.flatnonzero(np.abs(band - np.rint(band / step) * step) > errors)
        if len(mismatches):
            step /= max(_find_min_denominator(band[mismatches[0]] / step, errors[mismatches[0]] / step), 2)
        else:
            base, lengths = float(band[-1]), lengths[len(band) :]
            step = base / round(base / step)
    return step


def _find_min_denominator(ratio: float, error: float) -> int:
    fractions = (Fraction(ratio).limit_denominator(1 << bits) for bits in range(33))
    return next((fraction.denominator for fraction in fractions if abs(fraction - ratio) <= error), 2**33)
