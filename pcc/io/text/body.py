"""Parsing the rows of a text table, from its first point on."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np

from pcc.errors import FormatError
from pcc.io.rows import load_text, require_row_count
from pcc.io.text.cells import (
    TRAILING_CHARACTERS,
    WHITESPACE,
    Line,
    is_count,
    is_number,
    iterate_lines,
    split_cells,
)
from pcc.io.text.layout import TableLayout
from pcc.io.text.number_detection import SAMPLE_LINE_COUNT, find_risky_lines

_INTEGER = re.compile(r"[-+]?\d+")
_DECIMAL_COMMA = re.compile(r"\d{4},|(?<!\d)0,|,(?!\d{3}(?!\d))")  # one that cannot be grouping thousands


class TextBody:
    """The rows of a text table. `parse_columns` sets `comments`, `scan_sizes` and `decimal_mark`.

    Args:
        path: The file.
        layout: Its layout.
        names: The known column names, for error messages.
    """

    def __init__(self, path: Path, layout: TableLayout, names: list[str] | None) -> None:
        self._path, self._layout, self._names = path, layout, names
        self._separator = layout.shape.separator
        self._delimiter = None if self._separator == WHITESPACE else self._separator
        self._row_count = 0  # in the latest pass
        self.comments: list[tuple[int, str]] = []  # each with the number of rows before it
        self.scan_sizes: list[int] = []
        self.decimal_mark = "."

    def parse_columns(self) -> list[np.ndarray]:
        types = ["f8" if is_numeric else "U1" for is_numeric in self._layout.shape.numeric]
        try:
            rows = self._load_plain_rows(dtype := ",".join(types))
            rows = self._load_rows(dtype) if rows is None else rows
        except FormatError:
            self._raise_for_invalid_line()
            raise
        columns = [rows[name] for name in rows.dtype.names or ()]
        for index, cell in enumerate(split_cells(self._layout.first_point[1], self._separator)):
            if types[index] == "f8" and _INTEGER.fullmatch(cell):
                columns[index] = self._convert_integers(index, columns[index])
        return columns

    def sample_cells(self) -> list[list[str]]:
        """Return the numeric cells of the first rows."""
        lines = islice(iterate_lines(self._path), self._layout.first_point[0] + SAMPLE_LINE_COUNT)
        return list(self._split_numeric_cells(line for _, line in lines))

    def iterate_risky_rows(self, formats: list[str] | None) -> Iterator[list[str]]:
        """Yield the numeric cells of the lines that `find_risky_lines` returns for `formats`."""
        return self._split_numeric_cells(find_risky_lines(self._path, 0, self.decimal_mark, formats))

    def _split_numeric_cells(self, lines: Iterable[str]) -> Iterator[list[str]]:
        numeric = self._layout.shape.numeric
        for line in lines:
            row = split_cells(line.lstrip(" \ufeff"), self._separator)
            if len(row) == len(numeric) and all(map(is_number, cells := list(compress(row, numeric)))):
                yield [cell.replace(",", ".") for cell in cells]

    def load_cells(self) -> np.ndarray:
        return self._load_rows("S", ndmin=2, usecols=np.flatnonzero(self._layout.shape.numeric).tolist())

    def _convert_integers(self, index: int, values: np.ndarray) -> np.ndarray:
        if not (np.isfinite(values).all() and (values == np.rint(values)).all()):
            return values
        if np.abs(values).max() < 2**53:
            return values if np.signbit(values[values == 0]).any() else values.astype(np.int64)
        # Nanosecond timestamps have more digits than a double.
        exact_values = self._load_rows("O", usecols=index, converters=_parse_number)
        if all(isinstance(value, int) for value in exact_values):
            for dtype in (np.int64, np.uint64):
                if np.iinfo(dtype).min <= exact_values.min() and exact_values.max() <= np.iinfo(dtype).max:
                    return exact_values.astype(dtype)
        return values

    def _load_plain_rows(self, dtype: str) -> np.ndarray | None:
        """A body of nothing but numbers needs no pass over each line, which would take twice as long."""
        layout = self._layout
        if all(layout.shape.numeric):
            with suppress(FormatError), self._path.open(encoding="utf-8-sig") as file:
                rows = load_text(file, dtype, delimiter=self._delimiter, skiprows=layout.first_point[0] - 1)
                if layout.declared_count in (None, len(rows)):
                    return rows
        return None

    def _load_rows(self, dtype: str, **options: Any) -> np.ndarray:
        lines = (line for _, line in self._iterate_rows())
        rows = load_text(lines, dtype, delimiter=self._delimiter, quotechar='"', encoding=None, **options)
        if len(rows) != self._row_count:
            raise FormatError("a quoted cell runs over the end of its line")
        return rows

    def _iterate_rows(self) -> Iterator[Line]:
        """Yield the points, with decimal commas as points. A PTS file has a count before each scan."""
        shape, start, declared_count = (
            self._layout.shape,
            self._layout.first_point[0],
            self._layout.declared_count,
        )
        self._row_count, self.comments = 0, []
        self.scan_sizes = [] if declared_count is None else [declared_count]
        comma_line, has_point, is_decimal = 0, False, self._separator == ";"
        is_all_numeric = all(shape.numeric)
        for number, line in iterate_lines(self._path):
            if number < start:
                continue
            if line[0] in "#%/":
                if shape.is_comment(line):
                    self.comments.append((self._row_count, line))
                    continue
                line = line.rstrip(TRAILING_CHARACTERS)
            if self._row_count == declared_count and is_count(line):
                self.scan_sizes.append(int(line))
                declared_count = self._row_count + int(line)
                continue
            if self._separator != ",":
                numbers = line
                if not is_all_numeric:
                    numbers = " ".join(compress(split_cells(line, self._separator), shape.numeric))
                has_point = has_point or "." in numbers
                if "," in numbers:
                    comma_line = comma_line or number
                    is_decimal = is_decimal or bool(_DECIMAL_COMMA.search(numbers))
                    line, self.decimal_mark = line.replace(",", "."), ","
            self._row_count += 1
            yield number, line
        if comma_line and (has_point or not is_decimal):
            raise FormatError(
                f"line {comma_line} has a comma in a number, which may be a decimal mark or may group "
                "thousands; save the numbers with decimal points and no grouping"
            )
        if declared_count is not None:
            require_row_count(self._row_count, declared_count)

    def _raise_for_invalid_line(self) -> None:
        numeric = self._layout.shape.numeric
        labels = [repr(name) for name in self._names or ()]
        labels += [str(index + 1) for index in range(len(labels), len(numeric))]
        for number, line in self._iterate_rows():
            cells = split_cells(line, self._separator)
            if len(cells) != len(numeric):
                is_short = self._delimiter and 3 <= len(cells) < len(numeric)
                cause = f", so column {labels[len(cells)]} is empty" if is_short else ""
                raise FormatError(
                    f"line {number} has {len(cells)} values, not {len(numeric)}{cause}: {line[:60]!r}"
                )
            for cell, label in compress(zip(cells, labels, strict=True), numeric):
                if not cell:
                    raise FormatError(f"line {number}: column {label} is empty; write a missing value as nan")
                if "," in cell or not is_number(cell):
                    raise FormatError(f"line {number}: {cell[:40]!r} in column {label} is not a plain number")


def _parse_number(cell: str) -> int | float:
    return int(cell) if _INTEGER.fullmatch(cell.strip()) else float(cell)
