"""Printing numeric columns as their text file had them.

metadata["number_formats"] maps a column to a printf format. A format is a preference: a value that it would
change is printed with `repr`, so stale or edited metadata never loses a digit.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, BinaryIO

import numpy as np

from pcc.io.columns import Columns
from pcc.io.rows import split_into_chunks
from pcc.utils.format_errors import translate_errors

SHORTEST = "shortest "  # before a format: print the shortest decimal that identifies each float32
_FORMAT = re.compile(r"%(0\d{1,3})?(d|\.(?P<precision>\d{1,3})(?P<conversion>[feEg]))|%r")
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(23)])  # those that float64 holds exactly


@dataclass(frozen=True)
class RowPrinter:
    """Writes rows of numbers. `source_text` has the original cells of columns that no format reproduces."""

    columns: Columns
    formats: Mapping[str, str]
    source_text: Columns
    separator: str = " "
    newline: str = "\n"
    decimal_mark: str = "."

    def write_rows(self, file: BinaryIO, start: int, stop: int) -> None:
        for chunk in split_into_chunks(stop - start):
            rows = slice(start + chunk.start, start + chunk.stop)
            formats, cells = zip(*(self._prepare_column(name, rows) for name in self.columns), strict=True)
            row_format = self.separator.join(formats) + self.newline
            text = "".join(map(row_format.__mod__, zip(*cells, strict=True)))
            file.write(text.replace(".", self.decimal_mark).encode())

    def _prepare_column(self, name: str, rows: slice) -> tuple[str, list[Any]]:
        values = self.columns[name][rows]
        number_format, cells = prepare_cells(values, self.formats.get(name))
        if name not in self.source_text:
            return number_format, cells
        # Source text applies only while it denotes the value, which quantization or the user may change.
        parse = float if values.dtype.kind == "f" else _parse_integer
        with translate_errors(f"the source text of {name!r} is not valid"):
            sources = self.source_text[name][rows].astype(str).tolist()
            return "%s", [
                source.strip() if parse(source) == value else number_format % cell
                for source, value, cell in zip(sources, values.tolist(), cells, strict=True)
            ]


def get_number_formats(metadata: dict[str, Any]) -> dict[str, str]:
    """Return the validated format of each column in a cloud's `metadata`."""
    formats = dict(metadata.get("number_formats", {}))
    for name, number_format in formats.items():
        if not _FORMAT.fullmatch(number_format.removeprefix(SHORTEST)):
            raise ValueError(f"{number_format!r} is not a number format, for column {name!r}")
    return formats


def prepare_cells(values: np.ndarray, number_format: str | None) -> tuple[str, list[Any]]:
    """Return a printf format and its argument for each value, such that every value reads back unchanged."""
    if values.dtype.kind != "f":
        is_integer_format = number_format is not None and number_format.endswith("d")
        if number_format is None or is_integer_format or np.abs(values.astype("f8")).max(initial=0) >= 2**53:
            return str(number_format) if is_integer_format else "%d", values.tolist()
        values = values.astype("f8")
    number_format = number_format or "%r"
    with np.errstate(all="ignore"):
        is_shortest = number_format.startswith(SHORTEST) and values.dtype == np.float32
        doubles = get_shortest_decimals(values) if is_shortest else values.astype("f8")
        number_format = number_format.removeprefix(SHORTEST)
        if number_format.endswith("d"):
            number_format = number_format[:-1] + ".0f"
        if number_format == "%.0f" and (integers := doubles.astype("i8")).astype("f8").tobytes() == (
            doubles.tobytes()
        ):
            return "%d", integers.tolist()  # three times as fast
        is_finite = np.isfinite(values)
        fits = (round_to_format(doubles, number_format).astype(values.dtype) == values) & is_finite
    if fits.all() or number_format == "%r":
        return number_format, doubles.tolist()
    pairs = zip(doubles.tolist(), fits.tolist(), strict=True)
    return "%s", [number_format % value if value_fits else repr(value) for value, value_fits in pairs]


def round_to_format(values: np.ndarray, number_format: str) -> np.ndarray:
    """Compute `float(number_format % value)` for float64 `values`, printing only the borderline ones."""
    parsed = _FORMAT.fullmatch(number_format)
    if parsed is None or parsed["precision"] is None:
        return values
    precision, conversion = int(parsed["precision"]), parsed["conversion"].lower()
    digit_count = precision + (conversion == "e")
    if conversion != "f" and digit_count >= 17:
        return values
    with np.errstate(all="ignore"):
        decimals = np.asarray(precision)
        if conversion != "f":
            exponents = np.nan_to_num(np.floor(np.log10(np.abs(values))), posinf=0, neginf=0)
            decimals = digit_count - 1 - exponents.astype(np.int64)
        scales = _POWERS_OF_TEN.take(decimals, mode="clip")
        scaled = values * scales
        integers = np.rint(scaled)
        is_certain = np.abs(scaled - integers) < 0.5 - np.abs(scaled) * 2.0**-51
        is_certain &= (decimals >= 0) & (decimals < len(_POWERS_OF_TEN))
        # Where the last printed digit is finer than float64's spacing, printing changes nothing.
        is_unchanged = (np.abs(scaled) > 2.0**54) & (conversion == "f")
        rounded = np.where(is_unchanged, values, integers / scales)
    borderline = np.flatnonzero(~(is_certain | is_unchanged))
    rounded[borderline] = [float(number_format % value) for value in values[borderline].tolist()]
    return rounded


def get_shortest_decimals(values: np.ndarray) -> np.ndarray:
    """For each float32, the float64 of the shortest decimal that rounds to it."""
    decimals = values.astype("f8")
    pending = np.flatnonzero(np.isfinite(values))
    for digit_count in (6, 7, 8, 9):
        if not len(pending):
            break
        rounded = round_to_format(decimals[pending], f"%.{digit_count}g")
        with np.errstate(all="ignore"):
            is_identified = rounded.astype("f4") == values[pending]
        decimals[pending[is_identified]] = rounded[is_identified]
        pending = pending[~is_identified]
    return decimals


def has_nan_payloads(values: np.ndarray) -> bool:
    """Whether a NaN has bits that the text `nan` cannot store."""
    if values.dtype.kind != "f" or values.dtype.itemsize > 8:
        return False
    nans = np.abs(values[np.isnan(values)])
    return nans.tobytes() != np.full(len(nans), np.nan, nans.dtype).tobytes()


def _parse_integer(cell: str) -> int | float:
    return int(cell) if cell.strip().lstrip("+-").isdecimal() else float(cell)


def select_long_decimals(values: np.ndarray) -> np.ndarray:
    """Return those float64 `values` that may exceed the 6 significant digits that float32 preserves."""
    with np.errstate(all="ignore"):
        scales = _compute_six_digit_scales().take(values.astype("f4").view("u4") >> 16 & 0x7FFF)
        return values[np.rint(values * scales) / scales != values]


@cache
def _compute_six_digit_scales() -> np.ndarray:
    """Return, for the high 15 bits of a float32 magnitude, a power of ten that scales it to at most 1e6."""
    with np.errstate(all="ignore"):
        upper_bounds = (np.arange(1, 0x8001, dtype="u4") << 16).view("f4").astype("f8")
        decimals = 6 - np.ceil(np.log10(upper_bounds))
        scales = _POWERS_OF_TEN.take(decimals.astype(np.int64), mode="clip")
    return np.where((decimals >= 0) & np.isfinite(decimals), scales, np.nan)
