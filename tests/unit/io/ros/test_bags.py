import sys

import numpy as np
import pytest

import pcc
from pcc.io import CLOUD_SUFFIXES, find_clouds, find_files
from pcc.io.ros.bags import compute_cloud_sha256
from tests.helpers.bags import BAG_NAMES, START_TIME, create_sweep_records, write_bag
from tests.helpers.cloud_files import assert_rejects_truncation, assert_same_points


def convert_records(records):
    rows = records.ravel().astype(records.dtype.newbyteorder("="))
    attributes = {name: rows[name] for name in ("ring", "time", "echo")}
    return pcc.PointCloud(np.column_stack([rows[axis] for axis in "xyz"]), attributes)


@pytest.mark.parametrize("name", BAG_NAMES)
def test_read_returns_each_sweep_with_its_header(tmp_path, name):
    sweeps = [create_sweep_records(seed) for seed in range(4)]
    messages = [
        ("/top/points", START_TIME, sweeps[1]),
        ("/log", START_TIME + 1, "text"),
        ("/rear", START_TIME + 2, sweeps[0]),
        ("/top/points", START_TIME + 9, sweeps[2]),
        ("/top/points", START_TIME + 9, sweeps[3]),  # with the same log time
    ]
    bag_path = write_bag(tmp_path / name, messages)
    paths = [bag_path / "rear/000000.pcd", *(bag_path / f"top/points/00000{index}.pcd" for index in range(3))]
    assert find_clouds(bag_path) == find_clouds(tmp_path) == find_files(tmp_path, CLOUD_SUFFIXES) == paths
    for path, records in reversed(list(zip(paths, sweeps, strict=True))):
        assert_same_points(pcc.read(path), convert_records(records))
    metadata = pcc.read(paths[2]).metadata
    expected = {
        "topic": "/top/points",
        "log_time": START_TIME + 9,
        "stamp": START_TIME + 4,
        "frame_id": "lidar_top",
    }
    assert expected.items() <= metadata["ros"].items()
    assert metadata["shape"] == [4, 25]
    assert len(set(map(compute_cloud_sha256, paths))) == 4


def test_read_handles_big_endian_and_padded_rows(tmp_path):
    records = create_sweep_records(0, ">")
    data = np.pad(records.view("u1"), [(0, 0), (0, 24)]).ravel()
    write_bag(tmp_path / "a.bag", [("/points", 10, records)], data=data, row_step=25 * 40 + 24)
    assert_same_points(pcc.read(tmp_path / "a.bag/points/000000.pcd"), convert_records(records))


def test_read_accepts_empty_sweep(tmp_path):
    write_bag(tmp_path / "a.bag", [("/points", 10, create_sweep_records(0, shape=(1, 0)))])
    assert len(pcc.read(tmp_path / "a.bag/points/000000.pcd")) == 0


@pytest.mark.parametrize("suffix", [".pcd", ".h5", ".parquet"])
def test_write_keeps_message_header(tmp_path, suffix):
    pytest.importorskip("pyarrow")
    write_bag(tmp_path / "a.bag", [("/points", START_TIME, create_sweep_records(0))])
    pcc.write(tmp_path / f"a{suffix}", cloud := pcc.read(tmp_path / "a.bag/points/000000.pcd"))
    assert_same_points(restored := pcc.read(tmp_path / f"a{suffix}"), cloud)
    assert cloud.metadata.items() <= restored.metadata.items()


def test_read_explains_invalid_paths_and_messages(tmp_path):
    write_bag(tmp_path / "a.bag", [("/points", 10, create_sweep_records(0))], width=26)
    write_bag(tmp_path / "b.bag", [("/log", 10, "text")])
    for name, message in {
        "a.bag": r"name one, such as .*a\.bag/points/000000\.pcd",
        "a.bag/points/000001.pcd": "no such sweep",
        "a.bag/points/000000.pcd": "4000 bytes of data for 4 x 26 points",
        "b.bag": r"no PointCloud2 messages; its topics are: /log \(std_msgs/msg/String\)",
    }.items():
        with pytest.raises(pcc.FormatError, match=message):
            pcc.read(tmp_path / name)
    assert find_clouds(tmp_path) == [tmp_path / "a.bag/points/000000.pcd", tmp_path / "b.bag"]


@pytest.mark.parametrize("name", ["ros1.bag", "cdr.mcap", "unindexed.mcap", "sqlite/sqlite.db3"])
def test_read_rejects_truncated_bag(tmp_path, name):
    write_bag(tmp_path / name.split("/")[0], [("/points", 10, create_sweep_records(0))])
    size = (tmp_path / name).stat().st_size
    for length in (1, 20, size // 2, size - 4096 * name.endswith("db3") - 9):
        (path := tmp_path / f"{length}-{name.split('/')[-1]}").write_bytes(
            (tmp_path / name).read_bytes()[:length]
        )
        with pytest.raises(pcc.FormatError, match="not a complete ROS bag"):
            pcc.read(find_clouds(path)[0])
    assert_rejects_truncation(tmp_path / name, [1])


def test_find_clouds_keeps_sweep_paths_below_bag(tmp_path):
    bag_path = write_bag(tmp_path / "cdr.mcap", [("../up", 10, create_sweep_records(0))])
    assert find_clouds(bag_path) == [bag_path / "%2E%2E/up/000000.pcd"]


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("a.bag", "rosbags", "ros"), ("a.e57", "pye57", "e57"), ("a.parquet", "pyarrow", "arrow")],
)
def test_read_names_missing_extra(tmp_path, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "pcc.io.e57.elements", raising=False)
    (tmp_path / name).write_bytes(b"data")
    with pytest.raises(pcc.PccError, match=rf"needs {module}; run pip install '\.\[{extra}\]'"):
        pcc.read(tmp_path / name)
