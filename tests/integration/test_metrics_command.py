import json

import numpy as np
import pytest

import pcc
from pcc.metrics import ALL_METRICS
from tests.helpers.metric_vectors import VECTOR_DIRECTORY, create_random_color_cloud, load_comparison


def test_metrics_command_prints_applicable_metrics(cli):
    pcc.write("a.ply", cloud := pcc.read(VECTOR_DIRECTORY / "notie_ref.ply"))
    pcc.write("bare.ply", cloud.xyz)
    scores = json.loads(cli("metrics", "a.ply", VECTOR_DIRECTORY / "notie_jitter.ply", "--json"))
    assert scores == load_comparison("notie_jitter").scores(metrics=ALL_METRICS)
    output = cli("metrics", "a.ply", "bare.ply")
    assert "lost_share" in output and "y_psnr" not in output
    assert "bare.ply: the decoded cloud has no color" in cli(
        "metrics", "a.ply", "bare.ply", "--metrics=PCQM", fails=True
    )
    assert "unknown metric 'd3'" in cli("metrics", "a.ply", "absent.ply", "--metrics=d1,d3", fails=True)


@pytest.mark.slow
def test_metrics_command_limits_pcqm_pair_count(cli):
    xyz = np.random.default_rng(0).random((400_000, 3)) * [50, 50, 0]
    xyz[0] = 1e5  # the radius follows the bounding box
    pcc.write("survey.h5", create_random_color_cloud(xyz))
    pcc.write("few.h5", create_random_color_cloud(xyz[:20]))
    assert "smaller pcqm_radius (--pcqm-radius)" in cli(
        "metrics", "survey.h5", "few.h5", "--metrics=pcqm", fails=True
    )
    scores = json.loads(cli("metrics", "survey.h5", "few.h5", "--json"))
    assert "pointssim" in scores and "pcqm" not in scores
