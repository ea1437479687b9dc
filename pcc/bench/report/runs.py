"""Merges the results of one or more bench runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pcc.bench.bundle import MODEL_RECORD_FILE, get_model_directory, read_json
from pcc.errors import PccError
from pcc.evaluation.results import FAILED, MEASURED, SUITE_FILE, Row, read_rows


@dataclass
class MergedRuns:
    """The rows of several runs, their model records by fingerprint, and their platforms by run."""

    rows: list[Row] = field(default_factory=list)
    models: dict[str, dict[str, Any]] = field(default_factory=dict)
    platforms: dict[str, dict[str, str]] = field(default_factory=dict)


def find_runs(directories: Sequence[Path]) -> list[Path]:
    """Return the bench runs in `directories`, each of which is a run or a multirun with one run per job."""
    run_directories = []
    for directory in directories:
        is_run = (directory / SUITE_FILE).is_file()
        suite_paths = [directory / SUITE_FILE] if is_run else sorted(directory.glob(f"*/{SUITE_FILE}"))
        if not suite_paths:
            raise PccError(f"{directory}: not an output directory of `pcc bench`: it has no {SUITE_FILE}")
        run_directories += [path.parent for path in suite_paths]
    return list(dict.fromkeys(run_directories))


def merge_runs(run_directories: Sequence[Path]) -> MergedRuns:
    """Read `run_directories`. Where one name has different contents, the later run's name is appended."""
    runs, outcomes, cloud_hashes = MergedRuns(), dict[tuple[str, ...], Any](), dict[tuple[str, str], str]()
    for directory in run_directories:
        label = directory.as_posix() if len(run_directories) > 1 else directory.resolve().name
        rows = read_rows(directory)
        runs.platforms[label] = read_json(directory / "platform.json")
        for fingerprint in {row["weights"] for row in rows} - {"", *runs.models}:
            model_directory = get_model_directory(directory, fingerprint)
            record = read_json(model_directory / MODEL_RECORD_FILE)
            runs.models[fingerprint] = record | {"weights": fingerprint, "directory": model_directory}
        conflicts = [
            row
            for row in rows
            if row["status"] == MEASURED
            and cloud_hashes.setdefault((row["dataset"], row["cloud"]), row["cloud_sha256"])
            != row["cloud_sha256"]
        ]
        _rename_conflicts(rows, "cloud", label, conflicts)
        valid_rows = [row for row in rows if row["status"] != FAILED]
        conflicts = [
            row for row in valid_rows if outcomes.get(_get_case_key(row)) not in (None, _get_outcome(row))
        ]
        _rename_conflicts(rows, "codec", label, conflicts)
        runs.rows += [row for row in rows if _get_case_key(row) not in outcomes]
        outcomes |= {_get_case_key(row): _get_outcome(row) for row in valid_rows}
    return runs


def _rename_conflicts(rows: list[Row], column: str, label: str, conflicts: list[Row]) -> None:
    names = {row[column] for row in conflicts}
    for row in rows:
        if row[column] in names:
            row[column] += f" ({label})"


def _get_case_key(row: Row) -> tuple[str, ...]:
    return tuple(row[column] for column in ("dataset", "cloud", "convention", "codec", "rate"))


def _get_outcome(row: Row) -> Any:
    return (row["stream_sha256"], row["settings"], row["device"]) if row["status"] == MEASURED else row["bpp"]
