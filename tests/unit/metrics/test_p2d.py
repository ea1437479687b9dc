import pytest

import pcc
from tests.helpers.metric_vectors import PAIRS, VECTOR_DIRECTORY, load_comparison


@pytest.mark.parametrize("name", PAIRS)
def test_p2d_matches_reference_program(name):
    has_ties = not name.endswith("jitter")  # the reference programs break ties by traversal order
    scores = load_comparison(name).scores(metrics="p2d")
    for key, expected_key in (("p2d", "joint"), ("p2d_geometry", "geometry"), ("p2d_luma", "y")):
        assert scores[key] == pytest.approx(
            PAIRS[name]["p2d"]["symmetric"][expected_key], rel=0.03 if has_ties else 1e-4
        )


def test_p2d_is_invariant_to_small_units():
    clouds = [pcc.read(VECTOR_DIRECTORY / f"notie_{name}.ply") for name in ("ref", "jitter")]
    scores = pcc.compare(
        *(pcc.PointCloud(cloud.xyz / 1024, cloud.attributes) for cloud in clouds), metrics="p2d"
    )
    assert scores["p2d"] == pytest.approx(PAIRS["notie_jitter"]["p2d"]["symmetric"]["joint"], rel=1e-4)
