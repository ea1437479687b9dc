import numpy as np
import pytest
from scipy.stats import spearmanr

from pcc.subjective.correlation import CorrelationMethod, compute_correlations


@pytest.mark.parametrize("slope", [900, -900])
def test_correlation_fits_logistic_of_either_sign(slope):
    values = np.linspace(0.002, 0.02, 20)
    scores = 1.2 + 3.5 / (1 + np.exp(slope * (values - 0.008)))
    rows = [{"x": x, "mos": mos, "mos_ci": 0.01} for x, mos in zip(values, scores, strict=True)]
    (result,) = compute_correlations([*rows, {"x": "inf"}, {"x": ""}], "x", CorrelationMethod())
    assert (result["n"], result["outliers"]) == (20, 0)
    assert result["rmse"] < 1e-5


def test_correlation_keeps_ranks_under_saturated_fit():
    scores = [1, 1.02, 1.01, 1.03, 1, 5, 4.98, 4.99, 4.97, 5]
    rows = [{"x": x, "mos": mos, "mos_ci": 0.1} for x, mos in enumerate(scores)]
    assert compute_correlations(rows, "x", CorrelationMethod())[0]["srocc"] == pytest.approx(
        spearmanr(range(10), scores).statistic
    )
