"""A reader for CSV files in the dialects that spreadsheets save."""

import csv
import io
import math
import re
from collections.abc import Sequence
from pathlib import Path

from pcc.errors import PccError, prefix_errors
from pcc.utils.paths import StrPath

_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_FORMULA_ESCAPE = re.compile(r"^'(?=[=+\-@])")  # the escape that `write_csv` adds


def read_csv(path: StrPath, required: Sequence[str]) -> list[dict[str, str]]:
    """Return the rows below the header line, with column names in lower case.

    The delimiter is a comma, a semicolon or a tab. With semicolons, a decimal comma becomes a point.

    Args:
        path: A UTF-8 file, with or without a byte order mark.
        required: The header is the first line that names all of these columns.
    """
    with prefix_errors(path):
        try:
            text = Path(path).read_text("utf-8-sig")
            for delimiter in ",;\t":
                if (rows := _parse_rows(text, delimiter, {name.lower() for name in required})) is not None:
                    return rows
        except UnicodeDecodeError as error:
            raise PccError("this is not UTF-8 text; save it as CSV UTF-8") from error
        except csv.Error as error:
            raise PccError(f"not a CSV file: {error}") from error
        raise PccError(f"no line names the columns {', '.join(required)}")


def parse_number(row: dict[str, str], column: str) -> float:
    """Return the cell `column` of `row` as a number, which may be infinite but not NaN."""
    try:
        value = float(row[column])
    except ValueError:
        value = math.nan
    if math.isnan(value):
        raise PccError(f"{column} is {row[column]!r}, not a number, in the row {list(row.values())[:3]}")
    return value


def _parse_rows(text: str, delimiter: str, required: set[str]) -> list[dict[str, str]] | None:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    lines = (cells for line in reader if any(cells := [cell.strip() for cell in line]))
    header = next((cells for cells in lines if required <= {cell.lower() for cell in cells}), None)
    if header is None:
        return None
    names, rows = [cell.lower() for cell in header], []
    if duplicates := [name for name in names if name and names.count(name) > 1]:
        raise PccError(f"two columns are named {duplicates[0]!r}")
    for cells in lines:
        if any(cells[len(names) :]):
            raise PccError(f"line {reader.line_num} has {len(cells)} cells, for {len(names)} columns")
        if cells != header:  # concatenated tables repeat the header
            cells = [_normalize_cell(cell, delimiter) for cell in cells] + [""] * len(names)
            rows.append({name: cell for name, cell in zip(names, cells, strict=False) if name})
    return rows


def _normalize_cell(cell: str, delimiter: str) -> str:
    if delimiter == ";" and _DECIMAL_COMMA.fullmatch(cell):
        return cell.replace(",", ".")
    return _FORMULA_ESCAPE.sub("", cell)
