import pytest

from pcc.metrics.pointssim import pointssim
from tests.helpers.metric_vectors import PAIRS, load_comparison


@pytest.mark.parametrize("name", [name for name in PAIRS if "pointssim" in PAIRS[name]])
def test_pointssim_matches_reference_scripts(name):
    expected, comparison = PAIRS[name]["pointssim"], load_comparison(name)
    for key, expected_key in (("colour", "color"), ("geometry", "geom")):
        for estimator, value in expected[expected_key]["symmetric"].items():
            assert pointssim(comparison.forward, comparison.backward, estimator, key) == pytest.approx(
                value, abs=1e-9
            )
    scores, color_scores = comparison.scores(metrics="pointssim"), expected["color"]["symmetric"]
    assert [scores["pointssim"], scores["pointssim_var"]] == pytest.approx(
        [color_scores["COV"], color_scores["VAR"]]
    )
