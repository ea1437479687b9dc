import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pcc
from pcc.testing import same_points, sphere

pytestmark = pytest.mark.slow


@pytest.fixture
def input_xyz(cli):
    xyz = sphere(10).astype(np.float32)
    pcc.write("in.ply", pcc.PointCloud(xyz, {"red": np.full(len(xyz), 7, np.uint8)}))
    return xyz


def test_commands_round_trip_learned_codec(cli, input_xyz, untrained_pcgc):
    cli(
        "encode",
        "in.ply",
        "a.pcc",
        "--model",
        untrained_pcgc,
        "--geometry-only",
        "--option",
        "rho=2",
        "--threads",
        1,
    )
    stream_info = json.loads(cli("info", "a.pcc", "--json"))
    assert (stream_info["codec"], stream_info["bytes"]) == ("pcgc", Path("a.pcc").stat().st_size)
    cli("decode", "a.pcc", "out.ply", "--model", untrained_pcgc)
    assert len(pcc.read("out.ply")) == 2 * len(input_xyz)
    scores = json.loads(cli("metrics", "in.ply", "out.ply", "--json", "--peak", 1023))
    assert scores["d1_psnr"] == pytest.approx(10 * np.log10(3 * 1023**2 / scores["d1_mse"]))
    assert all(
        "(peak 31)" in line for line in cli("metrics", "in.ply", "out.ply").splitlines() if "psnr" in line
    )


def test_encode_is_lossless_by_default(cli, input_xyz):
    cli("encode", "in.ply", "a.pcc", "--geometry-only")
    cli("decode", "a.pcc", "out.ply")
    assert same_points(pcc.read("out.ply").xyz, input_xyz)
    assert json.loads(cli("metrics", "in.ply", "out.ply", "--json"))["d1_psnr"] == "inf"


def test_encode_and_infer_pass_effort_and_bpp(cli):
    pcc.write("in.ply", xyz := sphere(60).astype("f4"))
    for effort in ("fast", "best"):
        cli("encode", "in.ply", f"{effort}.pcc", "--effort", effort, "--bpp", 0.2)
        assert Path(f"{effort}.pcc").read_bytes() == pcc.encode(xyz, effort=effort, bpp=0.2)
    cli("infer", "input=in.ply", "effort=best", "bpp=0.2", "output_dir=out")
    assert Path("out/in.pcc").read_bytes() == Path("best.pcc").read_bytes() != Path("fast.pcc").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("encode in.ply out.pcc --color-qp 30", "no red, green and blue"),
        ("encode in.ply out.pcc --drop blue", "blue"),
        ("encode missing.ply out.pcc", "missing.ply: No such file"),
        ("encode in.ply in.ply --geometry-only", "in.ply: the output would overwrite the input"),
        ("encode in.ply no/out.pcc --geometry-only", "no/out.pcc: No such file"),
        ("encode in.ply . --geometry-only", ".: Is a directory"),
        ("encode in.ply out.pcc --geometry-only --threads 0", "threads must be at least 1"),
        ("infer input=in.ply output_dir=. +rho=2", "+options.NAME"),
        ("infer input=in.ply output_dir=. step=1/16", "step must be a positive number"),
        ("infer input=in.ply output_dir=. peak=auto", "peak must be a positive number"),
        ("decode in.ply out.ply", "in.ply: not a pcc stream"),
        ("decode in.ply out.fls", "out.fls: unsupported file type"),
        ("info in.ply", "in.ply: not a pcc stream"),
        ("metrics in.ply in.ply --metrics d3", "unknown metric 'd3'"),
        ("profile in.ply in.ply", "in.ply: not a pcc model file"),
        ("import pcgcv2 in.ply out.safetensors", "in.ply: not a PCGCv2 checkpoint"),
    ],
)
def test_command_reports_invalid_input_in_one_line(cli, input_xyz, arguments, message):
    error = cli(*arguments.split(), fails=True)
    assert message in error
    assert error.count("\n") == 1
    assert [path.name for path in Path().iterdir()] == ["in.ply"]


def test_encode_keeps_cloud_named_as_output(cli, input_xyz):
    pcc.write("other.ply", input_xyz)
    assert "--force" in cli("encode", "in.ply", "other.ply", "--geometry-only", fails=True)
    assert np.array_equal(pcc.read("other.ply").xyz, input_xyz)


def test_profile_prints_layers_and_totals(cli, input_xyz, untrained_pcgc):
    assert "778,135 parameters" in cli("profile", untrained_pcgc, "in.ply")
    phase = json.loads(cli("profile", untrained_pcgc, "in.ply", "--json"))["decode"]
    assert phase["layers"][0]["name"] == "decoder.0.up"
    assert all(layer["seconds"] > 0 and layer["peak_memory_mb"] > 1 for layer in phase["layers"])


