"""Writers for CSV tables and JSON."""

import csv
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pcc.utils.paths import write_atomically


def tabulate_rows(rows: Sequence[dict[str, Any]]) -> tuple[list[str], list[list[Any]]]:
    """Return the union of the keys of `rows`, and each row's cells in that order. A missing cell is None."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    return columns, [[row.get(column) for column in columns] for row in rows]


def write_csv(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    """Write `rows` to `path` as UTF-8 CSV, with a header line. None becomes an empty cell."""
    columns, cells = tabulate_rows(rows)
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8", errors="replace") as file,
    ):
        csv.writer(file).writerows(map(_escape_formula, line) for line in [columns, *cells])


def to_json(value: Any) -> str:
    """Format `value` as strict JSON, which has no infinity: the PSNR of identical clouds becomes "inf"."""
    return json.dumps(_stringify_non_finite(value), indent=2)


def write_json(path: Path, value: Any) -> None:
    """Write `value` to `path` in the format of `to_json`."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(to_json(value) + "\n", encoding="utf-8")


def _escape_formula(value: Any) -> Any:
    """A spreadsheet would evaluate a file name such as =1+1.ply as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def _stringify_non_finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _stringify_non_finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_stringify_non_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
