"""No command replaces an existing, different file without --force, and none leaves a partial output."""

import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import pcc
from pcc.errors import OutputExistsError
from pcc.testing import sphere
from pcc.utils.csv_input import read_csv
from pcc.utils.paths import create_directory, protect_outputs, remove_output, write_atomically

pytestmark = pytest.mark.slow

BENCH = "bench suite=custom input=in.ply output_dir=out pictures=0 +curves.a={anchor:draco,scale:[0.25,0.5]}"


@pytest.fixture(autouse=True)
def input_files(cli):
    xyz = sphere(6).astype("f4")
    pcc.write("in.ply", xyz)
    Path("in.pcc").write_bytes(pcc.encode(xyz))
    Path("mos.csv").write_text("mos,mos_ci,psnr\n" + "".join(f"{1 + i / 2},0.1,{30 + i}\n" for i in range(8)))


def read_tree():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def write_text(path, text):
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text)


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("encode in.ply scan.e57", "scan.e57"),
        ("decode in.pcc out.ply", "out.ply"),
        ("upsample in.ply out.ply --scale 1/2 --coarse", "out.ply"),
        ("infer input=in.ply output_dir=out", "out/results.csv"),
        ("infer input=in.ply output_dir=out", "out/in.pcc"),
        ("render in.ply out.png --size 64", "out.png"),
        ("render in.ply out.mp4 --size 64 --frames 2", "out.mp4"),
        ("maps in.ply in.ply out --size 64", "out/decoded-map.ply"),
        ("study correlate mos.csv psnr --output out.csv", "out.csv"),
        ("recognise --per-class 2 --grid 4 --descriptor zernike", "recognition.csv"),
        (BENCH, "out/results.csv"),
    ],
)
def test_command_replaces_different_file_only_with_force(cli, command, output):
    path = Path(output)
    path.parent.mkdir(exist_ok=True)
    path.write_text("original")
    path.chmod(0o600)
    expected_tree = read_tree()
    message = cli(*command.split(), fails=True)
    assert output in message and "--force" in message
    assert read_tree() == expected_tree

    cli(*command.split(), "--force")
    content = path.read_bytes()
    assert content != b"original"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    cli(*command.split())
    assert path.read_bytes() == content


def test_import_replaces_different_file_only_with_force(cli, shared):
    command = "import", "pcgcv2", shared / "data/pcgcv2-weights/r4_0.15bpp.pth", "model.safetensors"
    Path("model.safetensors").write_text("original")
    assert "--force" in cli(*command, fails=True)
    cli(*command, "--force")
    cli(*command)
    assert pcc.load_model("model.safetensors").codec_name == "pcgc"


def test_encode_directory_keeps_lossless_archive(cli):
    Path("clouds").mkdir()
    pcc.write("clouds/a.ply", sphere(6) / 3)
    cli("encode", "clouds", "archive")
    expected_tree = read_tree()
    assert "a.ply.pcc: it exists already" in cli("encode", "clouds", "archive", "--step", 1, fails=True)
    cli("encode", "clouds", "archive")
    assert read_tree() == expected_tree
    cli("encode", "clouds", "archive", "--step", 1, "--force")
    assert len(pcc.decode(Path("archive/a.ply.pcc").read_bytes())) < len(sphere(6))


def test_decode_lossy_stream_keeps_original(cli):
    cli("encode", "in.ply", "lossy.pcc", "--step", 4)
    expected_tree = read_tree()
    assert "--force" in cli("decode", "lossy.pcc", "in.ply", fails=True)
    assert read_tree() == expected_tree


def test_encode_refuses_other_file_type_before_reading_input(cli):
    assert "mos.csv: it exists already" in cli("encode", "missing.ply", "mos.csv", fails=True)


def test_encode_refuses_other_step_before_encoding(cli, monkeypatch):
    for _ in range(2):
        cli("encode", "in.ply", "lossy.pcc", "--step", 0.3)
    monkeypatch.setattr(pcc, "Encoder", None, raising=False)
    assert "not encoded with --step 0.3" in cli("encode", "in.ply", "in.pcc", "--step", 0.3, fails=True)


def test_decode_directory_never_writes_two_streams_to_one_file(cli):
    Path("streams").mkdir()
    for name, radius in (("a.copc.laz", 2), ("a.laz", 3), ("b.copc.laz", 2)):
        Path(f"streams/{name}.pcc").write_bytes(pcc.encode(sphere(radius)))
    assert "a.laz.pcc also decodes to" in cli("decode", "streams", "out", "--force", fails=True)
    point_counts = {path.name: len(pcc.read(path)) for path in Path("out").iterdir()}
    assert point_counts == {"a.laz": len(sphere(3)), "b.laz": len(sphere(2))}


def test_force_never_overwrites_input(cli):
    assert "overwrite the input" in cli("encode", "in.ply", "in.ply", "--force", fails=True)


