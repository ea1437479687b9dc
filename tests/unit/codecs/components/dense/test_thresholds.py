import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pcc
from pcc.codecs.components.dense.thresholds import compute_d1_mse, compute_threshold_errors, select_voxels


@given(st.integers(0, 999))
def test_compute_threshold_errors_matches_d1(seed):
    rng = np.random.default_rng(seed)
    probabilities = rng.integers(256, size=(6, 6, 6)).astype(np.uint8)
    probabilities[0, 0, 0] = 255
    voxels = np.unique(rng.integers(6, size=(20, 3)), axis=0)
    errors = compute_threshold_errors(probabilities, voxels, min_threshold=10)
    for threshold in rng.integers(10, 256, 4):
        assert errors[threshold] == pytest.approx(
            pcc.compare(voxels, select_voxels(probabilities, threshold), metrics=["d1"])["d1_mse"]
        )
        assert compute_d1_mse(probabilities, voxels, threshold) == pytest.approx(errors[threshold])
