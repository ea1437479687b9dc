import re
from collections import defaultdict

import pytest
import yaml

from pcc.bench.published.catalog import read_catalog, select_catalog_rows
from pcc.evaluation.conventions import CONVENTIONS
from tests.helpers.anchors import read_baseline
from tests.helpers.bench_runs import create_row
from tests.helpers.paths import REPOSITORY_ROOT

LONGDRESS = "frames/Longdress_vox10_1300"


def test_catalog_curves_are_cited_and_monotonic():
    curves = defaultdict(list)
    for name, lines in read_catalog().items():
        for line in lines:
            assert line["citation"] and line["convention"] in CONVENTIONS
            curves[name, line["cloud"], line["convention"]].append(
                (float(line["d1_psnr"]), float(line["bpp"]))
            )
    assert len(curves) > 50
    for key, points in curves.items():
        rates = [bpp for _, bpp in sorted(points)]
        assert rates == sorted(set(rates)), key


def test_docs_and_suites_match_catalog():
    guide = (REPOSITORY_ROOT / "docs" / "bench.md").read_text("utf-8")
    assert set(read_catalog()) <= set(re.findall(r"`(\w+)`", guide))
    for path in (REPOSITORY_ROOT / "conf" / "suite").glob("*.yaml"):
        assert set(yaml.safe_load(path.read_text()).get("published", ())) <= set(read_catalog())


def test_pcgcv2_curve_equals_authors_results(shared):
    rows = select_catalog_rows("pcgcv2", [create_row("ours", "", 1, 70, cloud=LONGDRESS)])
    expected = read_baseline(shared, "pcgcv2_published", "longdress")
    for column in ("bpp", "d1_psnr", "d2_psnr"):
        assert [row[column] for row in rows] == [float(row[column]) for row in expected]


@pytest.mark.parametrize(
    ("name", "columns", "expected_count"),
    [
        ("adlpcc", {"cloud": LONGDRESS}, 5),
        ("adlpcc", {"cloud": LONGDRESS, "convention": "native"}, 5),
        ("adlpcc", {"cloud": LONGDRESS, "convention": "mpeg_voxel, peak 511", "peak": 511}, 0),
        ("adlpcc", {"cloud": "longdress_vox10_1051"}, 0),
        ("reno", {"dataset": "KITTI", "convention": "kitti_reno", "peak": 59.7}, 6),
        ("reno", {"dataset": "KITTI", "convention": "kitti_ehem", "peak": 59.7}, 0),
        ("octattention", {"dataset": "KITTI", "convention": "kitti_octattention", "peak": 80}, 4),
        ("octattention", {"dataset": "KITTI", "convention": "kitti_octattention, peak 1", "peak": 1}, 0),
    ],
)
def test_select_catalog_rows_requires_same_cloud_convention_and_peak(name, columns, expected_count):
    rows = select_catalog_rows(name, [create_row("ours", "", 1, 70, **columns)])
    assert [(row["codec"], row["status"]) for row in rows] == [
        (f"{name} (published)", "published")
    ] * expected_count
