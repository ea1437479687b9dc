"""Sine, cosine and arctangent from IEEE 754 sums, products and quotients, so that every machine agrees.

The stream format depends on each rounding here: do not reorder an operation or change a constant.
"""

import math

import numpy as np

from pcc.jit import jit_inline, jit_no_alloc

RADIANS_PER_DEGREE = math.pi / 180
_HALF_PI_HIGH = float.fromhex("0x1.921fb544p+0")  # 33 bits, so that small multiples are exact
_HALF_PI_LOW = float.fromhex("0x1.0b4611a626331p-34")
_SINE_SERIES = tuple((-1) ** term / math.factorial(2 * term + 1) for term in range(8, 0, -1))
_COSINE_SERIES = tuple((-1) ** term / math.factorial(2 * term) for term in range(8, 0, -1))
_ARCTANGENT_SERIES = tuple((-1) ** term / (2 * term + 1) for term in range(1, 10))
_TANGENT_OF_EIGHTH_PI = math.sqrt(2) - 1


@jit_inline
def compute_sine_cosine(angle: float) -> tuple[float, float]:
    """Return the sine and cosine of `angle`, in radians, within 2 ULPs for a few revolutions."""
    quadrant = np.rint(angle * (2 / math.pi))
    reduced = (angle - quadrant * _HALF_PI_HIGH) - quadrant * _HALF_PI_LOW
    square, sine, cosine = reduced * reduced, 0.0, 0.0
    for term in range(8):
        sine = (sine + _SINE_SERIES[term]) * square
        cosine = (cosine + _COSINE_SERIES[term]) * square
    sine, cosine = reduced + reduced * sine, 1 + cosine
    if int(quadrant) & 1:
        sine, cosine = cosine, -sine
    return (-sine, -cosine) if int(quadrant) & 2 else (sine, cosine)


@jit_inline
def compute_arctangent(y: float, x: float) -> float:
    """Return atan2(y, x), or 0 at the origin. It has no branches or tables, so loops over it vectorize."""
    is_steep = abs(y) > abs(x)
    low, high = abs(x) if is_steep else abs(y), abs(y) if is_steep else abs(x)
    is_middle, is_upper = low > 0.199 * high, low > 0.668 * high
    center = 1.0 if is_upper else _TANGENT_OF_EIGHTH_PI * is_middle
    reduced = (low - center * high) / (high + center * low + 1e-300)
    c, square = _ARCTANGENT_SERIES, reduced * reduced
    fourth = square * square  # Estrin's scheme has a shorter chain of dependent operations than Horner's
    series = (c[0] + c[1] * square) + (c[2] + c[3] * square) * fourth
    upper = (c[4] + c[5] * square) + (c[6] + c[7] * square) * fourth + c[8] * (fourth * fourth)
    series = (series + upper * (fourth * fourth)) * square
    angle = math.pi / 8 * (np.float64(is_middle) + np.float64(is_upper)) + (reduced + reduced * series)
    angle = math.pi / 2 - angle if is_steep else angle
    return math.copysign(math.pi - angle if x < 0 else angle, y)


def compute_azimuths(points: np.ndarray) -> np.ndarray:
    """Return atan2(y, x) for contiguous (N, 3) float64 `points`."""
    azimuths = np.empty(len(points))
    _fill_azimuths(points.reshape(-1), azimuths)
    return azimuths


def tabulate_sine_cosine(angles: np.ndarray) -> np.ndarray:
    """Return the (N, 2) sines and cosines of (N,) `angles`, in radians."""
    table = np.empty((len(angles), 2))
    _fill_table(np.array(angles, np.float64), table)
    return table


@jit_no_alloc
def _fill_table(angles: np.ndarray, table: np.ndarray) -> None:
    for index in range(len(angles)):
        table[index, 0], table[index, 1] = compute_sine_cosine(angles[index])


@jit_no_alloc
def _fill_azimuths(coordinates: np.ndarray, azimuths: np.ndarray) -> None:
    for row in range(len(azimuths)):
        azimuths[row] = compute_arctangent(coordinates[3 * row + 1], coordinates[3 * row])
