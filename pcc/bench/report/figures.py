"""Plots of distortion and of computational cost against rate."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FormatStrFormatter, LogLocator, NullFormatter

from pcc.bench.report.comparisons import compare_curves
from pcc.bench.report.groups import GEOMETRY_METRICS, METRIC_LABELS, RECOLORED_SUFFIX, ResultGroup
from pcc.bench.report.options import ReportOptions
from pcc.evaluation.results import MEASURED, PUBLISHED, Row

# Names are never parsed as mathtext, and text is stored as text in SVG and PDF.
RC_PARAMS: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "pcc",
    "pdf.fonttype": 42,
    "font.size": 10,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_COLORS = [
    *map(colormaps["tab10"], range(10)),
    "black",
    "navy",
    "gold",
    "darkgreen",
    "darkred",
    "teal",
    "indigo",
]
_MARKERS = "osD^vP<>Xp*h"
_COST_COLUMNS = {
    "Encoding and decoding time (s)": ("encode_s", "decode_s"),
    "Parameters": ("parameters",),
    "Encoding and decoding MACs per point": ("encode_macs_per_point", "decode_macs_per_point"),
}
_MIN_SIDE_LEGEND_INCHES = 6  # a narrower figure, such as one column of a paper, has its legend below
_NARROW_FONT_SIZE = 7
_LEGEND_HANDLE_EMS, _CHARACTER_EMS = 3.5, 0.55
Styles = dict[str, dict[str, Any]]


def assign_curve_styles(rows: Iterable[Row], names: Sequence[str]) -> Styles:
    """Give each curve in `names` one style for all figures, by the origin of its results in `rows`."""
    sample_rows, styles = {row["codec"]: row for row in rows}, Styles()
    for index, name in enumerate(names):
        is_published = sample_rows[name]["status"] == PUBLISHED
        styles[name] = styles[name + RECOLORED_SUFFIX] = {
            "color": _COLORS[index % len(_COLORS)],
            "marker": _MARKERS[index % len(_MARKERS)],
            "linestyle": ":" if is_published else "--" if sample_rows[name]["program"] else "-",
            "markersize": 4.5,
            "fillstyle": "none" if is_published else "full",
        }
    return styles


def plot_rate_distortion(
    group: ResultGroup, metric: str, styles: Styles, options: ReportOptions
) -> Figure | None:
    """Plot one metric against the rate, or return None if no curve has a finite score.

    Args:
        group: The results. Replicates are drawn as their mean, with error bars of one standard deviation.
        metric: A key of `METRIC_LABELS`.
        styles: The curves to draw, in legend order.
        options: The figure size and the scale of the rate axis.
    """
    all_curves = group.list_curves(metric)
    curves = {
        name: lossy_points
        for name in styles
        if (lossy_points := [point for point in all_curves.get(name, ()) if math.isfinite(point.score)])
    }
    if not curves:
        return None
    width, _ = options.figure_size
    is_narrow = width < _MIN_SIDE_LEGEND_INCHES
    font_size = _NARROW_FONT_SIZE if is_narrow else RC_PARAMS["font.size"]
    figure, lines = Figure(options.figure_size, layout="constrained"), []
    axes = figure.subplots()
    for name, points in curves.items():
        rates, scores, rate_spreads, score_spreads = zip(*points, strict=True)
        style: dict[str, Any] = styles[name] | ({"markersize": 3, "linewidth": 1} if is_narrow else {})
        lines += axes.plot(rates, scores, **style)
        if any(rate_spreads + score_spreads):
            axes.errorbar(
                rates,
                scores,
                score_spreads,
                rate_spreads,
                fmt="none",
                ecolor=style["color"],
                elinewidth=0.8,
                capsize=2,
            )
    axes.set_xscale(options.rate_scale)
    axes.set_title(
        group.title if is_narrow else f"{group.title} ({group.conditions})", fontsize=font_size + 1
    )
    axes.set_xlabel(
        "Geometry bits per point" if metric in GEOMETRY_METRICS else "Bits per point", fontsize=font_size
    )
    axes.set_ylabel(METRIC_LABELS[metric], fontsize=font_size)
    axes.tick_params(labelsize=font_size)
    if options.rate_scale == "log":
        _format_log_ticks(axes.xaxis)
    if is_narrow:
        entry_inches = (_LEGEND_HANDLE_EMS + _CHARACTER_EMS * max(map(len, curves))) * font_size / 72
        layout: dict[str, Any] = {
            "loc": "outside lower center",
            "ncols": max(int(width / entry_inches), 1),
            "columnspacing": 1,
        }
    else:
        layout = {"loc": "outside right center"}
    figure.legend(lines, list(curves), fontsize=font_size - 1, **layout)
    return figure


def plot_rate_against_cost(group: ResultGroup, anchor: str | None, styles: Styles) -> Figure | None:
    """Plot the rate of each measured point against its cost, or return None if no point has a cost.

    Args:
        group: The results.
        anchor: Adds a second row of plots, with each curve's D1 BD-rate against this curve.
        styles: The curves to draw.
    """
    curves = defaultdict(list)
    for row in group.rate_points:
        if row["status"] == MEASURED and row["codec"] in styles:
            curves[row["codec"]].append(row)
    if not curves:
        return None
    results = compare_curves(group, "d1_psnr", anchor or "")
    bd_rates = {
        name: result.rate for name, result in results.items() if result.rate is not None and name in curves
    }
    bd_rates |= {anchor: 0} if anchor and bd_rates else {}
    figure, lines = Figure((12, 6.2 if bd_rates else 3.6), layout="constrained"), {}
    grid = figure.subplots(
        2 if bd_rates else 1, len(_COST_COLUMNS), sharex="col", sharey="row", squeeze=False
    )
    for axes, (label, columns) in zip(grid.T, _COST_COLUMNS.items(), strict=True):
        for name, rows in curves.items():
            if all(costs := [sum(row.get(column) or 0 for column in columns) for row in rows]):
                (lines[name],) = axes[0].loglog(costs, [row["bpp"] for row in rows], **styles[name])
                if name in bd_rates:
                    axes[1].plot(fmean(costs), bd_rates[name], **styles[name] | {"markersize": 8})
        axes[-1].set_xlabel(label)
        if axes[0].has_data():
            _format_log_ticks(axes[-1].xaxis, use_si_prefixes=columns[0] != "encode_s")
        else:
            axes[-1].set_xticks([])
    if not lines:
        return None
    _format_log_ticks(grid[0, 0].yaxis)
    grid[-1, 0].set_ylabel(f"D1 BD-rate against {anchor} (%)")
    grid[0, 0].set_ylabel("Bits per point")
    figure.suptitle(group.title)
    figure.legend(list(lines.values()), list(lines), loc="outside right center")
    return figure


def _format_log_ticks(axis: Any, use_si_prefixes: bool = False) -> None:
    low, high = axis.get_view_interval()
    decades = math.log10(high / low) if low > 0 else 3
    axis.set_major_locator(LogLocator(subs=(1,) if decades > 2.5 else (1, 2, 5) if decades > 0.7 else "all"))
    axis.set_major_formatter(EngFormatter() if use_si_prefixes else FormatStrFormatter("%g"))
    axis.set_minor_formatter(NullFormatter())
