"""A kernel that proves, without printing, that a number format reproduces the cells of a text file.

A file printed from float64 values has 16 or more digits in nearly every cell, and printing them all again
takes longer than parsing them. The kernel instead computes each cell's distance from the nearest float64 in
double-double arithmetic (Dekker, 1971). It only filters: lines that it cannot prove are printed and compared.
"""

from fractions import Fraction
from functools import cache

import numpy as np

from pcc.jit import jit_inline, jit_no_alloc

_MAX_DIGIT_COUNT = 19  # the most that uint64 holds
_MAX_EXPONENT = 99  # of a cell's last digit, in either direction
_MARGIN = 1e-6  # in units of the last digit; the arithmetic is accurate to about 1e-12
_INTEGER, _FIXED, _SIGNIFICANT, _SHORTEST = range(4)  # the notations of %d, %f, %e or %g, and %r
_MINUS, _PLUS, _ZERO, _LOWER_E, _NEWLINE, _RETURN = b"-+0e\n\r"
_LOWER_A, _LOWER_F, _LOWER_N = b"afn"


def find_unproven_lines(block: bytes, formats: list[tuple[str, int]], decimal_mark: str) -> np.ndarray:
    """Return the start of each line that has a cell which its column's format may not reproduce.

    Args:
        block: Complete lines, each with its line ending.
        formats: The printf conversion ("d", "f", "e", "g" or "r") and precision of each numeric column.
        decimal_mark: "." or ",".
    """
    notations = {"d": _INTEGER, "f": _FIXED, "e": _SIGNIFICANT, "g": _SIGNIFICANT, "r": _SHORTEST}
    table = np.array([(notations[code], precision + (code == "e")) for code, precision in formats], np.int64)
    data, line_starts = np.frombuffer(block, np.uint8), np.empty(len(block) // 2 + 1, np.int64)
    line_count = _write_unproven_lines(data, table, ord(decimal_mark), _compute_powers_of_ten(), line_starts)
    return line_starts[:line_count]


@cache
def _compute_powers_of_ten() -> np.ndarray:
    """Return each power of ten from 10**-_MAX_EXPONENT up as the sum of two float64 values."""
    powers = (Fraction(10) ** exponent for exponent in range(-_MAX_EXPONENT, _MAX_EXPONENT + 1))
    return np.array([(float(power), float(power - Fraction(float(power)))) for power in powers])


@jit_inline
def _split_float(value: float) -> tuple[float, float]:
    scaled = value * (2.0**27 + 1)
    high = scaled - (scaled - value)
    return high, value - high


@jit_inline
def _compute_residual(mantissa: np.uint64, exponent: int, powers: np.ndarray) -> tuple[float, float]:
    """Return a cell minus its nearest float64, and half of that float64's spacing, in last-digit units."""
    power, power_low = powers[_MAX_EXPONENT + exponent, 0], powers[_MAX_EXPONENT + exponent, 1]
    inverse_power = powers[_MAX_EXPONENT - exponent, 0]
    high, low = float(mantissa & ~np.uint64(0x7FF)), float(mantissa & np.uint64(0x7FF))
    total = high + low
    low -= total - high
    product = total * power
    (a, b), (c, d) = _split_float(total), _split_float(power)
    error = ((a * c - product) + a * d + b * c) + b * d + (total * power_low + low * power)
    value = product + error
    power_of_two = np.uint64(np.float64(value).view(np.uint64) & np.uint64(0x7FF << 52)).view(np.float64)
    return (error - (value - product)) * inverse_power, power_of_two * 2.0**-53 * inverse_power


@jit_inline
def _is_reproduced(
    mantissa: np.uint64, digit_count: int, exponent: int, notation: int, precision: int, powers: np.ndarray
) -> bool:
    """Return whether a format prints mantissa * 10**exponent."""
    if digit_count > _MAX_DIGIT_COUNT or exponent < -_MAX_EXPONENT:
        return False
    while digit_count and mantissa % np.uint64(10) == 0:
        mantissa, digit_count, exponent = mantissa // np.uint64(10), digit_count - 1, exponent + 1
    if exponent > _MAX_EXPONENT:
        return False
    # The exponent of the last digit that the format prints.
    last_exponent = -precision if notation == _FIXED else exponent + digit_count - precision
    if notation == _SIGNIFICANT and mantissa == 1:  # the float64 may lie just below the power of ten
        last_exponent -= 1
    printed_count = digit_count + (
        0 if notation in (_INTEGER, _SHORTEST) else max(exponent - last_exponent, 0)
    )
    if not digit_count or printed_count <= 15:  # the writer falls back to %r where the format would round
        return True
    residual, half_spacing = _compute_residual(mantissa, exponent, powers)
    if notation == _INTEGER or abs(abs(residual) - half_spacing) < _MARGIN:
        return False
    if notation != _SHORTEST:
        if not 0 <= exponent - last_exponent <= 6:
            return False
        return abs(residual) * powers[exponent - last_exponent + _MAX_EXPONENT, 0] < 0.5 - 1e-4
    # %r prints the closest of the shortest decimals that round to the value.
    offset = float(mantissa % np.uint64(10)) - residual
    return abs(residual) < 0.5 - _MARGIN and min(offset, 10 - offset) > half_spacing + _MARGIN


@jit_inline
def _get_digit(data: np.ndarray, position: int) -> np.uint64:
    """Return the value of a digit, or more than 9. The unsigned index avoids Numba's wraparound check."""
    return np.uint64(data[np.uint64(position)]) - np.uint64(_ZERO)


@jit_inline
def _append_digits(data: np.ndarray, position: int, number: np.uint64) -> tuple[int, np.uint64]:
    """Return the position after a run of digits, and `number` extended by them, modulo 2**64."""
    digit = _get_digit(data, position)
    while digit < np.uint64(10):
        number = number * np.uint64(10) + digit
        position += 1
        digit = _get_digit(data, position)
    return position, number


@jit_no_alloc
def _write_unproven_lines(
    data: np.ndarray, formats: np.ndarray, decimal_mark: int, powers: np.ndarray, line_starts: np.ndarray
) -> int:
    line_count = line_start = position = column = 0
    is_proven = True
    while position < len(data):
        byte = data[position]
        if byte in (_NEWLINE, _RETURN):
            if column and not (is_proven and column == len(formats)):
                line_starts[line_count] = line_start
                line_count += 1
            position += 1
            line_start, column, is_proven = position, 0, True
            continue
        if _get_digit(data, position) > 9 and byte != decimal_mark:
            # Digits in a text cell make `column` too large, unless a nan or an inf offsets them.
            is_proven &= not (byte | 0x20 == _LOWER_N and data[position + 1] | 0x20 in (_LOWER_A, _LOWER_F))
            position += 1
            continue
        is_proven &= not (byte == _ZERO and _get_digit(data, position + 1) <= 9)
        start = position + (byte == _ZERO)
        position, mantissa = _append_digits(data, start, np.uint64(0))
        digit_count, exponent = position - start, 0
        is_integer = data[position] != decimal_mark
        if not is_integer:
            start = fraction_start = position + 1
            while not digit_count and data[start] == _ZERO:
                start += 1
            position, mantissa = _append_digits(data, start, mantissa)
            digit_count, exponent = digit_count + position - start, fraction_start - position
        if data[position] | 0x20 == _LOWER_E:
            sign, is_integer = -1 if data[position + 1] == _MINUS else 1, False
            start = position + 1 + (sign < 0 or data[position + 1] == _PLUS)
            position, magnitude = _append_digits(data, start, np.uint64(0))
            is_proven &= position - start <= 3
            exponent += sign * int(np.int64(magnitude))
        if is_proven and column < len(formats) and not (is_integer and formats[column, 0] == _INTEGER):
            notation, precision = formats[column, 0], formats[column, 1]
            is_proven = _is_reproduced(mantissa, digit_count, exponent, notation, precision, powers)
        column += 1
    return line_count
