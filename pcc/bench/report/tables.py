"""Builds the tables of rate points, BD-rates and lossless gains."""

from collections.abc import Sequence

from pcc.bench.published import DATASET_MEAN
from pcc.bench.report.comparisons import compare_curves, compute_lossless_gains
from pcc.bench.report.groups import METRIC_LABELS, ResultGroup
from pcc.bench.report.typeset import Cell, GroupedTable
from pcc.evaluation.results import Row

_BD_METRICS = {"d1_psnr": "D1", "d2_psnr": "D2", "y_psnr": "Y"}
_RESULT_COLUMNS = (
    *("codec", "rate", "seeds", "grid_step", "points", "bytes"),
    *(column + suffix for column in ("bpp", "geometry_bpp", *METRIC_LABELS) for suffix in ("", "_std")),
    *("encode_s", "decode_s"),
)


def build_results_table(group: ResultGroup) -> list[Row]:
    """Return one row for each rate point of `group`, without the columns that are empty."""
    rows = group.rate_points
    columns = [column for column in _RESULT_COLUMNS if any(row.get(column) is not None for row in rows)]
    return [{column: row.get(column) for column in columns} for row in rows]


def build_bd_summaries(groups: list[ResultGroup], anchor: str) -> dict[str, list[Row]]:
    """Return the page's text tables of `groups` against `anchor`, one for each metric, by caption."""
    tables = {}
    for metric, metric_name in _BD_METRICS.items():
        columns = {
            name: compare_curves(group, metric, anchor) for name, group in _name_columns(groups).items()
        }
        rows = [
            {"Curve": curve}
            | {
                name: results[curve].format_rate() if curve in results else ""
                for name, results in columns.items()
            }
            | {"BD-PSNR": summary.format_psnr()}
            for curve, summary in compare_curves(groups[0], metric, anchor).items()
        ]
        if rows:
            tables[f"{metric_name} BD-rate against {anchor}"] = rows
    return tables


def build_bd_table(groups: list[ResultGroup], anchor: str) -> GroupedTable:
    """Return the BD-rates in percent against `anchor`, with a column for each of `groups` and each metric."""
    table = GroupedTable(("Curve",))
    for name, group in _name_columns(groups).items():
        for metric, metric_name in _BD_METRICS.items():
            for curve, result in compare_curves(group, metric, anchor).items():
                table.cells[(curve,), name, metric_name] = Cell(result.rate, "+.1f", result.rate_std)
    return table


def build_gain_table(groups: list[ResultGroup], anchor: str) -> GroupedTable:
    """Return the lossless rates in each of `groups`, and their differences from `anchor` in percent."""
    table = GroupedTable(("Condition", "Curve"))
    for name, group in _name_columns(groups).items():
        gains = compute_lossless_gains(group, anchor)
        compared_conditions = dict.fromkeys(condition for condition, curve in gains if curve != anchor)
        for condition in compared_conditions:
            for key, gain in gains.items():
                if key[0] == condition:
                    table.cells[key, name, "bpp"] = Cell(gain.bpp, ".3f")
                    table.cells[key, name, "Gain (%)"] = Cell(gain.percent, "+.1f")
    return table


def list_bd_rows(groups: list[ResultGroup], anchors: Sequence[str]) -> list[Row]:
    """Return the rows of bd_rates.csv: every curve of `groups` against each of `anchors`, by each metric."""
    return [
        _get_group_columns(group)
        | {"codec": curve, "anchor": anchor, "metric": metric, "bd_rate": result.rate, "bd_psnr": result.psnr}
        | {"shared_db": result.overlap, "remark": result.remark if None in (result.rate, result.psnr) else ""}
        | {"bd_rate_std": result.rate_std}
        for group in groups
        for anchor in anchors
        for metric in _BD_METRICS
        for curve, result in compare_curves(group, metric, anchor).items()
    ]


def _get_group_columns(group: ResultGroup) -> Row:
    return {
        "dataset": group.dataset,
        "cloud": group.cloud,
        "convention": group.convention,
        "peak": group.peak,
    }


def _name_columns(groups: list[ResultGroup]) -> dict[str, ResultGroup]:
    """The mean goes last. A cloud whose name is also a fixed heading gets a suffix."""
    reserved_names = (DATASET_MEAN, "Curve", "BD-PSNR")
    columns = {
        f"{group.cloud} (cloud)" if group.cloud in reserved_names else group.cloud: group
        for group in groups
        if not group.cloud_groups
    }
    return columns | ({DATASET_MEAN: groups[0]} if groups[0].cloud_groups else {})
