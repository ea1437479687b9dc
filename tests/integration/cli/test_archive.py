"""Directories as archives: resuming, jobs, copied files, `pcc info` and `pcc verify`."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pcc
from pcc.archive.manifest import open_journal
from pcc.sensor.simulation import SimulationConfig, simulate_sweep
from pcc.testing import sphere

pytestmark = pytest.mark.slow

CLOUD_NAMES = [f"sequences/{sequence}/velodyne/00000{index}.bin" for sequence in "01" for index in range(3)]
OTHER_FILES = {
    "sequences/0/labels/000000.label": b"\1\0\0\0" * 50,
    "sequences/0/calib.txt": b"P0: 7.18e+02 0.0\n",
    "sequences/0/mask.bin": b"not a multiple of 16",
    "sequences/0/old.pcc": b"not a stream",
    "sequences/.hidden": b"",
}


def read_tree(root):
    return {
        path.relative_to(root).as_posix(): path.is_file() and path.read_bytes()
        for path in Path(root).rglob("*")
    }


def write_file(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)


def flip_bit(path, index):
    data = bytearray(Path(path).read_bytes())
    data[index] ^= 1
    Path(path).write_bytes(data)


@pytest.fixture(autouse=True)
def input_clouds(cli):
    for seed, name in enumerate(CLOUD_NAMES):
        write_file(f"in/{name}", np.random.default_rng(seed).normal(0, 9, (50, 4)).astype("f4").tobytes())


@pytest.fixture
def encoded_clouds(monkeypatch):
    """The clouds that `Encoder.encode` is called with in this process."""
    clouds, encode = [], pcc.Encoder.encode
    monkeypatch.setattr(
        pcc.Encoder, "encode", lambda self, cloud: clouds.append(cloud) or encode(self, cloud)
    )
    return clouds


def test_copy_other_files_round_trips_whole_tree(cli):
    for name, data in OTHER_FILES.items():
        write_file(f"in/{name}", data)
    Path("in/empty").mkdir()
    assert "11 files done (5 copied)" in cli("encode", "in", "out", "--copy-other-files")
    assert "(11 already up to date)" in cli("encode", "in", "out", "--copy-other-files")
    assert "11 files verified\n" in cli("verify", "out", "in")
    cli("decode", "out", "back")
    assert read_tree("back") == read_tree("in")
    flip_bit("out/sequences/0/calib.txt", 3)
    assert "calib.txt: the file is corrupt" in cli("decode", "out", "again", fails=True)
    assert "calib.txt: the file is corrupt" in cli("verify", "out", fails=True)


def test_copy_other_files_refuses_to_misalign_labels(cli):
    write_file("in/a.label", b"\0" * 200)
    assert "--max-error" in cli("encode", "in", "out", "--copy-other-files", "--step", 1, fails=True)
    assert not Path("out").exists()


def test_encode_directory_ignores_own_output_below_input(cli):
    cli("encode", "in", "in/out", "--copy-other-files")
    assert "6 files done (6 already up to date)\n" in cli("encode", "in", "in/out", "--copy-other-files")


def test_encode_directory_repeats_only_outdated_work(cli, encoded_clouds):
    cli("encode", "in", "out")
    expected_tree = read_tree("out")
    Path(f"out/{CLOUD_NAMES[1]}.pcc").unlink()
    encoded_clouds.clear()
    assert "6 files done (5 already up to date)" in cli("encode", "in", "out")
    assert len(encoded_clouds) == 1 and read_tree("out") == expected_tree

    flip_bit(f"in/{CLOUD_NAMES[2]}", 1)
    flip_bit(f"out/{CLOUD_NAMES[4]}.pcc", 60)
    expected_tree = read_tree("out")
    message = cli("encode", "in", "out", fails=True)
    assert "2 of 6 files failed" in message and "--force" in message
    assert read_tree("out") == expected_tree
    encoded_clouds.clear()
    cli("encode", "in", "out", "--force")
    assert len(encoded_clouds) == 2
    cli("encode", "in", "fresh")
    assert read_tree("out") == read_tree("fresh")
    assert "6 of 6 files failed" in cli("encode", "in", "out", "--geometry-only", fails=True)


KILLED_ENCODE = """
import os, signal
from pcc.cli.main import main
from pcc.utils import paths

def rename_or_die(temporary_path, target, rename=paths._rename_keeping_permissions, counter=iter(range(9))):
    if next(counter) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    rename(temporary_path, target)

