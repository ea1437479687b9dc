"""The results that a bench directory or a training directory reports, as input to the crosscheck."""

from dataclasses import dataclass
from pathlib import Path

from pcc.bench.bundle import MODEL_FILE, TRAINING_CONFIG_FILE, get_model_directory, read_config, to_name_list
from pcc.bench.legacy import is_legacy_suite
from pcc.bench.runner import CaseRunner
from pcc.errors import PccError
from pcc.evaluation.results import SUITE_FILE, Row, read_measured_rows, read_table


@dataclass
class ReportedResults:
    """The measured rows of a run, and the settings needed to reproduce them.

    Attributes:
        rows: The reported rows.
        model_paths: The stored models, by their reported fingerprints.
        runner: Evaluates a test case with the run's metrics.
        convention: The name of the run's convention.
        columns: The column names of input files that have none.
        peak_override: The peak that the run set, if any.
        has_hashes: False for a training run, which stores its validation clouds instead of their hashes.
        is_legacy: Whether the encoders of release 0.1 may have written the streams.
    """

    rows: list[Row]
    model_paths: dict[str, Path]
    runner: CaseRunner
    convention: str = "native"
    columns: list[str] | None = None
    peak_override: float | None = None
    has_hashes: bool = True
    is_legacy: bool = False


def read_reported_results(run_directory: Path) -> ReportedResults:
    """Read `run_directory`, which is the output of `pcc bench` or `pcc train`."""
    if (run_directory / SUITE_FILE).is_file():
        results = _read_bench_results(run_directory)
    elif (run_directory / MODEL_FILE).is_file():
        results = _read_training_results(run_directory)
    else:
        raise PccError(
            f"{run_directory}: not the output of `pcc bench` or `pcc train`: "
            f"it has no {SUITE_FILE} or {MODEL_FILE}"
        )
    if not results.rows:
        raise PccError(f"{run_directory}: it contains no measured result to check")
    return results


def _read_bench_results(run_directory: Path) -> ReportedResults:
    suite, rows = read_config(run_directory / SUITE_FILE), read_measured_rows(run_directory)
    fingerprints = [row["weights"] for row in rows if row["weights"]]
    return ReportedResults(
        rows,
        {name: get_model_directory(run_directory, name) / MODEL_FILE for name in fingerprints},
        CaseRunner(to_name_list(suite.get("metrics")), suite.get("lost_radius")),
        convention=str(suite.get("convention")),
        columns=to_name_list(suite.get("columns")) or None,
        peak_override=suite.get("peak"),
        is_legacy=is_legacy_suite(suite),
    )


def _read_training_results(run_directory: Path) -> ReportedResults:
    """A training run reports its last validation."""
    rows = read_table(run_directory / "validation.csv", ["cloud", "step", "weights"])
    callbacks = read_config(run_directory / TRAINING_CONFIG_FILE).get("callbacks") or {}
    evaluation = callbacks.get("evaluation") or {}
    last_rows = [row for row in rows if row["step"] == rows[-1]["step"]]
    for index, row in enumerate(last_rows):
        row["source"] = run_directory / "validation" / f"cloud{index}.ply"
        row["settings"] = {"model": MODEL_FILE, "step": row["grid_step"]}
    return ReportedResults(
        last_rows,
        {row["weights"]: run_directory / MODEL_FILE for row in last_rows},
        CaseRunner(to_name_list(evaluation.get("metrics"))),
        peak_override=evaluation.get("peak"),
        has_hashes=False,
    )
