import numpy as np
import pytest

import pcc
from tests.helpers.cloud_files import read_file_bytes


def test_read_bin_takes_row_width_from_suffix():
    data = np.arange(20, dtype="<f4").tobytes()
    assert read_file_bytes(data, "a.bin").attributes["intensity"].tolist() == [3, 7, 11, 15, 19]
    assert read_file_bytes(data, "a.pcd.bin").xyz[:, 0].tolist() == [0, 5, 10, 15]
    with pytest.raises(pcc.FormatError, match="not a multiple of 4 floats"):
        read_file_bytes(data[:-4], "a.bin")


def test_bin_round_trip_keeps_named_columns(tmp_path):
    np.arange(18, dtype="<f4").tofile(tmp_path / "a.bin")
    with pytest.raises(pcc.FormatError, match="--columns"):
        pcc.read(tmp_path / "a.bin")
    cloud = pcc.read(tmp_path / "a.bin", columns="t, x,y,z,a,b")
    assert (cloud.xyz[1].tolist(), cloud.attributes["t"].tolist()) == ([7, 8, 9], [0, 6, 12])
    pcc.write(tmp_path / "b.bin", cloud)
    assert (tmp_path / "b.bin").read_bytes() == (tmp_path / "a.bin").read_bytes()


def create_sweep(width):
    angles = np.linspace(0, 6, 600)
    columns = [20 * np.cos(angles), 20 * np.sin(angles), angles / 6 - 2, angles * 9, 30 + angles, -angles]
    return np.column_stack(columns[:width]).astype("<f4")


@pytest.mark.parametrize("width", [3, 5, 6])
def test_bin_of_other_row_width_round_trips_but_does_not_convert(tmp_path, width):
    data = create_sweep(width).tobytes()
    cloud = pcc.decode(pcc.encode(read_file_bytes(data, "a.bin")))
    pcc.write(tmp_path / "a.bin", cloud)
    assert (tmp_path / "a.bin").read_bytes() == data
    for use_columns in (
        lambda: pcc.write(tmp_path / "a.ply", cloud),
        lambda: pcc.write(tmp_path / "a.pcd.bin", cloud),
        lambda: pcc.write(tmp_path / "a.bin", cloud, drop="intensity"),
        lambda: pcc.encode(cloud, step=0.1),
        lambda: pcc.encode(cloud, reorder=True),
        lambda: pcc.compare(cloud, cloud),
        cloud.select_finite,
    ):
        with pytest.raises(pcc.FormatError, match=f"points of {width} floats, not 4.*--columns x,y,z"):
            use_columns()
    pcc.write(tmp_path / "a.ply", pcc.read(tmp_path / "a.bin", columns="x,y,z,intensity"))


@pytest.mark.parametrize("point_count", [15, 45, 315, 2520, 6300])
@pytest.mark.parametrize(("name", "width"), [("a.bin", 4), ("a.pcd.bin", 5)])
def test_read_bin_accepts_unusual_clouds(point_count, name, width):
    rng, shape = np.random.default_rng(point_count), (point_count, width)
    indices = np.arange(point_count)[:, None]
    clouds = [
        np.zeros(shape),
        np.arange(point_count * width).reshape(shape),
        indices + rng.random(shape),
        *(rng.random(shape) for _ in range(5)),
        *(
            rng.normal(size=shape) * (rng.random((point_count, 1)) < fraction)
            for fraction in (0.1, 0.32, 0.5)
        ),
        np.where(rng.random((point_count, 1)) < 0.5, np.nan, rng.normal(size=shape)),
        # Sensors that interleave a few lasers, and one that repeats a few points.
        *(
            (indices % period + 1) * rng.normal([9, -5, 1, 0.5, 3][:width], 0.1, shape)
            for period in (3, 5, 7, 9)
        ),
        np.resize(rng.normal([9, -5, 1, 0.5, 3][:width], 1, (3, width)), shape),
    ]
    for index, values in enumerate(clouds):
        assert read_file_bytes(values.astype("<f4").tobytes(), name).metadata == {}, index


@pytest.mark.parametrize("name", ["a.bin", "a.pcd.bin"])
def test_empty_bin_round_trips(tmp_path, name):
    pcc.write(tmp_path / name, np.empty((0, 3), "f4"))
    cloud = pcc.decode(pcc.encode(pcc.read(tmp_path / name)))
    assert (cloud.xyz.shape, cloud.xyz.dtype, cloud.attributes["intensity"].shape) == ((0, 3), "f4", (0,))