paths._rename_keeping_permissions = rename_or_die
main(["encode", "in", "out"])
"""


def test_encode_directory_resumes_after_sigkill(cli, encoded_clouds):
    assert subprocess.run([sys.executable, "-c", KILLED_ENCODE], capture_output=True).returncode == -9
    assert len(list(Path("out").rglob("*.pcc"))) == 4  # three streams and a temporary file
    with Path("out/.pcc-journal.jsonl").open("a") as journal:
        journal.write('{"source": "cut sh')
    assert "has not finished" in cli("verify", "out", fails=True)
    cli("encode", "in", "out")
    assert len(encoded_clouds) == 3
    cli("encode", "in", "unbroken")
    assert read_tree("out") == read_tree("unbroken")


def test_jobs_do_not_change_outputs(cli):
    Path("in/bad.ply").write_text("invalid")
    for job_count in (1, 2):
        assert "1 of 7 files failed" in cli("encode", "in", job_count, "--jobs", job_count, fails=True)
    assert read_tree("1") == read_tree("2")
    Path("in/bad.ply").unlink()
    cli("decode", "2", "back", "--jobs", 2)
    assert read_tree("back") == read_tree("in")
    assert "6 files verified" in cli("verify", "2", "in", "--jobs", 2)


def test_encode_directory_starts_each_sweep_from_first_calibration(cli, monkeypatch):
    Path("sweeps").mkdir()
    for index in range(3):
        sweep = simulate_sweep(np.random.default_rng(index), SimulationConfig(16, 600), calibration_seed=0)
        pcc.write(f"sweeps/{index}.bin", sweep.points)
    states, import_state = [], pcc.Encoder.import_state
    monkeypatch.setattr(
        pcc.Encoder, "import_state", lambda self, state: states.append(state) or import_state(self, state)
    )
    cli("encode", "sweeps", "out", "--jobs", 1)
    expected_tree = read_tree("out")
    Path("out/2.bin.pcc").unlink()
    cli("encode", "sweeps", "out", "--jobs", 1)
    assert read_tree("out") == expected_tree
    assert states[0] == {} != states[1] and states[1:] == [states[1]] * 3
    cli("encode", "sweeps", "parallel", "--jobs", 2)
    assert read_tree("parallel") == expected_tree


def test_encode_directory_excludes_concurrent_run(cli):
    Path("out").mkdir()
    with open_journal(Path("out"), forget_missing=False):
        assert "another `pcc encode`" in cli("encode", "in", "out", fails=True)


@pytest.mark.parametrize("has_manifest", [True, False])
def test_verify_finds_flipped_byte_missing_stream_and_changed_original(cli, has_manifest):
    cli("encode", "in", "out")
    if not has_manifest:
        Path("out/.pcc-manifest.jsonl").unlink()
    assert "6 files verified" in cli("verify", "out", "in")
    flip_bit(f"out/{CLOUD_NAMES[0]}.pcc", 100)
    Path(f"out/{CLOUD_NAMES[1]}.pcc").unlink()
    flip_bit(f"in/{CLOUD_NAMES[2]}", 12)
    Path(f"in/{CLOUD_NAMES[3]}").unlink()
    message = cli("verify", "out", "in", fails=True)
    assert [name in message for name in CLOUD_NAMES] == [True] * 4 + [False] * 2
    for directory in ("out", "out/sequences/0"):
        message = cli("verify", directory, fails=True)
        assert [name in message for name in CLOUD_NAMES[:3]] == [True, has_manifest, False]


@pytest.mark.parametrize(
    "options", ["", "--reorder", "--step 0.5", "--geometry-only", "--max-error 0.1", "--drop intensity"]
)
def test_verify_compares_under_encoder_options(cli, options):
    shutil.copy(f"in/{CLOUD_NAMES[0]}", "a.bin")
    cli("encode", "a.bin", "a.pcc", *options.split())
    cli("verify", "a.pcc", "a.bin", *options.split())
    cli("verify", "a.pcc", "a.bin", fails=options not in ("", "--max-error 0.1"))
    flip_bit("a.bin", 3)
    assert "does not match" in cli("verify", "a.pcc", "a.bin", *options.split(), fails=True)
    cli("encode", "in", "out", *options.split())
    cli("verify", "out", "in")


def test_verify_finds_changed_header(cli):
    pcc.write("a.ply", pcc.PointCloud(sphere(3), metadata={"comments": ["first"]}))
    cli("encode", "a.ply", "a.pcc")
    assert "identical to a.ply" in cli("verify", "a.pcc", "a.ply")
    Path("a.ply").write_bytes(Path("a.ply").read_bytes().replace(b"first", b"other"))
    assert "headers or metadata differ" in cli("verify", "a.pcc", "a.ply", fails=True)


def test_manifest_cannot_name_path_outside_directory(cli):
    record = {"source": "../a", "source_size": 0, "source_sha256": "", "sha256": "", "is_copy": True}
    write_file("out/.pcc-manifest.jsonl", json.dumps(record).encode())
    assert "line 1 is corrupt" in cli("decode", "out", "back", fails=True)


def test_info_sums_directory(cli):
    cli("encode", "in", "out")
    totals, size = (
        json.loads(cli("info", "out", "--json")),
        sum(p.stat().st_size for p in Path("out").rglob("*.pcc")),
    )
    assert (totals["points"], totals["bytes"], totals["original_bytes"]) == (300, size, 4800)
    assert sum(totals["parts"].values()) == size
    assert f"6 streams, 300 points, {size} bytes" in cli("info", "out")
    Path(f"out/{CLOUD_NAMES[1]}.pcc").unlink()
    assert CLOUD_NAMES[1] in cli("info", "out", fails=True)


def test_decode_selects_bounds_and_attributes(cli):
    cli("encode", f"in/{CLOUD_NAMES[0]}", "a.pcc")
    cli("decode", "a.pcc", "a.ply", "--bounds", "-5,-9,-inf,5,9,inf", "--attributes", "")
    xyz, selection = pcc.read(f"in/{CLOUD_NAMES[0]}").xyz, pcc.read("a.ply")
    assert np.array_equal(selection.xyz, xyz[(abs(xyz[:, :2]) <= (5, 9)).all(axis=1)])
    assert len(selection) and not selection.attributes
    assert "has intensity" in cli("decode", "a.pcc", "b.ply", "--attributes", "red", fails=True)


@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_workers_end_with_their_parent(cli, signal_name):
    for index in range(60):
        shutil.copy(f"in/{CLOUD_NAMES[0]}", f"in/{index}.bin")
    command = [sys.executable, "-m", "pcc", "encode", "in", "out", "--jobs", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        for _ in range(5):
            process.stdout.readline()
        process.send_signal(signal.Signals[signal_name])
        process.communicate(timeout=120)  # the pipe stays open while a worker lives
    assert process.returncode != 0 and Path("out/.pcc-journal.jsonl").exists()
    assert signal_name == "SIGKILL" or not list(Path("out").rglob(".*.pcc"))
    cli("encode", "in", "out")
    cli("encode", "in", "unbroken")
    assert read_tree("out") == read_tree("unbroken")


@pytest.mark.parametrize("option", ["--reorder", "--geometry-only"])
def test_verify_checks_max_error_without_row_order(cli, option):
    cloud, options = pcc.read(f"in/{CLOUD_NAMES[0]}"), ["--max-error", 0.1, option]
    cloud.xyz[0] = np.nan
    pcc.write("a.ply", cloud)
    cli("encode", "a.ply", "a.pcc", *options)
    cli("verify", "a.pcc", "a.ply", *options)
    # A duplicate is near a decoded point, so only the direction from the decoded points detects it.
    for point in (cloud.xyz[1] + 1, cloud.xyz[2], np.nan):
        cloud.xyz[1] = point
        pcc.write("a.ply", cloud)
        assert "farther than 0.1" in cli("verify", "a.pcc", "a.ply", *options, fails=True)


def test_encode_directory_removes_stale_copy(cli):
    command = "encode", "clouds", "out", "--copy-other-files"
    write_file("clouds/a.ply", b"invalid")
    cli(*command)
    pcc.write("clouds/a.ply", sphere(3))
    assert "would be stale" in cli(*command, fails=True)
    assert Path("out/a.ply").exists() and not Path("out/a.ply.pcc").exists()
    cli(*command, "--force")
    assert not Path("out/a.ply").exists()
    cli("decode", "out", "back")
    assert read_tree("back") == read_tree("clouds")


def test_encode_directory_removes_stale_stream(cli):
    write_file("clouds/a.txt", b"1 2 3\n4 5 6\n")
    cli("encode", "clouds", "out", "--copy-other-files")
    assert Path("out/a.txt.pcc").exists()
    pcc.write("clouds/b.ply", sphere(3))  # a .txt file beside another cloud is copied
    write_file("clouds/a.txt", b"notes\n")
    cli("encode", "clouds", "out", "--copy-other-files", "--force")
    assert Path("out/a.txt").exists() and not Path("out/a.txt.pcc").exists()
    assert "2 files verified" in cli("verify", "out", "clouds")


def test_encode_directory_in_place_keeps_source_that_was_a_copy(cli):
    Path("clouds").mkdir()
    write_file("clouds/a.txt", b"1 2 3\n4 5 6\n")
    pcc.write("clouds/b.ply", sphere(3))
    cli("encode", "clouds", "out", "--copy-other-files")
    cli("encode", "out", "out", "--force")
    assert Path("out/a.txt").exists() and Path("out/a.txt.pcc").exists()


def test_labels_exclude_options_that_omit_points(cli):
    write_file("in/a.label", b"\0" * 200)
    command = "encode", "in", "out", "--copy-other-files"
    assert "--drop nonfinite omits points" in cli(*command, "--drop", "nonfinite", fails=True)
    cli(*command)
    assert "--bounds omits points" in cli("decode", "out", "back", "--bounds", "0,0,0,9,9,9", fails=True)
    assert not Path("back").exists()
