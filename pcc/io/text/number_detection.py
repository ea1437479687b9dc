"""Detecting how a text file prints its numbers, and which cells a numeric value does not reproduce.

Every cell is checked. float64 holds any decimal of up to 15 digits in its normal range, so the cells at risk
are the longer ones, those with leading zeros and those with large exponents. A scan of the bytes finds their
lines, and only those lines are printed and compared. An ordinary file is therefore parsed once.
"""

import re
import sys
from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation
from itertools import batched, chain
from pathlib import Path
from typing import Protocol

import numpy as np

from pcc.io.columns import Columns
from pcc.io.rows import split_into_chunks
from pcc.io.text.number_formats import prepare_cells

SAMPLE_LINE_COUNT = 200
_SCAN_BYTES = 1 << 18
# Printing a smaller file again takes less time than loading the kernel, or than importing Numba as well.
_MIN_KERNEL_BYTES, _NUMBA_IMPORT_FACTOR = 1 << 16, 32
_BATCH_ROW_COUNT = 4096
_LONG_NUMBER = 16  # characters
_LONG_DIGITS = re.compile(r"[\d.]{16}")
_NUMBER_FORMAT = re.compile(r"%(?:\.(\d+))?(\w)")
_LEADING_ZERO = re.compile(r"[-+]?0\d")
_FRACTION = re.compile(r"[-+]?\d*(?:\.(\d{0,99}))?(?:([eE])[-+]?\d+)?")


class CellSource(Protocol):
    """The numeric cells of a file, as text, with one cell for each parsed column."""

    def sample_cells(self) -> list[list[str]]:
        """Return the first rows."""

    def iterate_risky_rows(self, formats: list[str] | None) -> Iterator[list[str]]:
        """Yield at least the rows that `find_risky_lines` returns for `formats`."""

    def load_cells(self) -> np.ndarray:
        """Parse the file again, into an (N, column count) array of byte strings."""


def find_risky_lines(path: Path, offset: int, decimal_mark: str, formats: list[str] | None) -> Iterator[str]:
    """Yield every line that may have a cell which its parsed value does not reproduce.

    Args:
        path: The file.
        offset: The byte at which the scan starts.
        decimal_mark: "." or ",".
        formats: The format of each numeric column, or None if all of them print at most 15 digits.
    """
    min_bytes = _MIN_KERNEL_BYTES * (1 if "numba" in sys.modules else _NUMBA_IMPORT_FACTOR)
    uses_kernel = formats is not None and path.stat().st_size >= min_bytes
    if uses_kernel:
        from pcc.io.text.cell_kernel import find_unproven_lines

        matches = filter(None, map(_NUMBER_FORMAT.fullmatch, formats or ()))
        conversions = [(match[2].lower(), int(match[1] or 0)) for match in matches]
    with path.open("rb") as file:
        file.seek(offset)
        while block := file.read(_SCAN_BYTES):
            block = b"\n\n" + block + file.readline() + b"\n" * _LONG_NUMBER
            if uses_kernel:
                positions = find_unproven_lines(block, conversions, decimal_mark)
            elif formats is None:
                positions = _find_risky_cells(block, ord(decimal_mark))
            else:
                yield from (line.decode(errors="replace") for line in block.splitlines())
                continue
            if len(positions):
                block = block.replace(b"\r", b"\n")
            for start in sorted({block.rfind(b"\n", 0, position) + 1 for position in positions.tolist()}):
                yield block[start : block.index(b"\n", start)].decode(errors="replace")


def detect_number_formats(columns: Columns, source: CellSource) -> tuple[dict[str, str], Columns]:
    """Find what restores the text of parsed columns.

    Args:
        columns: The parsed values, as integers or float64, in the file's order.
        source: The cells that they were parsed from.

    Returns:
        The formats that are not the default, and the cells of each column that no format reproduces.
    """
    if not (sample_rows := source.sample_cells()):
        return {}, {}
    formats, source_text, kernel_formats, has_long_cells = {}, {}, [], False
    for (name, values), cells in zip(columns.items(), zip(*sample_rows, strict=True), strict=True):
        is_integer = values.dtype.kind != "f"
        formats[name] = _choose_format(cells, is_integer)
        kernel_formats.append("%d" if is_integer else formats[name])
        has_long_cells |= any(map(_LONG_DIGITS.search, cells)) or _can_print_long_cells(formats[name], values)
    batches = batched(source.iterate_risky_rows(kernel_formats if has_long_cells else None), _BATCH_ROW_COUNT)
    if not all(_reproduces_rows(formats, columns, rows) for rows in chain([sample_rows], batches)):
        for (name, values), column in zip(columns.items(), source.load_cells().T, strict=True):
            text = np.strings.strip(column)
            if number_format := _verify_format(formats[name], values, text):
                formats[name] = number_format
            else:
                source_text[name] = text.astype(f"S{np.strings.str_len(text).max()}")
    defaults = {name: "%r" if values.dtype.kind == "f" else "%d" for name, values in columns.items()}
    return {name: value for name, value in formats.items() if value != defaults[name]}, source_text


