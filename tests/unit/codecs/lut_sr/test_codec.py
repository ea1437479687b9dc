import numpy as np
import pytest

import pcc
from pcc.testing import same_points, sphere

SCALES = ["1/4", "3/8", "1/2", "3/4", "7/8", "15/16"]


@pytest.mark.slow
@pytest.mark.parametrize("scale", SCALES)
def test_lut_sr_beats_plain_upscaling(scale):
    xyz = sphere(45)
    data = pcc.encode(xyz, model="lut_sr", options={"scale": scale})
    plain, resolved = (pcc.decode(data, options={"resolve": resolve}) for resolve in (False, True))
    errors = [pcc.compare(xyz, cloud, metrics=["d1"])["d1_mse"] for cloud in (plain, resolved)]
    assert resolved.xyz.min() >= 0 and resolved.xyz.max() <= xyz.max()
    assert errors[1] < 0.8 * errors[0]


def test_encode_disables_table_for_sparse_cloud():
    scattered = np.random.default_rng(0).integers(200, size=(300, 3)) * 2
    assert same_points(pcc.decode(pcc.encode(scattered, model="lut_sr")).xyz, scattered)


def test_decode_bounds_output_for_solid_cloud():
    solid = np.indices((6, 6, 6)).reshape(3, -1).T * 1024
    decoded = pcc.decode(pcc.encode(solid, model="lut_sr", options={"scale": "1/1024"}))
    assert np.array_equal(np.unique(decoded.xyz, axis=0), solid)
