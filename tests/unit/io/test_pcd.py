import struct

import pytest

import pcc
from tests.helpers.cloud_files import read_file_bytes

PCD = (
    "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z label\nSIZE 4 4 4 2\nTYPE F F F U\nCOUNT 1 1 1 1\nWIDTH 2\n"
    "HEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS 2\nDATA ascii\n1 2 3 4\n-5.5 6 7 300\n"
)
OLD_PCD = "VERSION .5\nFIELDS X Y Z label\nWIDTH 2\nPOINTS 2\nDATA ascii\n1 2 3 4\n-5.5 6 7 300\n"


@pytest.mark.parametrize(
    "text", [PCD, OLD_PCD, PCD.replace("\n", "\r\n"), PCD.rstrip(), "\ufeff" + PCD.replace(" ", "\t")]
)
def test_read_pcd_accepts_common_variants(text):
    cloud = read_file_bytes(text.encode(), "a.pcd")
    assert cloud.xyz.tolist() == [[1, 2, 3], [-5.5, 6, 7]]
    assert cloud.attributes["label"].tolist() == [4, 300]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PCD[:-13], "ends after 1 of 2"),
        (PCD + "1 1 1 1\n", "more data"),
        (PCD.replace("x y z", "x y w"), "no z"),
        (PCD.replace("300", "70000"), "does not fit uint16"),
        (PCD.replace("ascii", "binary").replace("POINTS 2", "POINTS 99999999999"), "ends after"),
        (PCD.replace("ascii", "binary_compressed"), "ends inside"),
        ("hello", "as PCD"),
        (PCD.replace("F F F U", "F F F Q"), "TYPE is not valid"),
    ],
)
def test_read_pcd_rejects_invalid_file(text, cause):
    with pytest.raises(pcc.FormatError, match=cause):
        read_file_bytes(text.encode(), "a.pcd")


def test_read_pcd_skips_padding_and_groups_compressed_counts():
    import lzf

    header = "FIELDS x y z {}\nSIZE 4 4 4 {}\nTYPE F F F {}\nCOUNT 1 1 1 {}\nWIDTH 2\nDATA {}\n"
    padded = header.format("_ a _", "1 1 1", "U U U", "4 1 3", "binary").encode()
    cloud = read_file_bytes(padded + struct.pack("<3f4xB3x", 1, 2, 3, 9) * 2 + bytes(100), "a.pcd")
    assert {name: values.tolist() for name, values in cloud.attributes.items()} == {"a": [9, 9]}
    block = lzf.compress(struct.pack("<6f4B", 1, 4, 2, 5, 3, 6, 10, 11, 20, 21), 100)
    start = header.format("a", 1, "U", 2, "binary_compressed").encode() + struct.pack("<II", len(block), 28)
    cloud = read_file_bytes(start + block, "a.pcd")
    assert cloud.xyz.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert cloud.attributes["a"].tolist() == [[10, 11], [20, 21]]