def _can_print_long_cells(number_format: str, values: np.ndarray) -> bool:
    """Return whether a format may add digits beyond the 15th to a short cell, as %.17g does to 0.1."""
    match = _NUMBER_FORMAT.fullmatch(number_format)
    if not match or not match[1] or values.dtype.kind != "f":
        return False
    if match[2] != "f":
        return int(match[1]) + (match[2] != "g") > 15
    return bool(np.abs(values).max(initial=0, where=np.isfinite(values)) >= 10.0 ** (15 - int(match[1])))


def _reproduces_rows(formats: dict[str, str], columns: Columns, rows: Sequence[Sequence[str]]) -> bool:
    """Return whether `formats` reproduce the cells in `rows`, none of which may have a leading zero."""
    for (name, values), cells in zip(columns.items(), zip(*rows, strict=True), strict=True):
        if any(map(_LEADING_ZERO.match, cells)):
            return False
        if values.dtype.kind != "f":  # integer cells were parsed exactly
            cells = tuple(cell for cell in cells if not cell.lstrip("+-").isdecimal())
        if not _reproduces_cells(formats[name], np.array(list(map(float, cells))), cells):
            return False
    return True


def _find_risky_cells(block: bytes, decimal_mark: int) -> np.ndarray:
    """Return the positions of leading zeros, long numbers and exponents of three or more digits."""
    data = np.frombuffer(block, np.uint8)
    is_digit = data - np.uint8(ord("0")) < 10
    in_number = is_digit | (data == decimal_mark)
    zeros = np.flatnonzero((data[1:-1] == ord("0")) & is_digit[2:] & ~in_number[:-2]) + 1
    is_exponent = ((data[zeros - 1] == ord("+")) | (data[zeros - 1] == ord("-"))) & (
        data[zeros - 2] | 0x20 == ord("e")
    )
    in_run = in_number
    for shift in (1, 2, 4, 8):  # afterwards, in_run[i] says that _LONG_NUMBER characters from i are a number
        in_run = in_run[:-shift] & in_run[shift:]
    exponents = np.flatnonzero(data | 0x20 == ord("e")) + 1 if b"e" in block or b"E" in block else zeros[:0]
    exponents += ~is_digit[exponents]  # skips the sign
    is_large = is_digit[exponents] & is_digit[exponents + 1] & is_digit[exponents + 2]
    return np.concatenate(
        [zeros[~is_exponent], np.flatnonzero(in_run[1:] > in_run[:-1]) + 1, exponents[is_large]]
    )


def _choose_format(cells: Sequence[str], is_integer: bool) -> str:
    """Return the format that reproduces the most cells."""
    if is_integer and not any("." in cell for cell in cells):
        return "%d"
    matches = [(cell, _FRACTION.fullmatch(cell)) for cell in cells]
    shapes = dict.fromkeys((len(match[1] or ""), match[2] or "f") for _, match in matches if match)
    fixed = [f"%.{precision}{conversion}" for precision, conversion in list(shapes)[:3]]
    general = ["%.15g", "%.16g", "%.17g"]
    pairs = [(cell, float(cell)) for cell, match in matches if match]
    best_format, best_count = "%r", -1
    for candidate in ["%r", *fixed, *general] if len(shapes) == 1 else ["%r", *general, *fixed]:
        if (count := sum(candidate % value == cell for cell, value in pairs)) > best_count:
            best_format, best_count = candidate, count
        if count == len(pairs):
            break
    return best_format


def _verify_format(number_format: str, values: np.ndarray, text: np.ndarray) -> str | None:
    """Return a format that reproduces a column: `number_format`, its zero-padded form or a general one."""
    unsigned, lengths = np.strings.lstrip(text, b"+-"), np.strings.str_len(text)
    is_padded = np.strings.startswith(unsigned, b"0") & np.strings.isdigit(np.strings.slice(unsigned, 1, 2))
    candidates = list(dict.fromkeys([number_format, "%r", "%.17g", "%.16g"]))
    is_short = lengths.max() < _LONG_NUMBER and not np.isin(text.view(np.uint8), list(b"eE")).any()
    if is_padded.any():
        width = lengths[is_padded.argmax()]
        candidates = [f"%0{width}{number_format[1:]}"] if number_format != "%r" and width < 100 else []
    elif (is_short and number_format in ("%d", "%r", "%.15g")) or (
        number_format == "%d" and np.strings.isdigit(unsigned).all()
    ):
        return number_format
    for candidate in candidates:
        chunks = split_into_chunks(len(values))
        if all(
            _reproduces_cells(candidate, values[rows], text[rows].astype(str).tolist()) for rows in chunks
        ):
            return candidate
    return None


def _reproduces_cells(number_format: str, values: np.ndarray, cells: Sequence[str]) -> bool:
    """Whether the printed values have the cells' decimal values and leading zeros."""
    print_format, arguments = prepare_cells(values, number_format)
    printed = map(print_format.__mod__, arguments)
    return all(text == cell or _is_equivalent(text, cell) for text, cell in zip(printed, cells, strict=True))


def _is_equivalent(first: str, second: str) -> bool:
    if _LEADING_ZERO.match(first) or _LEADING_ZERO.match(second):
        return False
    try:
        return Decimal(first) == Decimal(second) or Decimal(second).is_nan()
    except InvalidOperation:  # an exponent beyond Decimal's range
        return False
