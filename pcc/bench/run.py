"""`pcc bench`: evaluate every cloud of a suite at every rate point, then write the report."""

import json
import logging
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from pcc.bench.bundle import save_model, to_name_list
from pcc.bench.cache import CACHE_DIRECTORY, ResultCache
from pcc.bench.curves import ModelLoader, RatePoint, build_coder, build_model_curves, expand_rate_points
from pcc.bench.datasets import Datasets, ReferenceCloud, find_datasets, generate_clouds
from pcc.bench.legacy import CURRENT_VERSION, LEGACY_VERSION, VERSION_KEY, restore_gpcc_presets
from pcc.bench.published.catalog import get_catalog_curve, select_catalog_rows
from pcc.bench.published.csv_curves import read_published_curve
from pcc.bench.report.options import ReportOptions
from pcc.bench.report.writer import write_report
from pcc.bench.resume import check_resumable, read_legacy_suite
from pcc.bench.runner import CaseRunner
from pcc.bench.tracking import track_run
from pcc.codecs.checkpoint import load_model
from pcc.errors import PccError
from pcc.evaluation.conventions import get_convention
from pcc.evaluation.evaluate import format_summary
from pcc.evaluation.platform import describe_platform
from pcc.evaluation.results import FAILED, MEASURED, SUITE_FILE, Row
from pcc.metrics.comparison import parse_metric_names
from pcc.utils.paths import create_directory, protect_outputs, write_atomically
from pcc.utils.tables import write_csv, write_json
from pcc.utils.threads import limit_threads

log = logging.getLogger(__name__)

_MAX_LISTED_ERRORS = 10


def run_suite(config: DictConfig, output_directory: Path, force: bool = False) -> None:
    """Run a suite. A measurement that fails is recorded, and raised only once the report is written.

    Args:
        config: The composed conf/bench.yaml.
        output_directory: Receives the results. An earlier run in it may be resumed or extended.
        force: Whether results of any other run in `output_directory` may be replaced.
    """
    suite: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    legacy_suite = None if force else read_legacy_suite(output_directory)
    suite[VERSION_KEY] = LEGACY_VERSION if legacy_suite else CURRENT_VERSION
    if legacy_suite:
        suite["curves"] = restore_gpcc_presets(suite["curves"], legacy_suite)
    runtime = {name: suite[name] for name in ("device", "sparse", "coder")}
    load_cached_model = cache(partial(load_model, **runtime))
    curves = _select_curves(suite["curves"], to_name_list(suite["only"]))
    curves |= build_model_curves(to_name_list(suite["models"]), suite["model_settings"], load_cached_model)
    published_curves = {name: curves.pop(name) for name in list(curves) if "published" in curves[name]}
    rate_points = [
        point
        for name, curve in curves.items()
        for point in expand_rate_points(name, curve, load_cached_model)
    ]
    if not rate_points:
        raise PccError("the suite has no curve to measure")
    runner = CaseRunner(parse_metric_names(",".join(to_name_list(suite["metrics"]))), suite["lost_radius"])
    get_convention(suite["convention"])
    catalog_names = list(dict.fromkeys(to_name_list(suite.get("published"))))
    for name in catalog_names:
        get_catalog_curve(name)
    with protect_outputs(force):
        datasets = _prepare_datasets(suite, output_directory)
        may_replace = force or check_resumable(output_directory, suite, datasets, rate_points)
        create_directory(output_directory / CACHE_DIRECTORY)
    published_rows = [
        row for name, curve in published_curves.items() for row in read_published_curve(name, curve, datasets)
    ]
    result_cache = ResultCache(
        output_directory, load_cached_model, runner, runtime, suite["save_decoded"], bool(legacy_suite)
    )
    with track_run(suite, output_directory) as log_report, limit_threads(suite["threads"]):
        rows = list(_evaluate_cases(suite, datasets, rate_points, result_cache))
        published_rows += [row for name in catalog_names for row in select_catalog_rows(name, rows)]
        with protect_outputs(may_replace):
            _save_models(rows, load_cached_model, output_directory)
            with write_atomically(output_directory / SUITE_FILE) as temporary_path:
                OmegaConf.save(suite, temporary_path)
            write_json(output_directory / "platform.json", describe_platform())
            write_csv(output_directory / "results.csv", rows + published_rows)
        with protect_outputs(may_replace):
            options = ReportOptions(anchors=to_name_list(suite["anchors"]))
            report = write_report([output_directory], output_directory, options)
        log_report(report)
    log.info("Wrote %s", output_directory / "report.html")
    _raise_failed_cases(rows)


