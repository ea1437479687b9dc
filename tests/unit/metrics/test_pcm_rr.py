import numpy as np
import pytest

import pcc
from pcc.metrics.pcm_rr import compute_features
from tests.helpers.metric_vectors import PAIRS, VECTOR_DIRECTORY, load_comparison


@pytest.mark.parametrize("name", [name for name in PAIRS if "pcm_rr_indicative" in PAIRS[name]])
def test_pcm_rr_features_match_reference_scripts(name):
    expected, comparison = PAIRS[name]["pcm_rr_indicative"], load_comparison(name)
    reference_features, decoded_features = (
        compute_features(comparison.reference, use_file_normals=True),
        compute_features(comparison.decoded),
    )
    assert reference_features[:14] == pytest.approx(expected["reference_features"][:14], rel=1e-3)
    assert np.abs(reference_features - decoded_features)[:14] == pytest.approx(
        expected["feature_differences"][:14], rel=1e-3, abs=1e-5
    )
    if name == "notie_jitter":  # the normals' features depend on ties
        assert np.abs(reference_features - decoded_features)[14:] == pytest.approx(
            expected["feature_differences"][14:], rel=1e-3
        )


def test_pcm_rr_uses_stored_normals_only_if_both_clouds_have_them():
    cloud = pcc.read(VECTOR_DIRECTORY / "notie_ref.ply")
    assert pcc.compare(cloud, cloud.without("nx,ny,nz"), metrics="pcm_rr")["pcm_rr"] == 0
    flattened = pcc.PointCloud(cloud.xyz, cloud.attributes | {"nz": cloud.attributes["nz"] * 0})
    assert pcc.compare(cloud, flattened, metrics="pcm_rr")["pcm_rr"] > 0.01
