import numpy as np
import pytest

import pcc
from pcc.data.sources import CloudSource
from pcc.testing import sphere


@pytest.mark.parametrize("outlier", [1e3, np.finfo(np.float32).max])
def test_cloud_source_step_ignores_outlier(tmp_path, outlier):
    xyz = (sphere(20) * 0.013).astype(np.float32)
    pcc.write(path := tmp_path / "a.ply", np.vstack([xyz, np.full((1, 3), outlier, np.float32)]))
    (crop,) = CloudSource("a", path, step=None).sample_crops(1, 4096, np.random.default_rng(0))
    assert len(crop) == len(xyz)
    assert np.ptp(crop.xyz, axis=0).max() == pytest.approx(1023, abs=1)
