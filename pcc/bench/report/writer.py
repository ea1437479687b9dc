"""Assembles a report: report.html, and each of its figures and tables as a separate file."""

import warnings
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import Any

from matplotlib import rc_context

from pcc.bench.published import PUBLISHED_SUFFIX
from pcc.bench.published.catalog import select_catalog_rows
from pcc.bench.report import figures, mpeg, tables, typeset
from pcc.bench.report.files import Report
from pcc.bench.report.groups import METRIC_LABELS, ResultGroup, group_results
from pcc.bench.report.network import draw_network
from pcc.bench.report.options import CurveSelection, ReportOptions, select_curves
from pcc.bench.report.runs import MergedRuns, merge_runs
from pcc.bench.report.seeds import label_replicates
from pcc.errors import PccError, prefix_errors
from pcc.evaluation.results import FAILED, MEASURED, PATH_COLUMNS, Row
from pcc.utils.paths import write_atomically
from pcc.utils.tables import write_csv

_MAX_CLOUD_COUNT = 8  # per data set, with their own figures and table columns; the top-level CSVs have all


def write_report(run_directories: Sequence[Path], output_directory: Path, options: ReportOptions) -> Report:
    """Write the report of one or more bench runs.

    Args:
        run_directories: The runs.
        output_directory: Receives report.html, bd_rates.csv, figures/ and tables/.
        options: The anchors, the curves to show, and their presentation.
    """
    runs, report = merge_runs(run_directories), Report(output_directory)
    _add_published_curves(runs, options.published)
    label_replicates(runs)
    selection = select_curves(runs.rows, options)
    rows, sections = selection.rows, group_results(selection.rows)
    styles = figures.assign_curve_styles(rows, selection.drawn_curves)
    with prefix_errors(output_directory), rc_context(figures.RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page uses the browser's fonts
        report.page = typeset.render_page(
            title=", ".join(dict.fromkeys(row["dataset"] for row in rows)) + ": rate and distortion",
            warnings=list(_list_warnings(runs, selection, sections)),
            sections=[
                _build_section(report, groups, selection.anchors, styles, options) for groups in sections
            ],
            failures=[
                _select_columns(row, ("cloud", "codec", "rate", "error"))
                for row in rows
                if row["status"] == FAILED
            ],
            citations=report.add_table("published sources", _list_citations(rows)),
            platforms=report.add_table("mpeg platform", mpeg.build_platform_table(runs.platforms)),
            codecs=_build_codec_sections(report, rows, runs.models),
        )
        report.remove_stale_files()
    with write_atomically(output_directory / "report.html") as temporary_path:
        temporary_path.write_text(report.page, "utf-8", "replace")
    report.tables["results"] = [
        _select_columns(row, row.keys() - {*PATH_COLUMNS, "settings"}) for row in rows
    ]
    report.tables["bd_rates"] = [
        row for groups in sections for row in tables.list_bd_rows(groups, selection.anchors)
    ]
    write_csv(output_directory / "bd_rates.csv", report.tables["bd_rates"])
    return report


def _add_published_curves(runs: MergedRuns, names: Sequence[str]) -> None:
    for name in names:
        if all(row["codec"] != name + PUBLISHED_SUFFIX for row in runs.rows):
            if not (rows := select_catalog_rows(name, runs.rows)):
                raise PccError(
                    f"the published curve {name} has no results for these clouds "
                    "under their convention and peak"
                )
            runs.rows += rows


def _select_columns(row: Row, columns: Container[str]) -> Row:
    return {column: value for column, value in row.items() if column in columns}


def _list_citations(rows: list[Row]) -> list[Row]:
    citations = dict.fromkeys((row["codec"], row["citation"]) for row in rows if row["citation"])
    return [{"Curve": curve, "Source": citation} for curve, citation in citations]


def _list_warnings(
    runs: MergedRuns, selection: CurveSelection, sections: list[list[ResultGroup]]
) -> Iterator[str]:
    if failed_count := sum(row["status"] == FAILED for row in selection.rows):
        yield f"Failed measurements: {failed_count}. The means exclude a rate point that some cloud lacks."
    conditions_by_dataset = defaultdict(list)
    for groups in sections:
        conditions_by_dataset[groups[0].dataset].append(groups[0].conditions)
    for dataset, conditions in conditions_by_dataset.items():
        if len(conditions) > 1:
            yield f"{dataset} has different conventions, which are not compared: {'; '.join(conditions)}."
    curve_names = {row["codec"] for row in selection.rows if row["status"] != FAILED}
    if missing_anchors := [anchor for anchor in selection.anchors if anchor not in curve_names]:
        yield f"There are no BD-rates against {', '.join(missing_anchors)}, which has no results."
    if len({platform.get("cpu") for platform in runs.platforms.values()}) > 1:
        yield "These runs used different processors, so their times are not comparable."


def _build_section(
    report: Report,
    groups: list[ResultGroup],
    anchors: Sequence[str],
    styles: figures.Styles,
    options: ReportOptions,
) -> dict[str, Any]:
    """Write the figures and tables of one data set and convention, and return its template variables."""
    summary, shown_groups = groups[0], groups[: _MAX_CLOUD_COUNT + 1]
    prefix = f"{summary.dataset} {summary.convention}"
    plots = [
        [
            report.add_figure(
                f"{prefix} {group.cloud} {metric}",
                figures.plot_rate_distortion(group, metric, styles, options),
            )
            for metric in METRIC_LABELS
        ]
        for group in shown_groups
    ]
    bd_tables: dict[str, Any] = {}
    gain_tables: dict[str, Any] = {}
    for anchor in anchors:
        bd_tables |= tables.build_bd_summaries(shown_groups, anchor)
        report.add_grouped_table(
            f"{prefix} BD-rate against {anchor}", tables.build_bd_table(shown_groups, anchor)
        )
        caption = f"Lossless gain against {anchor}"
        if rows := report.add_grouped_table(
            f"{prefix} {caption}", tables.build_gain_table(shown_groups, anchor)
        ):
            gain_tables[caption] = rows
    image_rows = defaultdict(list)
    for group in summary.cloud_groups or groups:
        for row in group.rows:
            if row["picture"] and row["picture"].is_file():
                image_rows[f"{group.cloud}: {row['codec']}"].append(row)
    cost_figure = figures.plot_rate_against_cost(summary, next(iter(anchors), None), styles)
    return {
        "title": f"{summary.dataset} ({summary.conditions})",
        "plots": plots[0],
        "cloud_plots": [plot for cloud_plots in plots[1:] for plot in cloud_plots if plot],
        "limit_note": f" (the first {_MAX_CLOUD_COUNT})" if len(shown_groups) < len(groups) else "",
        "has_seeds": any("seed" in row for row in summary.rows),
        "bd_tables": bd_tables,
        "gain_tables": gain_tables,
        "cost_plot": report.add_figure(f"{prefix} cost", cost_figure),
        "result_tables": {
            group.title: report.add_table(f"{prefix} {group.cloud}", tables.build_results_table(group))
            for group in shown_groups
        },
        "image_rows": image_rows,
    }


def _build_codec_sections(
    report: Report, rows: list[Row], models: dict[str, mpeg.ModelRecord]
) -> list[dict[str, Any]]:
    """Write the network diagram and MPEG's tables of each of pcc's own curves."""
    curves: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if row["status"] == MEASURED and not row["program"]:
            curves[row["codec"]][row["rate"]].append(row)
    sections = []
    for name, rows_by_rate in curves.items():
        rates_by_model = defaultdict(list)
        for rate, rate_rows in rows_by_rate.items():
            for fingerprint in dict.fromkeys(row["weights"] for row in rate_rows if row["weights"]):
                rates_by_model[fingerprint].append(rate)
        records = [models[fingerprint] | {"rates": rates} for fingerprint, rates in rates_by_model.items()]
        inference_table = mpeg.build_inference_table(rows_by_rate, models)
        sections.append(
            {
                "name": name,
                "network": report.add_figure(
                    f"network {name}", draw_network(name, records[0]) if records else None
                ),
                "inference": report.add_table(f"mpeg inference {name}", inference_table),
                "training": report.add_table(f"mpeg training {name}", mpeg.build_training_table(records)),
            }
        )
    return sections
