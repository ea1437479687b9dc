from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pcc
from pcc.evaluation.results import read_rows
from pcc.utils.csv_input import read_csv
from tests.helpers.bench_runs import create_curve, write_run

pytestmark = pytest.mark.slow

LONGDRESS = "longdress_vox10_1300"


def test_report_adds_published_curve_with_label_and_source(cli, tmp_path):
    write_run(
        tmp_path / "run", create_curve("ours", cloud=LONGDRESS) + create_curve("other", cloud=LONGDRESS)
    )
    options = "--published pcgcv2 --anchor pcgcv2 --curves ours pcgcv2 --label pcgcv2 PCGCv2"
    cli("report", "run", "-o", "out", *options.split(), "--figure-size", 4, 3, "--rate-scale", "linear")
    (row,) = read_csv("out/tables/set-mpeg-voxel-bd-rate-against-pcgcv2-published.csv", [])
    assert row["curve"] == "ours" and float(row[f"{LONGDRESS} d1"]) > 100
    assert "NJUVISION/PCGCv2" in Path("out/report.html").read_text("utf-8")
    with Image.open("out/figures/set-mpeg-voxel-longdress-vox10-1300-d1-psnr.png") as image:
        assert image.width / image.height == pytest.approx(4 / 3)
    assert "no results for these clouds" in cli(
        "report", "run", "-o", "new", "--published", "reno", fails=True
    )


def test_suite_draws_published_curve_at_sequence_peak(cli):
    pcc.write(f"{LONGDRESS}.ply", np.random.default_rng(0).integers(20, size=(200, 3)).astype(np.float32))
    settings = f"suite=custom input={LONGDRESS}.ply output_dir=out pictures=0 published=[adlpcc,reno]"
    cli("bench", *settings.split(), "+curves.draco={anchor:draco,scale:0.5}")
    rows = read_rows("out")
    assert [(row["codec"], row["peak"]) for row in rows] == [("draco", 1023)] + [
        ("adlpcc (published)", 1023)
    ] * 5
    assert "checks passed" in cli("crosscheck", "out")
