import DracoPy
import numpy as np

import pcc
from tests.helpers.cloud_files import assert_rejects_truncation, read_file_bytes

XYZ = np.random.default_rng(0).random((30, 3), "f4")


def test_read_draco_returns_every_attribute(tmp_path):
    colors, labels = (XYZ * 255).astype("u1"), np.arange(30, dtype="u4")
    data = DracoPy.encode(
        XYZ, preserve_order=True, colors=colors, generic_attributes={"label": labels[:, None]}
    )
    (tmp_path / "a.drc").write_bytes(data)
    cloud = pcc.read(tmp_path / "a.drc")
    np.testing.assert_array_equal(cloud.xyz, DracoPy.decode(data).points, strict=True)
    np.testing.assert_array_equal(cloud.attributes["green"], colors[:, 1], strict=True)
    np.testing.assert_array_equal(cloud.attributes["label"], labels, strict=True)
    assert cloud.unread == ()
    assert_rejects_truncation(tmp_path / "a.drc")


def test_read_draco_lists_faces_as_unread():
    cloud = read_file_bytes(DracoPy.encode(XYZ, np.arange(30).reshape(-1, 3)), "a.drc")
    assert (len(cloud), cloud.unread) == (30, ("faces",))


def test_read_draco_lists_other_metadata_as_unread():
    assert read_file_bytes(DracoPy.encode(XYZ, create_metadata=True), "a.drc").unread == ("draco_metadata",)
