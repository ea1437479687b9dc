import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pcc
from tests.helpers.cloud_files import read_file_bytes

HEADER = "ply\nformat ascii 1.0\nelement vertex 2\n"
PROPERTIES = "property float x\nproperty float y\nproperty float z\nproperty uchar red\nend_header\n"
CLEAN = HEADER + PROPERTIES + "1 2 3 4\n-5.5 6 7 255\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        CLEAN.replace("float x", "float32 X"),
        CLEAN.replace("255", "255.0"),
        CLEAN.replace("element", "comment für end_header\nelement"),
        CLEAN.replace("element", "element camera 1\nproperty float f\nelement").replace(
            "end_header\n", "end_header\n9\n"
        ),
    ],
)
def test_read_ply_accepts_common_variants(text):
    cloud = read_file_bytes(text.encode(), "CLOUD.PLY")
    assert cloud.xyz.tolist() == [[1, 2, 3], [-5.5, 6, 7]]
    assert cloud.attributes["red"].tolist() == [4, 255]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("solid", "not a PLY file"),
        (HEADER, "no end_header"),
        (CLEAN.replace("vertex 2", "vertex 3"), "ends after 2 of 3"),
        (CLEAN.replace("vertex 2", "vertex 1"), "more data"),
        (CLEAN.replace("-5.5", "-5,5"), "-5,5"),
        (CLEAN.replace("255", "256"), "does not fit uint8"),
        (CLEAN.replace("float z", "float w"), "no z"),
        (CLEAN.replace("uchar red", "list uchar int red"), "the 4 values"),
        (CLEAN.replace("end_header", "element face 1\nend_header"), "ends after 2 of 3 rows"),
        (
            CLEAN.replace("ascii", "binary_little_endian").replace("vertex 2", "vertex 99999999999"),
            "ends after",
        ),
    ],
)
def test_read_ply_rejects_invalid_file_with_path_and_cause(text, cause):
    with pytest.raises(pcc.FormatError, match=rf"cloud\.ply: .*{cause}"):
        read_file_bytes(text.encode())


@given(st.integers(0, len(CLEAN)), st.integers(0, 8), st.binary(max_size=4))
def test_read_ply_raises_only_format_error_for_corrupt_file(position, removed_count, inserted_bytes):
    try:
        assert (
            read_file_bytes(
                CLEAN.encode()[:position] + inserted_bytes + CLEAN.encode()[position + removed_count :]
            ).xyz.shape[1]
            == 3
        )
    except pcc.FormatError as error:
        assert "cloud.ply" in str(error)


LISTS = (
    "ply\nformat {} 1.0\nelement face 1\nproperty list uchar short corners\nelement vertex 2\n"
    "property short x\nproperty list uchar short views\nproperty short y\nproperty short z\nend_header\n"
)


@pytest.mark.parametrize(
    "data",
    [
        LISTS.format("ascii").encode() + b"2 0 1\n1 2 8 9 2 3\n4 0 5 6\n",
        LISTS.format("binary_big_endian").encode()
        + struct.pack(">B2h hB4h hB2h", 2, 0, 1, 1, 2, 8, 9, 2, 3, 4, 0, 5, 6),
    ],
)
def test_read_ply_reports_lists_and_faces_as_unread(data):
    cloud = read_file_bytes(data)
    assert (cloud.xyz.tolist(), cloud.xyz.dtype.isnative) == ([[1, 2, 3], [4, 5, 6]], True)
    assert cloud.unread == ("views", "faces")
