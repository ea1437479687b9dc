import numpy as np
import pytest
from sklearn.metrics import matthews_corrcoef, roc_auc_score

import pcc
from pcc.visualization.roc import score_maps


@pytest.mark.slow
def test_score_maps_matches_scikit_learn():
    rng = np.random.default_rng(0)
    mask = rng.random(20_000) < 0.1
    maps = {"good": rng.normal(1.5 * mask), "noise": rng.random(len(mask)).round(1)}
    scores = score_maps(maps, mask, rng.random((len(mask), 2)))
    for row, values in zip(scores.rows, maps.values(), strict=True):
        assert row["auc"] == pytest.approx(roc_auc_score(mask, values), abs=1e-3)
        assert row["matthews"] == pytest.approx(matthews_corrcoef(mask, values >= row["threshold"]))
        assert row["auc_low"] < row["auc"] < row["auc_high"] < row["auc_low"] + 0.04
    assert scores.differences[0]["auc_low"] > 0.3
    with pytest.raises(pcc.PccError, match="marks none"):
        score_maps(maps, mask & False, np.zeros((len(mask), 2)))
