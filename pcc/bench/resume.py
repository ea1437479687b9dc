"""Decides whether a bench run continues the run that its output directory already holds."""

import json
from pathlib import Path
from typing import Any

from pcc.bench.bundle import read_config, to_name_list
from pcc.bench.curves import RatePoint
from pcc.bench.datasets import Datasets, ReferenceCloud
from pcc.bench.legacy import is_legacy_suite
from pcc.errors import PccError
from pcc.evaluation.results import SUITE_FILE, Row, read_measured_rows
from pcc.utils.paths import create_overwrite_error

_SUMMARY_FILES = ("results.csv", "report.html", "bd_rates.csv", "platform.json", SUITE_FILE)


def read_legacy_suite(output_directory: Path) -> dict[str, Any] | None:
    """Return the suite stored in `output_directory` if release 0.1 started that run, and otherwise None."""
    try:
        stored_suite = read_config(output_directory / SUITE_FILE)
    except PccError:
        return None
    return stored_suite if is_legacy_suite(stored_suite) else None


def check_resumable(
    output_directory: Path,
    suite: dict[str, Any],
    datasets: Datasets,
    rate_points: list[RatePoint],
) -> bool:
    """Return whether the directory holds an earlier run whose every result this run also produces.

    Args:
        output_directory: The directory of this run.
        suite: The resolved config of this run.
        datasets: Its clouds.
        rate_points: Its rate points.

    Raises:
        OutputExistsError: The directory holds other results, which this run would overwrite.
    """
    existing_paths = [path for name in _SUMMARY_FILES if (path := output_directory / name).exists()]
    if not existing_paths:
        return False
    try:
        earlier_suite, earlier_rows = (
            read_config(output_directory / SUITE_FILE),
            read_measured_rows(output_directory),
        )
    except PccError as error:
        raise create_overwrite_error(existing_paths[0], "is not from `pcc bench`") from error
    references = {
        (dataset, name): ReferenceCloud(name, path, suite["convention"], peak_override=suite["peak"])
        for dataset, names in datasets.items()
        for path, name in names.items()
    }
    settings = {(point.curve, json.dumps(point.settings, sort_keys=True)) for point in rate_points}
    dropped_results = [
        f"{row['codec']} ({row['rate']}) on {row['cloud']}"
        for row in earlier_rows
        if not _is_same_cloud(row, references.get((row["dataset"], row["cloud"])))
        or (row["codec"], json.dumps(row["settings"], sort_keys=True)) not in settings
    ]
    if earlier_rows:
        dropped_results += sorted(
            set(to_name_list(earlier_suite.get("metrics"))) - set(to_name_list(suite["metrics"]))
        )
        dropped_results += [
            f"{key}={earlier_suite.get(key)}"
            for key in ("columns", "lost_radius", "device")
            if earlier_suite.get(key) != suite[key]
        ]
    if dropped_results:
        reason = f"has results that this run would drop, such as {dropped_results[0]}"
        raise create_overwrite_error(existing_paths[0], reason)
    return True


def _is_same_cloud(row: Row, reference: ReferenceCloud | None) -> bool:
    """A file that was edited, or moved unchanged, is still the same cloud."""
    if reference is None or row["convention"] != reference.convention_label:
        return False
    return row["source"].resolve() == reference.path.resolve() or row["cloud_sha256"] == reference.sha256
