import numpy as np
import pytest

import pcc


def test_without_drops_names_and_rejects_unknown_name():
    cloud = pcc.PointCloud(np.zeros((1, 3)), {"a": [1], "b": [2]}, ("faces",))
    assert cloud.without("a,faces").non_geometry_names == ["b"]
    with pytest.raises(pcc.PccError, match=r"no 'c'.* a, b, faces, crs"):
        cloud.without(["c"])
