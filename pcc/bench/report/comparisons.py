"""Compares the curves of a result group with an anchor: BD metrics if lossy, and rate gains if lossless."""

import math
from dataclasses import dataclass, replace
from statistics import fmean, stdev

from pcc.bench.report.groups import RECOLORED_SUFFIX, CurvePoint, ResultGroup
from pcc.evaluation.bd_metrics import BdMetrics, compute_bd_metrics
from pcc.evaluation.results import Row

_LOSSY_SETTINGS = {"bpp", "scale", "trisoup"}
_EQUAL_PSNR_TOLERANCE = 0.005  # dB


@dataclass(frozen=True)
class LosslessGain:
    """A codec's rate, and its difference from the anchor's in percent. A negative value is a saving."""

    bpp: float
    percent: float


def compare_curves(group: ResultGroup, metric: str, anchor: str) -> dict[str, BdMetrics]:
    """Return the BD metrics of each lossy curve in `group` against the curve `anchor`, by the PSNR `metric`.

    A data set gets the mean over its clouds, unless a curve was published as a mean. A curve with replicates
    gets the mean over its seeds, with the standard deviation of the BD-rate.
    """
    results = _compare_seed(group, metric, anchor, None)
    seeds_by_point: dict[str, dict[str, set[str]]] = {}
    for row in group.rows:
        if "seed" in row:
            seeds_by_point.setdefault(row["codec"], {}).setdefault(row["rate"], set()).add(row["seed"])
    for name, seed_sets in seeds_by_point.items():
        seeds, *other_seed_sets = seed_sets.values()
        if name not in results or len(seeds) < 2 or any(other != seeds for other in other_seed_sets):
            continue  # no seed has the full curve, so the mean curve stands for all
        replicates = [
            _compare_seed(group, metric, anchor, seed).get(name, BdMetrics()) for seed in sorted(seeds)
        ]
        if len(rates := [result.rate for result in replicates if result.rate is not None]) == len(seeds):
            results[name] = replace(_average_bd_metrics(replicates), rate_std=stdev(rates))
    return results


def _compare_seed(group: ResultGroup, metric: str, anchor: str, seed: str | None) -> dict[str, BdMetrics]:
    curves, results = _select_lossy(group.list_curves(metric, seed)), dict[str, BdMetrics]()
    anchor_curves = _select_lossy(group.list_curves(metric))
    for anchor_name in (name for name in (anchor, anchor + RECOLORED_SUFFIX) if name in anchor_curves):
        results |= {
            name: compute_bd_metrics(points, anchor_curves[anchor_name])
            for name, points in curves.items()
            if name != anchor_name
            and name.endswith(RECOLORED_SUFFIX) == anchor_name.endswith(RECOLORED_SUFFIX)
        }
    cloud_results = [_compare_seed(cloud, metric, anchor, seed) for cloud in group.cloud_groups]
    for name in dict.fromkeys(name for result in cloud_results for name in result):
        missing = BdMetrics(remark="no result")
        results[name] = _average_bd_metrics([result.get(name, missing) for result in cloud_results])
    return results


def _select_lossy(curves: dict[str, list[CurvePoint]]) -> dict[str, list[tuple[float, float]]]:
    return {
        name: lossy_points
        for name, points in curves.items()
        if (lossy_points := [(point.bpp, point.score) for point in points if math.isfinite(point.score)])
    }


def _average_bd_metrics(results: list[BdMetrics]) -> BdMetrics:
    def average_field(name: str) -> float | None:
        values = [getattr(result, name) for result in results]
        return None if None in values else fmean(values)

    remarks = [result.remark for result in results if result.rate is None]
    remark = f"none on {len(remarks)} of {len(results)}"
    if len(remarks) in (0, len(results)) and len(set(remarks)) < 2:
        remark = results[0].remark
    return BdMetrics(average_field("rate"), average_field("psnr"), average_field("overlap"), remark)


def compute_lossless_gains(group: ResultGroup, anchor: str) -> dict[tuple[str, str], LosslessGain]:
    """Return the gain over `anchor` of each curve in `group` that reconstructs the same cloud as it does.

    The keys are the test condition and the curve. A condition is lossless geometry, lossless geometry and
    color, or lossless coding on one quantization grid. A data set gets the mean over its clouds.
    """
    if group.cloud_groups:
        cloud_gains = [compute_lossless_gains(cloud, anchor) for cloud in group.cloud_groups]
        return {
            key: LosslessGain(
                fmean(gains[key].bpp for gains in cloud_gains),
                fmean(gains[key].percent for gains in cloud_gains),
            )
            for key in cloud_gains[0]
            if all(key in gains for gains in cloud_gains)
        }
    rates: dict[tuple[str, str], float] = {}
    for anchor_row in (row for row in group.rate_points if row["codec"] == anchor):
        for row in (anchor_row, *group.rate_points):
            for condition, bpp in _match_conditions(row, anchor_row).items():
                rates[condition, row["codec"]] = min(bpp, rates.get((condition, row["codec"]), math.inf))
    return {
        (condition, name): LosslessGain(bpp, 100 * (bpp / rates[condition, anchor] - 1))
        for (condition, name), bpp in rates.items()
        if (condition, anchor) in rates
    }


def _match_conditions(row: Row, anchor_row: Row) -> dict[str, float]:
    """Return the rate of `row` under each lossless condition that both rows meet."""
    rows, rates = (row, anchor_row), {}
    if all(each.get("d1_psnr") == math.inf for each in rows):
        rates["lossless"] = row.get("geometry_bpp")
        if all(map(_has_lossless_color, rows)):
            rates["lossless with color"] = row["bpp"]
    elif (
        all(map(_only_quantizes, rows))
        and math.isclose(row["grid_step"], anchor_row["grid_step"], rel_tol=1e-6)
        and abs(row["d1_psnr"] - anchor_row["d1_psnr"]) < _EQUAL_PSNR_TOLERANCE
    ):
        name = "depth" if anchor_row["settings"].get("depth") else "step"
        rates[f"{name} {anchor_row['settings'][name]}"] = row.get("geometry_bpp")
    return {condition: bpp for condition, bpp in rates.items() if bpp is not None}


def _only_quantizes(row: Row) -> bool:
    names = {name for name, value in (row.get("settings") or {}).items() if value}
    return bool(names & {"step", "depth"}) and not names & _LOSSY_SETTINGS and row.get("d1_psnr") is not None


def _has_lossless_color(row: Row) -> bool:
    settings = row.get("settings") or {}
    if settings.get("anchor") == "command":  # its settings do not say whether color is lossy
        return row.get("y_psnr") == math.inf and not row.get("recoloured")
    return settings.get("colour") in (True, "lossless") and settings.get("color_qp") is None
