import math

import pytest

from pcc.bench.report.groups import group_results
from pcc.bench.report.tables import build_bd_table, build_gain_table
from tests.helpers.bench_runs import create_curve, create_row


def test_bd_table_has_numeric_d1_and_d2_columns():
    rows = create_curve("anchor") + create_curve("half", 0.5) + create_curve("single")[:1]
    table = build_bd_table(group_results(rows)[0], "anchor")
    assert table.to_rows() == [
        {"Curve": "half", "a D1": pytest.approx(-50), "a D2": pytest.approx(-50)},
        {"Curve": "single", "a D1": None, "a D2": None},
    ]
    for line in (r" & \multicolumn{2}{c}{a} \\", r"\cmidrule(lr){2-3}", r"{half} & $-50.0$ & $-50.0$ \\"):
        assert line in table.to_latex().splitlines()


def test_gain_table_averages_lossless_rates_over_clouds():
    rows = [
        create_row(codec, "single", bpp, psnr, cloud=cloud)
        for cloud, our_bpp in (("a", 0.8), ("b", 0.6))
        for codec, bpp, psnr in (("anchor", 1.0, math.inf), ("ours", our_bpp, math.inf), ("lossy", 0.1, 70.0))
    ]
    anchor_row, our_row = build_gain_table(group_results(rows)[0], "anchor").to_rows()
    assert (anchor_row["Condition"], anchor_row["mean Gain (%)"]) == ("lossless", 0)
    values = [our_row[column] for column in ("a Gain (%)", "b Gain (%)", "mean bpp", "mean Gain (%)")]
    assert values == pytest.approx([-20, -40, 0.7, -30])


def test_gain_table_requires_same_quantized_cloud():
    rows = [
        create_row("anchor", "", 4.0, 70.0, settings={"depth": 12}, grid_step=0.064),
        create_row("ours", "", 3.0, 70.0, settings={"step": 0.064}, grid_step=0.064),
        create_row("refined", "", 3.0, 71.0, settings={"depth": 12}, grid_step=0.064),
        create_row("coarser", "", 2.0, 70.0, settings={"depth": 11}, grid_step=0.128),
        create_row("lossy", "", 2.0, 70.0, settings={"depth": 12, "bpp": 2}, grid_step=0.064),
    ]
    gains = build_gain_table(group_results(rows)[0], "anchor").to_rows()
    assert [(row["Condition"], row["Curve"], row["a Gain (%)"]) for row in gains] == [
        ("depth 12", "anchor", 0),
        ("depth 12", "ours", -25),
    ]


def test_published_mean_joins_measured_mean_only_with_same_peak():
    published = {"cloud": "mean", "status": "published", "cloud_sha256": ""}
    rows = create_curve("anchor") + create_curve("same", 0.5, **published)
    rows += create_curve("other", 0.5, peak=30.0, **published)
    sections = group_results(rows)
    assert [row["Curve"] for row in build_bd_table(sections[0], "anchor").to_rows()] == ["same"]
    assert len(sections) == 2
