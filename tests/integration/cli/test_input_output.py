"""Standard input and output, directories, and what the commands print."""

import io
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

import pcc
from pcc.cli.main import main
from pcc.io.headerless import reject_auxiliary_data, require_point_data
from pcc.testing import sphere


@pytest.fixture
def run_piped(capsysbinary, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    pcc.write("in.ply", sphere(6).astype("f4"))

    def run_command(command, stdin=b"", expected_status=0):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        assert main(command.split()) == expected_status
        return capsysbinary.readouterr()

    return run_command


def test_dash_pipes_cloud_through_encode_and_decode(run_piped):
    original = Path("in.ply").read_bytes()
    stream, messages = run_piped("encode - - --format ply", original)
    assert stream == pcc.encode(pcc.read("in.ply"))
    assert f"compression ratio {len(original) / len(stream):.2f}:1".encode() in messages
    assert run_piped("decode - - --format ply", stream) == (original, b"%d points\n" % len(sphere(6)))
    assert b"causal_octree" in run_piped("info -", stream).out
    assert [path.name for path in Path().iterdir()] == ["in.ply"]
    run_piped("encode in.ply ./-")
    assert Path("-").read_bytes() == stream


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("encode - a.pcc", b"--format"),
        ("decode a.pcc -", b"--format"),
        ("decode a.pcc - --format ../ply", b"--format"),
        ("encode in.ply a.pcc --format laz", b"--format applies only"),
        ("encode - - --format ply", b"pcc: <stdin>: not a PLY file"),
        ("decode - - --format fls", b"pcc: <stdout>: unsupported file type"),
        ("encode . -", b"a directory cannot be written"),
        ("metrics - - --format ply", b"only one input"),
    ],
)
def test_dash_misuse_writes_nothing(run_piped, command, expected_message):
    output, message = run_piped(command, b"invalid", expected_status=1)
    assert output == b"" and expected_message in message
    assert [path.name for path in Path().iterdir()] == ["in.ply"]


def test_version_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "pcc", "--version"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert process.stdout == f"pcc {version('pcc-lightning')}\n"
    assert not any(name in process.stderr for name in ("numpy", "numba", "torch", "hydra"))


def test_encode_directory_counts_files_below_symlinks(cli):
    for name in ("clouds", "external"):
        Path(name).mkdir()
    pcc.write("external/a.ply", sphere(3))
    Path("external/notes.pdf").touch()
    Path("clouds/link").symlink_to("../external")
    Path("clouds/broken.fls").symlink_to("missing")
    Path("external/cycle").symlink_to("../clouds")
    assert "1 file done; 2 were skipped (1 .fls, 1 .pdf)" in cli("encode", "clouds", "out")
    assert Path("out/link/a.ply.pcc").is_file()


def create_sweep(column_count):
    columns = np.random.default_rng(0).normal(size=(400, column_count))
    return (columns * (20, 20, 1, 0.1, 4)[:column_count] + (0, 0, -1, 0.5, 16)[:column_count]).astype("f4")


def test_encode_directory_with_step_keeps_labels_and_calibration(cli):
    rng = np.random.default_rng(0)
    arrays = {
        "labels32.bin": rng.integers(0, 260, 400, np.uint32),
        "labels8.bin": rng.integers(0, 32, 800, np.uint8),
        "float_labels.bin": rng.integers(0, 3, 800).astype("f4"),
        "calibration.bin": rng.normal(size=(3, 4)).astype("f4"),
        "five_columns.bin": create_sweep(5),
        "float64.bin": create_sweep(4).astype("f8"),
        "calibration.npy": rng.normal(size=(4, 4)),
        "poses.npy": np.array([np.c_[np.eye(3), rng.normal(size=3)].ravel() for _ in range(30)]),
        "poses.bin": np.array([np.c_[np.eye(3), rng.normal(size=3)] for _ in range(30)], "f4"),
        "one_hot.npy": np.eye(3, dtype="f4")[rng.integers(0, 3, 100)],
    }
    Path("in").mkdir()
    for name, array in (arrays | {"sweep.bin": create_sweep(4)}).items():
        np.save(f"in/{name}", array) if name.endswith(".npy") else array.tofile(f"in/{name}")
    assert cli("encode", "in", "out", "--step", 0.5).count("coded losslessly") == len(arrays)
    cli("decode", "out", "back")
    for name in arrays:
        assert Path("back", name).read_bytes() == Path("in", name).read_bytes(), name
    assert not (pcc.read("back/sweep.bin").xyz % 0.5).any()


def test_sweep_of_other_row_width_needs_columns_unless_lossless(cli):
    create_sweep(5).tofile("a.bin")
    cli("encode", "a.bin", "lossless.pcc")
    cli("decode", "lossless.pcc", "b.bin")
    assert Path("b.bin").read_bytes() == Path("a.bin").read_bytes()
    assert "--columns" in cli("decode", "lossless.pcc", "b.ply", fails=True)
    assert "--columns" in cli("metrics", "a.bin", "b.bin", fails=True)
    assert "5 floats, not 4" in cli("encode", "a.bin", "a.pcc", "--step", 1, fails=True)
    assert "--columns" in cli("infer", "input=a.bin", "output_dir=out", fails=True)
    assert "400 points" in cli(
        "encode", "a.bin", "a.pcc", "--step", 0.01, "--columns", "x,y,z,intensity,ring"
    )


def test_headerless_checks_accept_real_sweeps(shared):
    paths = sorted(shared.glob("data/lidar/**/*.bin"))
    assert paths
    for path in paths:
        require_point_data(path, cloud := pcc.read(path), has_column_names=False)
        reject_auxiliary_data(path, cloud)
