import csv
from functools import partial
from pathlib import Path

import pytest
import trimesh

import pcc
from pcc.anchors.draco import Draco
from pcc.recognition.examples import load_examples
from tests.helpers.ellipsoids import sample_ellipsoid


def read_results():
    with Path("recognition.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def write_classes(root, layout, suffix=".ply"):
    for label, radii in {"ball": [1, 1, 1], "cigar": [1, 0.2, 0.2]}.items():
        for index, split in enumerate(["train", "train", "test"]):
            directory = root / layout.format(label=label, side=split)
            directory.mkdir(parents=True, exist_ok=True)
            if suffix == ".ply" and index:
                pcc.write(directory / f"{index}.ply", sample_ellipsoid(radii, index))
            else:
                trimesh.creation.icosphere(2).apply_scale(radii).export(directory / f"{index}{suffix}")


@pytest.mark.slow
def test_recognize_accuracy_drops_only_on_coarse_grid(cli):
    output = cli("recognise", "--per-class", 21, "--step", 4, 128, "--seed", 1)
    assert "42 test shapes, 84 for training" in output
    rows = read_results()
    assert [row["descriptor"] for row in rows] == ["zernike"] * 3 + ["light-field"] * 3
    for original, fine, coarse in (rows[:3], rows[3:]):
        assert min(float(original["accuracy"]), float(fine["accuracy"])) >= 0.85
        assert float(coarse["accuracy"]) < 0.5
        assert original["bpp"] == "" and float(fine["bpp"]) > float(coarse["bpp"]) > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "suffix", "classifier"),
    [("{label}/{side}", ".off", "nearest"), ("{side}/{label}", ".ply", "forest"), ("{label}", ".ply", "mlp")],
)
def test_recognize_reads_class_directories(cli, tmp_path, layout, suffix, classifier):
    write_classes(tmp_path / "set", layout, suffix)
    cli("recognize", "set", "--classifier", classifier, "--descriptor", "light-field")
    rows = read_results()
    assert [(row["shapes"], row["correct"]) for row in rows[:2]] == [("2", "2")] * 2
    assert [row["rate"] for row in rows[:3]] == ["", "grid 64", "grid 32"]
    assert min(len(example.load_points()) for example in load_examples(tmp_path / "set", 0)) >= 3000


@pytest.mark.slow
def test_recognize_reports_bpp_of_real_streams(cli, tmp_path):
    write_classes(tmp_path / "set", "{label}/{side}")
    cli(
        "recognise",
        "set",
        "--bpp",
        2,
        "--model",
        "lut_sr",
        "draco",
        "--step",
        0.05,
        "--descriptor",
        "zernike",
    )
    clouds = [pcc.read(path) for path in tmp_path.glob("set/*/test/*.ply")]
    encoders = (
        partial(pcc.encode, bpp=2),
        partial(pcc.encode, model="lut_sr", step=0.05),
        Draco(step=0.05).encode,
    )
    for row, encode in zip(read_results()[1:], encoders, strict=True):
        assert float(row["bpp"]) == 8 * sum(len(encode(cloud)) for cloud in clouds) / 6000


@pytest.mark.slow
def test_recognize_rejects_invalid_input_without_output(cli, tmp_path):
    write_classes(tmp_path / "set", "{label}/{side}")
    assert "2.ply: this cloud needs" in cli("recognise", "set", "--bpp", 0.001, fails=True)
    assert "--grid must be a positive" in cli("recognise", "set", "--grid", 0, fails=True)
    assert "must be a .csv" in cli("recognise", "set", "--output", "set/ball/test/2.ply", fails=True)
    assert "named after its class" in cli("recognise", "set/ball", fails=True)
    (tmp_path / "set/ball/test/2.ply").write_text("nonsense")
    assert "2.ply" in cli("recognise", "set", fails=True)
    (tmp_path / "set/ball/test/2.ply").unlink()
    assert "'ball' needs" in cli("recognise", "set", fails=True)
    assert not (tmp_path / "recognition.csv").exists()