def test_infer_extends_own_run_and_refuses_other_settings(cli):
    Path("clouds").mkdir()
    pcc.write("clouds/b.ply", sphere(6))
    command = "infer", "input=clouds", "output_dir=out"
    cli(*command)
    (first_row,) = read_csv("out/results.csv", [])
    pcc.write("clouds/a.ply", sphere(5))
    expected_tree = read_tree()
    for setting in ("step=2", "peak=1023", "input=in.ply"):
        assert "--force" in cli(*command, setting, "force=false", fails=True)
        assert read_tree() == expected_tree
    cli(*command)
    assert read_csv("out/results.csv", [])[1:] == [first_row]
    cli(*command, "step=2", "force=true")
    assert [float(row["grid_step"]) for row in read_csv("out/results.csv", [])] == [2, 2]


def test_bench_report_and_crosscheck_keep_earlier_results(cli):
    command = BENCH.split()
    cli(*command)
    cli("report", "out", "-o", "report")
    cli("crosscheck", "out", "--csv", "checks.csv")
    Path("other").mkdir()
    pcc.write("other/in.ply", sphere(5))
    expected_tree = read_tree()
    for setting in ("curves.a.scale=[0.5,1]", "peak=1023", "input=other"):
        assert "would drop" in cli(*command, setting, fails=True)
    assert "--force" in cli("report", "out", "-o", "report", "--anchor", "absent", fails=True)
    assert "--force" in cli("crosscheck", "out", "--csv", "mos.csv", fails=True)
    assert "--force" in cli("crosscheck", "out", "--csv", "checks.csv", "--tolerance", 1, 1, 1, fails=True)
    cli("report", "out", "-o", "report")
    cli("crosscheck", "out", "--csv", "checks.csv")
    assert read_tree() == expected_tree
    cli(*command, "curves.a.scale=[0.25,0.5,1]")
    assert len(read_csv("out/results.csv", [])) == 3


def test_train_replaces_other_run_only_with_force(cli):
    settings = "data.shapes=2 data.crops=2 data.crop_size=16 data.min_points=9 trainer.max_steps=1"
    command = (
        f"train codec=geo_cnn {settings} callbacks.evaluation=null callbacks.profile=null output_dir=run"
    )
    Path("run").mkdir()
    Path("run/model.safetensors").write_text("original")
    cli(*command.split(), fails=True)
    assert Path("run/model.safetensors").read_text() == "original"
    cli(*command.split(), "--force")
    assert pcc.load_model("run/model.safetensors").notes["steps"] == 1
    assert "Resuming" in cli(*command.split(), "--force")


def test_sweep_keeps_multirun_config_when_job_is_rejected(cli):
    command, path = ["infer", "--multirun", "input=in.ply", "output_dir=out"], Path("out/multirun.yaml")
    cli(*command, "step=1")
    expected_tree = read_tree()
    assert "--force" in cli(*command, "step=2", fails=True)
    assert read_tree() == expected_tree
    cli(*command, "step=1,2")
    assert "step=1,2" in path.read_text()
    path.write_text("original")
    with pytest.raises(SystemExit, match=r"multirun\.yaml.*--force"):
        cli(*command, "step=1,2")
    assert path.read_text() == "original"
    cli(*command, "step=1,2", "--force")
    assert "step=1,2" in path.read_text()


def test_python_write_replaces_file_and_keeps_mode():
    Path("in.ply").chmod(0o640)
    pcc.write("in.ply", sphere(2))
    assert len(pcc.read("in.ply")) == len(sphere(2))
    assert stat.S_IMODE(Path("in.ply").stat().st_mode) == 0o640


def test_protect_outputs_changes_nothing_after_conflict():
    expected_tree = read_tree()
    with pytest.raises(OutputExistsError), protect_outputs(force=False):
        create_directory(Path("a/b"))
        write_text("a/b/new.txt", "new")
        write_text("mos.csv", "new")
    with pytest.raises(ZeroDivisionError), protect_outputs(force=True):
        remove_output(Path("in.ply"))
        write_text("mos.csv", "new")
        raise ZeroDivisionError
    assert read_tree() == expected_tree


def test_write_atomically_writes_through_symlink_and_to_device():
    Path("link.csv").symlink_to("mos.csv")
    with protect_outputs(force=True):
        write_text("link.csv", "new")
    with protect_outputs(force=False):
        write_text(os.devnull, "new")
    assert Path("link.csv").is_symlink() and Path("mos.csv").read_text() == "new"


BLOCKING_DECODE = """
import signal, sys, time
import pcc, pcc.io
from pcc.cli.main import main

def write_slowly(file, *_):
    file.write(b"ply")
    print("writing", flush=True)
    for _ in range(600):  # a signal just before one long sleep would not interrupt it
        time.sleep(0.1)

signal.signal(int(sys.argv[1]), signal.SIG_DFL)  # the test runner may ignore it
pcc.decode = lambda *_, **__: pcc.read("in.ply")
pcc.io.WRITERS[".ply"] = write_slowly
sys.exit(main(["decode", "in.pcc", "out.ply"]))
"""


@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_terminated_decode_leaves_no_file(signal_name):
    signal_number, expected_tree = signal.Signals[signal_name], read_tree()
    command = [sys.executable, "-c", BLOCKING_DECODE, str(int(signal_number))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"writing\n"
        assert len(read_tree()) == len(expected_tree) + 1
        process.send_signal(signal_number)
        assert process.communicate(timeout=30) == (b"", b"")
    assert process.returncode == 128 + signal_number
    assert read_tree() == expected_tree
