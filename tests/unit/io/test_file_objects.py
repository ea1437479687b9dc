import gzip
import io

import numpy as np
import pytest

import pcc

CLOUD = pcc.PointCloud(np.float32([[1, 2, 3], [4, 5, 6]]), {"intensity": np.float32([7, 8])})


@pytest.mark.parametrize("suffix", ["ply", "bin", "csv"])
def test_file_object_equals_path(tmp_path, suffix):
    pcc.write(path := tmp_path / f"a.{suffix}", CLOUD)
    pcc.write(buffer := io.BytesIO(), CLOUD, format=suffix)
    assert buffer.getvalue() == path.read_bytes()
    with path.open("rb") as file, gzip.open(io.BytesIO(gzip.compress(path.read_bytes()))) as compressed:
        for cloud in (pcc.read(file), pcc.read(compressed, format=suffix)):
            assert np.array_equal(cloud.xyz, CLOUD.xyz) and list(cloud.attributes) == ["intensity"]


def test_stream_is_read_from_current_position():
    file = io.BytesIO(b"prefix" + pcc.encode(CLOUD))
    file.seek(6)
    assert pcc.info(file)["points"] == 2
    file.seek(6)
    assert pcc.decode(file, bounds=[0, 0, 0, 3, 3, 3]).xyz.tolist() == [[1, 2, 3]]


def test_misuse_names_cause_and_writes_nothing():
    with pytest.raises(pcc.PccError, match="format="):
        pcc.read(io.BytesIO(b"ply"))
    with pytest.raises(pcc.PccError, match="binary mode"):
        pcc.read(io.StringIO("1 2 3"), format="xyz")
    with pytest.raises(pcc.FormatError, match=r"^<file object>: "):
        pcc.write(
            buffer := io.BytesIO(), pcc.PointCloud(CLOUD.xyz, {"label": np.uint8([1, 2])}), format="bin"
        )
    assert buffer.getvalue() == b""
