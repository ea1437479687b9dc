import numpy as np
import pytest

from pcc.evaluation.bd_metrics import compute_bd_metrics
from tests.helpers.anchors import read_baseline


def test_bd_metrics_match_scaled_curves_and_explain_missing_values():
    anchor = [(0.1, 60), (0.2, 64), (0.4, 67), (0.8, 69), (1.6, np.inf)]
    assert compute_bd_metrics([(0.7 * rate, psnr) for rate, psnr in anchor], anchor).rate == pytest.approx(
        -30
    )
    assert compute_bd_metrics([(rate, psnr + 2) for rate, psnr in anchor], anchor).psnr == pytest.approx(2)
    disjoint = compute_bd_metrics([(rate, psnr + 20) for rate, psnr in anchor], anchor)
    assert (disjoint.format_rate(), disjoint.format_psnr()) == ("no overlap", "+20.00 dB")
    assert compute_bd_metrics([(0.1, 62), (0.2, 61), (0.3, 66)], anchor).format_rate() == "not rising"
    assert compute_bd_metrics(anchor[-2:], anchor).format_rate() == "too few points"


def test_bd_rate_reproduces_published_pcgcv2_saving(shared):
    published, octree = (
        [(float(row["bpp"]), float(row["d1_psnr"])) for row in rows if row.get("mode") != "trisoup"]
        for rows in (read_baseline(shared, name, "longdress") for name in ("pcgcv2_published", "gpcc_lossy"))
    )
    assert compute_bd_metrics(published, octree).rate == pytest.approx(-85, abs=1)
