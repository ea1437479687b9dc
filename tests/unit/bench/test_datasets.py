import numpy as np
import pytest

import pcc
from pcc.bench.datasets import ReferenceCloud


@pytest.mark.parametrize(
    ("name", "convention", "override", "expected"),
    [
        ("other", "mpeg_voxel", None, (15, 127)),
        ("dancer_vox11_00000001", "mpeg_voxel", None, (2047, 127)),
        ("dancer_vox11_00000001", "native", 99, (99, 99)),
        ("dancer_vox11_00000001", "kitti_reno", None, (59.7, 59.7)),
    ],
)
def test_reference_cloud_selects_peak(tmp_path, name, convention, override, expected):
    pcc.write(path := tmp_path / "cloud.ply", np.array([[70.0, 70, 70], [80, 75, 70]]))
    reference = ReferenceCloud(name, path, convention, peak_override=override)
    assert (reference.peak, reference.legacy_peak) == expected
