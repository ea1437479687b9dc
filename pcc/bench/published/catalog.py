"""The published curves that pcc includes. curves.csv has the rate points, and sources.csv their origins."""

import logging
import math
from collections import defaultdict
from functools import cache
from pathlib import Path

from pcc.bench.published import DATASET_MEAN, PUBLISHED_SUFFIX
from pcc.bench.published.csv_curves import parse_rate_point
from pcc.errors import PccError
from pcc.evaluation.results import EMPTY_ROW, MEASURED, PUBLISHED, Row
from pcc.evaluation.sequences import get_frame_name
from pcc.utils.csv_input import read_csv

log = logging.getLogger(__name__)

# On integer coordinates these two define the same reference, so only the peak can differ, and it is checked.
_EQUIVALENT_CONVENTIONS = {"native": "mpeg_voxel"}


@cache
def read_catalog() -> dict[str, list[dict[str, str]]]:
    """Return the lines of each curve by its name, each with the `citation` of its source."""
    directory = Path(__file__).parent
    citations = {line["source"]: line["citation"] for line in read_csv(directory / "sources.csv", ["source"])}
    catalog = defaultdict(list)
    for line in read_csv(directory / "curves.csv", ["curve"]):
        catalog[line["curve"]].append(line | {"citation": citations[line["source"]]})
    return dict(catalog)


def get_catalog_curve(name: str) -> list[dict[str, str]]:
    """Return the lines of the curve `name`, or raise a `PccError` that lists the valid names."""
    if name not in read_catalog():
        raise PccError(
            f"unknown published curve {name!r}; the curves are {', '.join(sorted(read_catalog()))}"
        )
    return read_catalog()[name]


def select_catalog_rows(name: str, rows: list[Row]) -> list[Row]:
    """Return the points of a published curve that are comparable with measured results.

    A point is comparable if its cloud or data set, its convention and its peak match those of a result.

    Args:
        name: The curve.
        rows: The results of a run.
    """
    peaks = defaultdict(set)
    for row in rows:
        if row["status"] == MEASURED:
            peaks[row["dataset"], row["cloud"], row["convention"], get_frame_name(row["cloud"])].add(
                row["peak"]
            )
            peaks[row["dataset"], DATASET_MEAN, row["convention"], row["dataset"].lower()].add(row["peak"])
    selected_rows = [
        EMPTY_ROW
        | {"dataset": dataset, "cloud": cloud, "codec": name + PUBLISHED_SUFFIX, "status": PUBLISHED}
        | {"convention": convention, **parse_rate_point(line), "citation": line["citation"]}
        for (dataset, cloud, convention, match_name), measured_peaks in peaks.items()
        for line in get_catalog_curve(name)
        if line["cloud"] == match_name and _has_same_conditions(line, convention, measured_peaks)
    ]
    if not selected_rows:
        log.info(
            "The published curve %s has no results for these clouds under their convention and peak.", name
        )
    return selected_rows


def _has_same_conditions(line: dict[str, str], convention_label: str, measured_peaks: set[float]) -> bool:
    if not line["peak"]:  # the convention derives it from each frame, so it must not be overridden
        return convention_label == line["convention"]
    convention = convention_label.partition(",")[0]
    return _EQUIVALENT_CONVENTIONS.get(convention, convention) == line["convention"] and all(
        math.isclose(peak, float(line["peak"])) for peak in measured_peaks
    )
