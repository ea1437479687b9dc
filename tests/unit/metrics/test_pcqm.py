import pytest

from tests.helpers.metric_vectors import PAIRS, load_comparison


@pytest.mark.parametrize("name", PAIRS)
def test_pcqm_matches_reference_program(name):
    has_ties = not name.endswith("jitter")  # the reference programs break ties by traversal order
    for setting, expected in PAIRS[name]["pcqm"].items():
        scores = load_comparison(name).scores(metrics="pcqm", pcqm_radius={"wide_radius": 0.03}.get(setting))
        assert scores["pcqm"] == pytest.approx(expected["pcqm"], rel=0.2 if has_ties else 1e-4, abs=1e-8)
