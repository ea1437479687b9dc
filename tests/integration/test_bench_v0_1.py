"""Bench directories that release 0.1 wrote must resume, report and crosscheck."""

import shutil
from pathlib import Path

import pytest

from pcc.evaluation.results import read_measured_rows
from pcc.utils.csv_input import read_csv
from pcc.utils.tables import write_csv
from tests.helpers.anchors import requires_tmc3
from tests.helpers.paths import DATA_DIRECTORY, REPOSITORY_ROOT

pytestmark = pytest.mark.slow

PRETRAINED_MODELS = {"c71ca9f6651b": "causal_octree-surface-fast", "cb89efa2469d": "pcgc-r4"}
CURVES = "ours:{bpp:[0.6,1.2]},exact:{step:1},pcgc:{model:pcgc-r4},draco:{anchor:draco,scale:[0.25,0.5,0.75]}"


@pytest.fixture(autouse=True)
def legacy_runs(tmp_path):
    shutil.copytree(DATA_DIRECTORY / "bench_v0_1", tmp_path, dirs_exist_ok=True)
    for fingerprint, name in PRETRAINED_MODELS.items():
        model_path = tmp_path / "codecs" / "models" / fingerprint / "model.safetensors"
        shutil.copyfile(REPOSITORY_ROOT / "checkpoints" / f"{name}.safetensors", model_path)


def build_command(run, curves):
    settings = f"suite=custom input={run}/clouds output_dir={run} convention=mpeg_voxel pictures=0"
    return "bench", *settings.split(), f"+curves={{{curves}}}"


def test_legacy_run_reports_same_bd_rate(cli):
    cli("report", "codecs", "-o", "report")
    rows = {(row["codec"], row["metric"]): row for row in read_csv("report/bd_rates.csv", [])}
    assert float(rows["ours", "d1_psnr"]["bd_rate"]) == pytest.approx(-75.07585072517574)
    assert "peak 127" in Path("report/report.html").read_text("utf-8")


def test_legacy_run_crosschecks_and_detects_altered_result(cli):
    assert "checks passed" in cli("crosscheck", "codecs")
    rows = read_csv("codecs/results.csv", [])[:1]
    write_csv(Path("codecs/results.csv"), [rows[0] | {"d1_psnr": float(rows[0]["d1_psnr"]) + 0.1}])
    assert "1 of" in cli("crosscheck", "codecs", fails=True)


def test_crosscheck_decodes_stored_stream_if_encoder_changed(cli, monkeypatch):
    from pcc.coder import ModelCoder

    encode = ModelCoder.encode
    write_csv(Path("codecs/results.csv"), read_csv("codecs/results.csv", [])[:1])
    monkeypatch.setattr(ModelCoder, "encode", lambda _, cloud: encode(ModelCoder(), cloud))
    assert "from its stored 0.1 stream" in cli("crosscheck", "codecs")


def test_legacy_run_resumes_with_its_peak_until_forced(cli):
    command = build_command("codecs", CURVES + ",added:{anchor:draco}")
    earlier_rows = read_measured_rows("codecs")
    cli(*command)
    rows = read_measured_rows("codecs")
    assert [row["peak"] for row in rows] == [127] * 8
    for earlier_row, row in zip(earlier_rows[2:], rows[2:7], strict=True):
        assert (row["bytes"], row["d1_psnr"]) == (earlier_row["bytes"], pytest.approx(earlier_row["d1_psnr"]))
    assert "checks passed" in cli("crosscheck", "codecs")
    cli(*command, "only=[draco]", "--force")
    assert {row["peak"] for row in read_measured_rows("codecs")} == {31}


@requires_tmc3
def test_legacy_run_keeps_gpcc_preset(cli):
    assert "checks passed" in cli("crosscheck", "gpcc")
    cli(*build_command("gpcc", "gpcc:{anchor:gpcc,preset:smallest,scale:[0.25,0.5]}"))
    rows = read_measured_rows("gpcc")
    assert [(row["settings"]["preset"], row["bytes"]) for row in rows] == [("lidar", 73), ("lidar", 156)]


def test_legacy_training_run_crosschecks(cli):
    assert "checks passed" in cli("crosscheck", DATA_DIRECTORY / "run_v0_1")
