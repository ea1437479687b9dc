import struct

import numpy as np
import pytest

import pcc
from tests.helpers.cloud_files import read_file_bytes


@pytest.mark.parametrize(
    ("name", "text", "attributes", "unread"),
    [
        ("a.off", "OFF2 1 0\n1 2 3\n4 5 6 # note\n3 0 1 1\n", [], ("faces",)),
        ("a.off", "COFF\n# note\n2 0 0\n1 2 3 9 8 7\n4 5 6 0 0 0\n", ["red", "green", "blue"], ()),
        ("a.obj", "v 1 2 3\nvn 0 0 1\nv 4 5 6\nvn 0 1 0\n", ["nx", "ny", "nz"], ()),
        ("a.obj", "v 1 2 3\nvn 0 0 1\nv 4 5 6\nvn 0 1 0\nf 1//2 2//1 2//1\n", [], ("faces", "normals")),
        (
            "a.stl",
            "solid a\nfacet normal 0 0 1\nouter loop\nvertex 1 2 3\nvertex 4 5 6\nvertex 1 2 3\n"
            "endloop\nendfacet\nendsolid a\n",
            [],
            ("faces",),
        ),
    ],
)
def test_read_mesh_returns_vertices(name, text, attributes, unread):
    cloud = read_file_bytes(text.encode(), name)
    assert cloud.xyz.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert (list(cloud.attributes), cloud.unread) == (attributes, unread)


def test_read_obj_keeps_comments_above_vertices():
    assert read_file_bytes(b"# origin 5 6 7\nv 1 2 3\n# 1 vertex\n", "a.obj").metadata == {
        "comments": ["origin 5 6 7"]
    }


def test_read_stl_keeps_float32_and_rejects_truncated_file():
    data = bytes(80) + struct.pack("<I", 2) + struct.pack("<12f2x", 0, 0, 1, *range(9)) * 2
    xyz = read_file_bytes(data, "a.stl").xyz
    assert (xyz.dtype, xyz.ravel().tolist()) == (np.float32, list(range(9)))
    with pytest.raises(pcc.FormatError, match="not a complete STL"):
        read_file_bytes(data[:-9], "a.stl")
