import numpy as np
import pytest

import pcc
from pcc.metrics import METRICS
from pcc.testing import sphere
from tests.helpers.metric_vectors import PAIRS, load_comparison


@pytest.mark.parametrize("name", PAIRS)
def test_distances_match_pc_error(name):
    expected, comparison = PAIRS[name]["pc_error"]["default"], load_comparison(name)
    scores = comparison.scores(expected["peak"], [*METRICS, "yuv"])
    assert [len(comparison.reference.xyz), len(comparison.decoded.xyz)] == expected["points_after_merge"]
    for channel in "yuv":
        assert scores[f"{channel}_mse"] == pytest.approx(expected["symmetric"][f"{channel}_mse"], rel=1e-6)
        assert scores[f"{channel}_psnr"] == pytest.approx(
            float(expected["symmetric"][f"{channel}_psnr"]), abs=1e-5
        )
    for metric in ("d1", "d2"):
        for error in (f"{metric}_mse", f"{metric}_hausdorff_sq"):
            assert scores[error] == pytest.approx(expected["symmetric"][error], rel=1e-6)
        for ratio in (f"{metric}_psnr", f"{metric}_hausdorff_psnr"):
            assert scores[ratio] == pytest.approx(float(expected["symmetric"][ratio]), abs=1e-5)
        for errors, direction in zip(
            getattr(comparison, metric), ("ref_to_dist", "dist_to_ref"), strict=True
        ):
            assert errors.mean() == pytest.approx(expected[direction][f"{metric}_mse"], rel=1e-6)


@pytest.mark.parametrize("xyz", [[[1, 2, 3]], [[0, 0, 0], [1, 1, 1]], [[i, 0, 0] for i in range(30)]])
def test_distances_are_finite_for_degenerate_clouds(xyz):
    scores = pcc.compare(xyz, np.array(xyz) + np.array([0, 0.25, 0]))
    assert scores["d1_mse"] == 1 / 16
    assert 0 <= scores["d2_mse"] <= 1 / 16 + 1e-12


def test_distances_ignore_row_order_and_units():
    rng = np.random.default_rng(0)
    reference = sphere(12) + rng.normal(0, 0.1, sphere(12).shape)
    decoded = reference + rng.normal(0, 0.4, reference.shape)
    scores = pcc.compare(reference, decoded)
    assert pcc.compare(rng.permutation(reference), rng.permutation(decoded)) == scores
    assert pcc.compare(reference * 1e-5, decoded * 1e-5)["d2_psnr"] == pytest.approx(
        scores["d2_psnr"], abs=1e-3
    )
