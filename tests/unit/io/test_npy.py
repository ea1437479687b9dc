import numpy as np
import pytest

import pcc


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{}], object), "NPY file of numbers"),
        (np.zeros((3, 100)), "transpose"),
        (np.zeros((2, 5, 3)), "not one cloud"),
        (np.zeros(2, "f4,f4,f4"), "--columns"),
    ],
)
def test_read_npy_rejects_array_that_is_not_a_cloud(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(pcc.FormatError, match=cause):
        pcc.read(tmp_path / "a.npy")