def _select_curves(all_curves: dict[Any, Any], selected_names: list[str]) -> dict[str, Any]:
    curves = {str(name): curve for name, curve in all_curves.items() if curve is not None}
    if invalid_names := [name for name, curve in curves.items() if not isinstance(curve, dict)]:
        raise PccError(f"curve {invalid_names[0]}: a curve is a mapping of settings, or null")
    if unknown_names := set(selected_names) - curves.keys():
        raise PccError(f"only= names {min(unknown_names)!r}, but the curves are {', '.join(curves)}")
    if selected_names and (excluded_names := [name for name in curves if name not in selected_names]):
        log.info("only= excludes %s", ", ".join(excluded_names))
    return {name: curve for name, curve in curves.items() if name in selected_names or not selected_names}


def _prepare_datasets(suite: dict[str, Any], output_directory: Path) -> Datasets:
    if suite["input"] is None or suite["input"] == {}:
        return {suite["name"]: generate_clouds(suite["generated"], output_directory / "clouds")}
    inputs = suite["input"] if isinstance(suite["input"], dict) else {suite["name"]: suite["input"]}
    return find_datasets(inputs, output_directory, output_directory / CACHE_DIRECTORY)


def _evaluate_cases(
    suite: dict[str, Any], datasets: Datasets, rate_points: list[RatePoint], result_cache: ResultCache
) -> Iterator[Row]:
    case_number, case_count = 0, len(rate_points) * sum(map(len, datasets.values()))
    run_directory = result_cache.output_directory.resolve()
    for dataset, names in datasets.items():
        for index, (path, name) in enumerate(names.items()):
            reference = ReferenceCloud(name, path, suite["convention"], suite["columns"], suite["peak"])
            source = path.resolve()
            source = source.relative_to(run_directory) if source.is_relative_to(run_directory) else source
            for point in rate_points:
                row: Row = {"dataset": dataset, "cloud": name, "codec": point.curve, "rate": point.rate}
                row |= {"status": MEASURED, "convention": reference.convention_label}
                try:
                    save_image = index < suite["pictures"]
                    case_row, is_cached = result_cache.evaluate_case(reference, point.settings, save_image)
                    row = row | case_row | row | {"cloud_sha256": reference.sha256}
                    outcome = format_summary(row) + (", reused" if is_cached else "")
                except Exception as error:  # a bug in a plugin also fails only its own test case
                    cause = str(error) if isinstance(error, PccError) else repr(error)
                    row |= {"status": FAILED, "error": cause}
                    outcome = f"{name}: failed: {cause}"
                case_number += 1
                log.info("[%d/%d] %s, %s, %s", case_number, case_count, point.curve, point.rate, outcome)
                yield row | {"source": source.as_posix(), "settings": point.settings}


def _save_models(rows: list[Row], load_cached_model: ModelLoader, output_directory: Path) -> None:
    """Also moves the layer lists out of `rows` and serializes the settings, so every cell is scalar."""
    saved_fingerprints = {"", None}
    for row in rows:
        layers, settings = row.pop("layers", None), row["settings"]
        row["settings"] = json.dumps(settings)
        if row.get("weights") not in saved_fingerprints:
            saved_fingerprints.add(row["weights"])
            for model in build_coder(settings, load_cached_model, float).list_models():
                if model.fingerprint.hex() == row["weights"]:
                    save_model(output_directory, model, settings.get("model"), layers, row["points"])


def _raise_failed_cases(rows: list[Row]) -> None:
    if error_counts := Counter(row["error"] for row in rows if row["status"] == FAILED):
        causes = [
            error + (f" ({count} times)" if count > 1 else "")
            for error, count in error_counts.most_common(_MAX_LISTED_ERRORS)
        ]
        raise PccError("\n".join([f"{error_counts.total()} of {len(rows)} measurements failed:", *causes]))
