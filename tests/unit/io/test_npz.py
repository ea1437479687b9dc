import numpy as np
import pytest

import pcc
from tests.helpers.cloud_files import assert_rejects_truncation, assert_same_points

XYZ = np.random.default_rng(0).normal(size=(30, 3)).astype("f4")


@pytest.mark.parametrize(
    "arrays",
    [
        {"points": XYZ, "normals": -XYZ, "label": np.arange(30, dtype="u1")},
        {"arr_0": np.column_stack([XYZ, XYZ[:, 0]])},
        dict(zip("xyz", XYZ.T, strict=True)),
    ],
)
def test_write_npz_restores_arrays(tmp_path, arrays):
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    cloud = pcc.read(tmp_path / "a.npz")
    assert np.array_equal(cloud.xyz, XYZ)
    pcc.write(tmp_path / "b.npz", cloud)
    with np.load(tmp_path / "b.npz") as restored:
        assert list(restored) == list(arrays)
        for name, values in arrays.items():
            np.testing.assert_array_equal(restored[name], values, strict=True)
    assert_rejects_truncation(tmp_path / "a.npz")


def test_write_npz_marks_points_among_similar_arrays(tmp_path):
    pcc.write(tmp_path / "a.npz", cloud := pcc.PointCloud(XYZ, {"points": -XYZ, "file": np.arange(30)}))
    assert_same_points(pcc.read(tmp_path / "a.npz"), cloud)


def test_read_npz_never_unpickles(tmp_path):
    class CreatesFile:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    np.savez(tmp_path / "a.npz", points=XYZ, notes=np.array([CreatesFile()] * 30), pose=np.eye(4), time=1.5)
    assert set(pcc.read(tmp_path / "a.npz").unread) == {"notes", "pose", "time"}
    np.savez(tmp_path / "b.npz", points=np.array([CreatesFile()]))
    with pytest.raises(pcc.FormatError, match="pickles are never loaded"):
        pcc.read(tmp_path / "b.npz")
    assert not (tmp_path / "unpickled").exists()
