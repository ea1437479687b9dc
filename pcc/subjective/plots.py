"""The plots of subjective tests."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from pcc.evaluation.results import Row
from pcc.subjective.stimuli import REFERENCE
from pcc.visualization.plots import open_figure


def plot_mos(path: Path, rows: Sequence[Row], rate: str) -> None:
    """Plot the MOS against the rate for each content, with the hidden reference's interval as a band.

    Args:
        path: The output image.
        rows: The stimuli, with `mos` and `mos_ci`.
        rate: The column for the horizontal axis.
    """
    contents = list(dict.fromkeys(row["content"] for row in rows))
    codecs = list(dict.fromkeys(row["codec"] for row in rows if row["codec"] != REFERENCE))
    column_count = min(len(contents), 3)
    row_count, legend_handles = math.ceil(len(contents) / column_count), dict[str, Any]()
    with open_figure(path, 4 * column_count + 1.6, 3.4 * row_count) as figure:
        for subplot_index, content in enumerate(contents, 1):
            axes = figure.add_subplot(
                row_count, column_count, subplot_index, title=content, xlabel=rate, ylabel="MOS"
            )
            content_rows = [row for row in rows if row["content"] == content]
            for index, codec in enumerate(codecs):
                curve = [row for row in content_rows if row["codec"] == codec and row[rate]]
                if points := sorted((float(row[rate]), row["mos"], row["mos_ci"]) for row in curve):
                    style = f"C{index % 10}{'os^Dv<>'[index % 7]}-"
                    bpp, mos, half_widths = np.transpose(points)
                    legend_handles[codec] = axes.errorbar(
                        bpp, mos, half_widths, fmt=style, markersize=4, capsize=2
                    )
            for row in (row for row in content_rows if row["codec"] == REFERENCE):
                band = row["mos"] - row["mos_ci"], row["mos"] + row["mos_ci"]
                legend_handles["hidden reference"] = axes.axhspan(*band, facecolor="0.88", edgecolor="0.7")
                if rate == "bpp" and (lossless_bpp := row.get("lossless_bpp")):
                    legend_handles[f"lossless, {row['lossless_coder']}"] = axes.axvline(
                        float(lossless_bpp), c="0.3", ls=":"
                    )
            axes.set(xscale="log", ylim=(0.8, 5.2), yticks=range(1, 6))
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axes.xaxis.set_minor_formatter(NullFormatter())
        figure.legend(legend_handles.values(), legend_handles.keys(), loc="outside right upper")
