import numpy as np
import pytest

import pcc
from pcc.anchors.draco import Draco
from pcc.evaluation.evaluate import evaluate_codec
from pcc.testing import sphere


def test_draco_scale_trades_size_for_bounded_error():
    cloud = pcc.PointCloud(sphere(20))
    lossless, coarse = (evaluate_codec("", cloud, Draco(scale=scale)).to_row() for scale in (1, 0.25))
    assert coarse["bytes"] < lossless["bytes"] / 5
    assert lossless["d1_mse"] == 0 < coarse["d1_hausdorff_sq"] <= 3 * 2**2


@pytest.mark.parametrize("origin", [0, -(2**24), 2**23])
def test_draco_is_exact_at_23_bits(origin):
    xyz = np.random.default_rng(0).integers(2**23, size=(2000, 3))
    xyz[:2] = [[0] * 3, [2**23 - 1] * 3]
    anchor, xyz = Draco(step=1), xyz + float(origin)
    decoded = anchor.decode(anchor.encode(pcc.PointCloud(xyz)))
    assert np.array_equal(np.unique(decoded.xyz, axis=0), np.unique(xyz, axis=0))


def test_draco_rejects_24_bits():
    with pytest.raises(pcc.PccError, match="needs 24 quantization bits, and draco is exact up to 23"):
        Draco(step=1).encode(pcc.PointCloud(np.array([[0.0, 0, 0], [2**23 + 1, 0, 0]])))
