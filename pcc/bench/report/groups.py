"""Groups rows that are comparable, and averages them over clouds and over seeds."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, stdev
from typing import NamedTuple

from pcc.bench.published import DATASET_MEAN
from pcc.evaluation.results import FAILED, MEASURED, Row

GEOMETRY_METRICS = {
    "d1_psnr": "D1 PSNR (dB)",
    "d2_psnr": "D2 PSNR (dB)",
    "lost_share": "Fraction of the surface lost",
}
COLOR_METRICS = {
    "y_psnr": "Y PSNR (dB)",
    "pcqm": "PCQM",
    "pointssim": "PointSSIM",
    "p2d": "P2D",
    "pcm_rr": "PCM-RR",
}
METRIC_LABELS = GEOMETRY_METRICS | COLOR_METRICS
RECOLORED_SUFFIX = (
    ", recolored"  # its rate excludes color, so it is not comparable to a rate that includes it
)
_COLUMNS_WITH_SPREAD = ("bpp", "geometry_bpp", *METRIC_LABELS)


class CurvePoint(NamedTuple):
    """A rate and a score, with their standard deviations over seeds."""

    bpp: float
    score: float
    bpp_std: float = 0
    score_std: float = 0


@dataclass
class ResultGroup:
    """The rows of one cloud under one convention and peak, or their means over a data set.

    Attributes:
        dataset: The name of the data set.
        cloud: The name of the cloud, or `DATASET_MEAN`.
        convention: The convention label of every row.
        peak: The PSNR peak, or None if it is unknown or varies between the clouds.
        rows: One row for each rate point and seed.
        cloud_groups: For a mean, the groups that it averages.
    """

    dataset: str
    cloud: str
    convention: str
    peak: float | None
    rows: list[Row] = field(default_factory=list)
    cloud_groups: list["ResultGroup"] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{self.dataset}, mean of {len(self.cloud_groups)}" if self.cloud_groups else self.cloud

    @property
    def conditions(self) -> str:
        peak = f", peak {self.peak:g}" if self.peak and "peak" not in self.convention else ""
        return self.convention + peak

    @cached_property
    def rate_points(self) -> list[Row]:
        """One row for each rate point. Replicates become their mean, with `seeds` and `*_std` columns."""
        replicates = defaultdict(list)
        for index, row in enumerate(self.rows):
            replicates[(row["codec"], row["rate"]) if "seed" in row else index].append(row)
        return [_average_seeds(rows) if len(rows) > 1 else rows[0] for rows in replicates.values()]

    def list_curves(self, metric: str, seed: str | None = None) -> dict[str, list[CurvePoint]]:
        """Return the points of each curve. A geometry metric is paired with the rate of the geometry alone.

        Args:
            metric: A key of `METRIC_LABELS`.
            seed: Selects one replicate of each rate point that has several. None selects their mean.
        """
        rows = (
            self.rate_points if seed is None else [row for row in self.rows if row.get("seed", seed) == seed]
        )
        rate, curves = "geometry_bpp" if metric in GEOMETRY_METRICS else "bpp", defaultdict(list)
        for row in rows:
            if row.get(rate) is not None and row.get(metric) is not None:
                suffix = RECOLORED_SUFFIX if metric in COLOR_METRICS and row.get("recoloured") else ""
                spreads = (row.get(f"{column}_std", 0) for column in (rate, metric))
                curves[row["codec"] + suffix].append(CurvePoint(row[rate], row[metric], *spreads))
        return {name: sorted(points) for name, points in curves.items()}


def group_results(rows: list[Row]) -> list[list[ResultGroup]]:
    """Return, for each data set and convention in `rows`, its mean if it has one, followed by its clouds."""
    rows = [row for row in rows if row["status"] != FAILED]
    measured_peaks = defaultdict(list)
    for row in rows:
        if row["status"] == MEASURED:
            measured_peaks[_get_cloud_key(row)].append(row["peak"])
    groups: dict[tuple, ResultGroup] = {}
    for row in rows:
        key = _get_cloud_key(row)
        peak = row.get("peak") or next(iter(measured_peaks.get(key, ())), None)
        groups.setdefault((*key, _round_peak(peak)), ResultGroup(*key, peak)).rows.append(row)
    sections = defaultdict(list)
    for group in groups.values():
        is_comparable = any(row["status"] == MEASURED for row in group.rows) or (
            group.cloud == DATASET_MEAN
            and all(
                _round_peak(peaks[0]) == _round_peak(group.peak)
                for (dataset, _, convention), peaks in measured_peaks.items()
                if (dataset, convention) == (group.dataset, group.convention)
            )
        )
        sections[group.dataset, group.convention, None if is_comparable else group.peak].append(group)
    return [_prepend_mean(section) for section in sections.values()]


def _get_cloud_key(row: Row) -> tuple[str, str, str]:
    return row["dataset"], row["cloud"], row["convention"]


def _round_peak(peak: float | None) -> float | None:
    return peak and float(f"{peak:.6g}")


def _prepend_mean(groups: list[ResultGroup]) -> list[ResultGroup]:
    """A rate point that some cloud lacks has no mean."""
    published_means = [
        group for group in groups if group.cloud == DATASET_MEAN and not group.rows[0]["cloud_sha256"]
    ]
    clouds = [group for group in groups if group not in published_means]
    if not clouds or (len(clouds) == 1 and not published_means):
        return groups
    rows_by_point = defaultdict(list)
    for row in (row for group in clouds for row in group.rows):
        rows_by_point[row["codec"], row["rate"], row.get("seed")].append(row)
    rows = [
        _average_rows(point_rows) for point_rows in rows_by_point.values() if len(point_rows) == len(clouds)
    ]
    rows += [row for group in published_means for row in group.rows]
    peak = clouds[0].peak if len({group.peak for group in clouds}) == 1 else None
    return [ResultGroup(clouds[0].dataset, DATASET_MEAN, clouds[0].convention, peak, rows, clouds), *clouds]


def _average_rows(rows: list[Row]) -> Row:
    mean_row = dict(rows[0])
    for column, value in rows[0].items():
        if type(value) in (int, float):
            values = [row.get(column) for row in rows]
            is_partly_lossless = 0 < values.count(math.inf) < len(values)
            mean_row[column] = None if None in values or is_partly_lossless else fmean(values)  # type: ignore[arg-type]
    return mean_row


def _average_seeds(rows: list[Row]) -> Row:
    mean_row = _average_rows(rows) | {"seeds": len(rows)}
    for column in _COLUMNS_WITH_SPREAD:
        if mean_row.get(column) is not None and math.isfinite(mean_row[column]):
            mean_row[f"{column}_std"] = stdev(row[column] for row in rows)
    return mean_row
