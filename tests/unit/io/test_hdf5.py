import numpy as np
import pytest

import pcc


def test_read_hdf5_classifies_datasets(tmp_path):
    import h5py

    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(
            {"scan/a": np.ones((4, 3), ">f4"), "b": np.zeros((4, 3)), "pose": np.eye(2), "note": "hi"}
        )
        file["b"].attrs["unit"] = "m"
    with pytest.raises(pcc.FormatError, match="--columns"):
        pcc.read(tmp_path / "a.h5")
    cloud = pcc.read(tmp_path / "a.h5", columns="scan/a")
    assert (cloud.xyz.dtype, cloud.xyz.sum(), list(cloud.attributes)) == (np.float32, 12, ["b"])
    assert sorted(cloud.unread) == ["b@unit", "note", "pose"]
    pcc.write(tmp_path / "b.h5", cloud, drop=cloud.unread)
    assert pcc.read(tmp_path / "b.h5").xyz.sum() == 12
    with h5py.File(tmp_path / "b.h5", "r+") as file:
        assert file["scan/a"].shape == (4, 3)
        file.create_dataset("huge", (10**12, 3), "f4", chunks=(10, 3))
    with pytest.raises(pcc.FormatError, match="more values than the file can hold"):
        pcc.read(tmp_path / "b.h5")
