"""Reads a published curve from the user's CSV file."""

import logging
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import Any

from pcc.bench.datasets import Datasets
from pcc.bench.published import DATASET_MEAN, PUBLISHED_SUFFIX
from pcc.errors import PccError, prefix_errors, require_positive
from pcc.evaluation.conventions import get_convention
from pcc.evaluation.results import PUBLISHED, Row
from pcc.utils.csv_input import parse_number, read_csv

log = logging.getLogger(__name__)

_NUMERIC_COLUMNS = ("bytes", "d1_psnr", "d2_psnr", "y_psnr", "pcqm", "peak", "encode_s", "decode_s")
_CloudIndex = dict[str, list[tuple[str, str]]]  # the (data set, cloud) pairs that a lower-case name matches


def read_published_curve(name: str, curve: dict[str, Any], datasets: Datasets) -> list[Row]:
    """Return the rows of a CSV file that name one of the suite's clouds or data sets.

    Args:
        name: The name of the curve.
        curve: Its settings: the path in `published`, and the authors' `convention`.
        datasets: The suite's clouds.
    """
    if curve.keys() != {"published", "convention"}:
        raise PccError(
            f"curve {name}: a published curve has two settings, published and convention; "
            "the curves that pcc includes are selected with published=[NAME]"
        )
    get_convention(curve["convention"])
    cloud_index: _CloudIndex = {dataset.lower(): [(dataset, DATASET_MEAN)] for dataset in datasets}
    for dataset, names in datasets.items():
        for cloud_path, cloud in names.items():
            for alias in {cloud.lower(), cloud_path.name.lower(), cloud_path.stem.lower()}:
                cloud_index.setdefault(alias, []).append((dataset, cloud))
    common_columns = {
        "codec": name + PUBLISHED_SUFFIX,
        "status": PUBLISHED,
        "convention": curve["convention"],
    }
    with prefix_errors(path := curve["published"]):
        lines = read_csv(path, ["bpp"])
        rows = [
            {"dataset": dataset, "cloud": cloud, **common_columns, **parse_rate_point(line)}
            for line in lines
            for dataset, cloud in _match_clouds(line, cloud_index)
        ]
        if not rows:
            raise PccError(f"no cloud or file column names one of {', '.join(list(cloud_index)[:6])}")
    if unmatched := dict.fromkeys(
        _get_cloud_name(line) for line in lines if not _match_clouds(line, cloud_index)
    ):
        log.info("%s: skipped %s, which the suite does not have", path, ", ".join(map(repr, unmatched)))
    return rows


def parse_rate_point(line: dict[str, str]) -> Row:
    """Convert the text cells of `line` to the rate label, the rates and the scores of a result row."""
    values = {column: parse_number(line, column) for column in _NUMERIC_COLUMNS if line.get(column)}
    if not values.keys() & {"d1_psnr", "d2_psnr", "y_psnr", "pcqm"}:
        raise PccError(f"the row {list(line.values())[:3]} has no d1_psnr, d2_psnr, y_psnr or pcqm")
    bpp = require_positive("bpp", parse_number(line, "bpp"))
    geometry_bpp = None if values.keys() & {"y_psnr", "pcqm"} else bpp
    if line.get("geometry_bpp"):
        geometry_bpp = parse_number(line, "geometry_bpp")
    return {"rate": line.get("rate") or f"{bpp:g} bpp", "bpp": bpp, "geometry_bpp": geometry_bpp, **values}


def _get_cloud_name(line: dict[str, str]) -> str:
    return (line.get("cloud") or line.get("file") or "").lower()


def _match_clouds(line: dict[str, str], cloud_index: _CloudIndex) -> Sequence[tuple[str, str]]:
    path = PureWindowsPath(name := _get_cloud_name(line))  # it splits at both slashes and backslashes
    return cloud_index.get(name) or cloud_index.get(path.name) or cloud_index.get(path.stem, [])
