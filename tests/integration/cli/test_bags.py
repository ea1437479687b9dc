from pathlib import Path

import numpy as np
import pytest

import pcc
from pcc.bench.datasets import ReferenceCloud, find_datasets
from pcc.data.cache import load_file_hashes
from pcc.data.sources import get_file_identity, read_finite_cloud
from pcc.data.splits import split_files
from pcc.io import CLOUD_SUFFIXES
from pcc.io.ros.storage import open_storage
from tests.helpers.bags import START_TIME, create_sweep_records, write_bag
from tests.helpers.cloud_files import assert_same_points, read_file_bytes

MESSAGES = [
    ("/points", START_TIME, create_sweep_records(0)),
    ("/tf", START_TIME + 1, "text"),
    ("/points", START_TIME + 2, create_sweep_records(1)),
]


@pytest.mark.parametrize(("name", "drop"), [("a.bag", "other_topics"), ("sqlite", "/tf")])
def test_encode_turns_bag_into_directory_of_streams(cli, name, drop):
    write_bag(Path(name), MESSAGES)
    assert "the topics /tf; pass --drop other_topics" in cli("encode", name, "streams", fails=True)
    assert not Path("streams").exists()
    assert cli("encode", name, "streams", "--drop", drop, "--jobs", 1).endswith("2 files done\n")
    assert "2 already up to date" in cli("encode", name, "streams", "--drop", drop, "--jobs", 1)
    assert "2 files verified" in cli("verify", "streams", name, "--jobs", 1)
    cli("decode", "streams", "sweeps", "--jobs", 1)
    for sweep in ("points/000000.pcd", "points/000001.pcd"):
        assert_same_points(
            decoded := pcc.read(Path("sweeps", sweep)), original := pcc.read(Path(name, sweep))
        )
        assert original.metadata.items() <= decoded.metadata.items()


def test_encode_copies_bag_that_streams_cannot_store(cli):
    Path("in").mkdir()
    write_bag(Path("in/attached.mcap"), MESSAGES[:1])
    write_bag(Path("in/b.bag"), MESSAGES[:1])
    assert "--drop attachments" in cli("encode", "in", "streams", fails=True)
    cli("encode", "in", "streams", "--copy-other-files", "--jobs", 1)
    assert Path("streams/attached.mcap").read_bytes() == Path("in/attached.mcap").read_bytes()
    assert Path("streams/b.bag/points/000000.pcd.pcc").is_file()
    assert "2 files verified" in cli("verify", "streams", "in", "--jobs", 1)


def test_encode_rejects_attachments_in_ros2_directory(cli):
    (storage_path,) = write_bag(Path("mcap"), MESSAGES[:1]).glob("*.mcap")
    assert not open_storage(Path("mcap")).has_attachments
    write_bag(storage_path.with_name("attached.mcap"), MESSAGES[:1])
    assert "--drop attachments" in cli("encode", "mcap", "streams", fails=True)


def test_bag_is_a_data_set_for_training_and_bench(tmp_path):
    bag_path = write_bag(tmp_path / "a.bag", MESSAGES)
    training, validation = split_files(bag_path, CLOUD_SUFFIXES, None, 0.5)
    paths = sorted(training + validation)
    assert [len(read_finite_cloud(path)) for path in paths] == [99, 99]
    assert len(set(map(get_file_identity, paths))) == 2
    names = find_datasets({"drive": str(bag_path)}, tmp_path / "run", tmp_path / "run/cache")["drive"]
    assert names == dict(zip(paths, ["points/000000", "points/000001"], strict=True))
    assert [ReferenceCloud(name, path, "native").sha256 for path, name in names.items()] == load_file_hashes(
        paths
    )


def test_encode_applies_poses_before_it_merges_scans():
    header = "1\n1\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n{} 0 0 1\n1 2 3 0.5\n"
    cloud = read_file_bytes((header.format(10) + header.format(20)).encode(), "a.ptx")
    for settings in ({}, {"step": 1}, {"geometry_only": True}):
        decoded = pcc.decode(pcc.encode(cloud, **settings))
        assert np.sort(decoded.apply_poses().xyz, axis=0).tolist() == [[11, 2, 3], [21, 2, 3]]


def test_verify_skips_only_dropped_topics(cli):
    write_bag(Path("a.bag"), [MESSAGES[0], ("/rear", START_TIME + 1, create_sweep_records(1))])
    cli("encode", "a.bag", "streams", "--drop", "/rear", "--jobs", 1)
    assert "1 file verified; 1 was skipped" in cli("verify", "streams", "a.bag", "--jobs", 1)
    write_bag(Path("b.bag"), [MESSAGES[0], ("/side", START_TIME + 1, create_sweep_records(1))])
    assert "its stream is missing" in cli("verify", "streams", "b.bag", "--jobs", 1, fails=True)
