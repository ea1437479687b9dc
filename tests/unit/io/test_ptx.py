import numpy as np
import pytest

import pcc
from tests.helpers.cloud_files import assert_same_points, read_file_bytes

POSE = "10 20 30\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n10 20 30 1\n"  # a quarter turn about z
COLORED_SCAN = f"2\n1\n{POSE}1.000 2.000 3.000 0.2500 10 20 30\n4.500 5.000 6.000 0.7500 40 50 60\n"
PLAIN_SCAN = f"1\n2\n{POSE.replace('30', '40')}7.000 8.000 9.000 0.5000\n1.250 0.000 0.000 0.1250\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "text", [COLORED_SCAN, COLORED_SCAN + PLAIN_SCAN, PLAIN_SCAN.replace("7.000", "7.12345678901234567891")]
)
def test_write_ptx_restores_file(tmp_path, text, newline):
    data = text.replace("\n", newline).encode()
    pcc.write(tmp_path / "a.ptx", read_file_bytes(data, "a.ptx"))
    assert (tmp_path / "a.ptx").read_bytes() == data


def test_write_ptx_does_not_apply_poses_twice(tmp_path):
    cloud = read_file_bytes((COLORED_SCAN + PLAIN_SCAN).encode(), "a.ptx")
    expected = [[8, 21, 33], [5, 24.5, 36], [2, 27, 49], [10, 21.25, 40]]
    assert cloud.select_finite().xyz.tolist() == expected
    pcc.write(tmp_path / "a.ptx", cloud, "poses")
    assert pcc.read(tmp_path / "a.ptx").apply_poses().xyz.tolist() == expected


def test_write_ptx_removes_grid_of_reordered_points(tmp_path):
    pcc.write(tmp_path / "a.ptx", read_file_bytes(PLAIN_SCAN.encode(), "a.ptx").select([1, 0]))
    assert (tmp_path / "a.ptx").read_text().startswith("2\n1\n10 20 40\n")


def test_read_ptx_accepts_missing_return_without_color():
    cloud = read_file_bytes(
        COLORED_SCAN.replace("1.000 2.000 3.000 0.2500 10 20 30", "0 0 0 0.5").encode(), "a.ptx"
    )
    assert (cloud.xyz[0].tolist(), cloud.attributes["red"].tolist()) == ([0, 0, 0], [0, 40])


def test_write_ptx_accepts_cloud_of_another_format(tmp_path):
    rng = np.random.default_rng(0)
    cloud = pcc.PointCloud(rng.normal(size=(9, 3)), {"intensity": rng.random(9), "ring": np.arange(9)})
    with pytest.raises(pcc.FormatError, match="--drop ring"):
        pcc.write(tmp_path / "a.ptx", cloud)
    pcc.write(tmp_path / "a.ptx", cloud, "ring")
    assert_same_points(pcc.read(tmp_path / "a.ptx"), cloud.without("ring"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COLORED_SCAN.rpartition("4.500")[0], "ends after 1 of 2 points of scan 0"),
        (COLORED_SCAN.removesuffix(" 40 50 60\n"), "row 2 of scan 0 has 4 values"),
        (COLORED_SCAN + "1 2 3 0.5\n", "scan 1 has no PTX header"),
        (COLORED_SCAN.replace("0.7500", "high"), "invalid point data"),
        ("\n", "no scans"),
    ],
)
def test_read_ptx_rejects_invalid_file(text, message):
    with pytest.raises(pcc.FormatError, match=message):
        read_file_bytes(text.encode(), "a.ptx")


def test_apply_poses_keeps_missing_returns_missing(tmp_path):
    cloud = read_file_bytes(PLAIN_SCAN.replace("7.000 8.000 9.000", "0 0 0").encode(), "a.ptx")
    assert np.isnan(cloud.apply_poses().xyz[0]).all()
    assert cloud.select_finite().xyz.tolist() == [[10, 21.25, 40]]
    pcc.write(tmp_path / "a.ptx", cloud, "poses")
    assert pcc.read(tmp_path / "a.ptx").xyz.tolist() == [[0, 0, 0], [10, 21.25, 40]]
