"""Reads a bench run's results.csv, the only source of results for reports, studies and crosschecks."""

import json
from pathlib import Path
from typing import Any

from pcc.errors import PccError, prefix_errors
from pcc.utils.csv_input import parse_number, read_csv
from pcc.utils.paths import StrPath

Row = dict[str, Any]  # a table row, whose columns depend on the selected metrics
SUITE_FILE = "suite.yaml"  # identifies a directory as a bench run
MEASURED, PUBLISHED, FAILED = "measured", "published", "failed"
PATH_COLUMNS = ("source", "stream", "decoded", "picture")  # absolute, or relative to the run directory
_TEXT_COLUMNS = (
    *("dataset", "cloud", "codec", "rate", "status", "convention", "error", "citation"),
    *("weights", "program", "device", "cloud_sha256", "stream_sha256"),
)
_INTEGER_COLUMNS = ("points", "decoded_points", "bytes", "parameters", "threads")
EMPTY_ROW: Row = dict.fromkeys(_TEXT_COLUMNS, "") | dict.fromkeys(PATH_COLUMNS)  # the columns of every row
_BOOLEANS = {"true": True, "false": False}


def read_rows(run_directory: StrPath) -> list[Row]:
    """Return the measured, published and failed rows of the bench run in `run_directory`."""
    return read_table(Path(run_directory) / "results.csv", ["cloud", "codec", "rate", "status", "settings"])


def read_measured_rows(run_directory: StrPath) -> list[Row]:
    """Return only the measured rows of the bench run in `run_directory`."""
    return [row for row in read_rows(run_directory) if row["status"] == MEASURED]


def read_table(path: Path, required_columns: list[str]) -> list[Row]:
    """Read a table of results with typed cells. An empty number or path becomes None.

    Args:
        path: The CSV file. Relative paths in its cells are resolved against its directory.
        required_columns: The columns that identify its header line.
    """
    with prefix_errors(path):
        rows = read_csv(path, required_columns)
        return [EMPTY_ROW | {column: _parse_cell(row, column, path.parent) for column in row} for row in rows]


def _parse_cell(row: dict[str, str], column: str, directory: Path) -> Any:
    text = row[column]
    if column in _TEXT_COLUMNS:
        return text
    if not text:
        return None
    if column in PATH_COLUMNS:
        return directory / text
    if column == "settings":
        try:
            return dict(json.loads(text))
        except (TypeError, ValueError) as error:
            raise PccError(f"the settings {text!r} are not a JSON object") from error
    if text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    value = parse_number(row, column)
    return int(value) if column in _INTEGER_COLUMNS and value.is_integer() else value