def test_infer_directory_continues_after_invalid_file(cli, input_xyz, untrained_pcgc):
    Path("clouds/deep").mkdir(parents=True)
    for name in ("=1+1.ply", "deep/a.ply"):
        Path("clouds", name).write_bytes(Path("in.ply").read_bytes())
    Path("clouds/bad.ply").write_text("invalid")
    settings = f"model={untrained_pcgc}", "output_dir=out", "save_decoded=true", "save_pictures=true"
    assert "bad.ply: not a PLY file" in cli("infer", "input=clouds", *settings, fails=True)
    with Path("out/results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["cloud"] for row in rows] == ["'=1+1", "deep/a"]
    assert {
        "codec",
        "rate",
        "geometry_bpp",
        "attribute_bpp",
        "d2_psnr",
        "peak",
        "encode_s",
        "decode_s",
    } <= set(rows[1])
    assert float(rows[1]["bpp"]) == 8 * Path("out/deep/a.pcc").stat().st_size / len(input_xyz)
    assert float(rows[1]["d1_psnr"]) == pcc.compare(input_xyz, pcc.read("out/deep/a.decoded.ply"))["d1_psnr"]
    assert len(np.unique(Image.open("out/deep/a.png"))) > 10
    assert "leaves out red" in cli("infer", "input=in.ply", f"model={untrained_pcgc}", "output_dir=single")


def test_infer_reports_attribute_rate_separately(cli, input_xyz):
    cli("infer", "input=in.ply", "output_dir=out")
    with Path("out/results.csv").open() as file:
        (row,) = csv.DictReader(file)
    geometry, attributes, total_bpp = (
        float(row[f"{prefix}bpp"]) for prefix in ("geometry_", "attribute_", "")
    )
    assert attributes > 0
    assert geometry + attributes == pytest.approx(total_bpp)
    assert set(pcc.decode(Path("out/in.pcc").read_bytes()).attributes["red"]) == {7}


def test_directory_round_trip_skips_invalid_file(cli, input_xyz):
    Path("clouds/deep").mkdir(parents=True)
    pcc.write("clouds/deep/a.ply", input_xyz)
    pcc.write("clouds/deep/a.npy", input_xyz / 3)
    Path("clouds/bad.ply").write_text("invalid")
    error = cli("encode", "clouds", "streams", fails=True)
    assert "1 of 3 files failed" in error
    assert "bad.ply" in error
    cli("decode", "streams", "back")
    for name in ("deep/a.ply", "deep/a.npy"):
        assert Path("back", name).read_bytes() == Path("clouds", name).read_bytes()
    pcc.write("clouds/deep/a.ply", input_xyz[:5])
    assert "exists already" in cli("decode", "streams", "clouds", fails=True)
    assert len(pcc.read("clouds/deep/a.ply")) == 5


def test_encode_directory_applies_step_and_reports_skipped_files(cli):
    Path("in").mkdir()
    sweep_values = np.random.default_rng(0).normal(0, 20, (50, 4)).astype(np.float32)
    for name in ("a.bin", ".b.bin", "a.label"):
        sweep_values.tofile(Path("in", name))
    summary = cli("encode", "in", "out", "--step", 0.01)
    assert all(words in summary for words in ("1 file done; 2 were skipped", "1 hidden", "1 .label"))
    cli("decode", "out", "back")
    assert pcc.compare(sweep_values[:, :3], pcc.read("back/a.bin"))["d1_hausdorff_sq"] < 3 * 0.00501**2
    assert "already up to date" in cli("decode", "out", "back")


def test_decode_requires_drop_for_unsupported_attribute(cli):
    attributes = {"intensity": np.float32([0.5]), "label": np.uint8([3])}
    pcc.write("in.ply", pcc.PointCloud(np.float32([[1, 2, 3]]), attributes))
    assert "attribute label" in cli("encode", "in.ply", "a.pcc")
    assert "--drop label" in cli("decode", "a.pcc", "out.bin", fails=True)
    assert not Path("out.bin").exists()
    cli("decode", "a.pcc", "out.bin", "--drop", "label")
    assert np.fromfile("out.bin", "<f4").tolist() == [1, 2, 3, 0.5]


def test_encode_mesh_keeps_color_after_dropping_faces(cli):
    Path("in.obj").write_text("v 0 0 0 1 0 0\nv 1 0 0 0 1 0\nv 0 1 0 0 0 1\nf 1 2 3\n")
    assert "--drop faces" in cli("encode", "in.obj", "a.pcc", fails=True)
    assert "attribute green" in cli("encode", "in.obj", "a.pcc", "--drop", "faces")


@pytest.mark.parametrize("command", ["encode in.ply old.pcc", "decode a.pcc old.ply"])
def test_command_keeps_existing_file_on_full_disk(cli, input_xyz, command):
    resource = pytest.importorskip("resource")
    cli("encode", "in.ply", "a.pcc")
    cli("decode", "a.pcc", "out.ply")  # compiles the kernels while they can still be cached
    Path(command.split()[-1]).write_text("original")
    expected_paths, limits = sorted(Path().iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
    try:
        error = cli(*command.split(), "--force", fails=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert command.split()[-1] in error
    assert sorted(Path().iterdir()) == expected_paths
    assert Path(command.split()[-1]).read_text() == "original"
