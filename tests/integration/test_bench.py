import csv
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

import pcc
from pcc.bench.report.typeset import format_latex_table
from pcc.cli.main import main
from pcc.evaluation.results import read_measured_rows, read_rows
from pcc.testing import sphere

pytestmark = pytest.mark.slow

MARKUP_NAME = "=1+1 <img src=x onerror=alert(1)> $\\nope$ 50%_&"
CURVES = "+curves={ours:{depth:[4,5]},draco:{anchor:draco,scale:[0.25,0.5]}}"


def build_command(*overrides, out="out", clouds="clouds"):
    return (
        "bench",
        "suite=custom",
        f"input={clouds}",
        f"output_dir={out}",
        "convention=mpeg_voxel",
        *overrides,
    )


def write_clouds(directory, names=("a",)):
    directory.mkdir()
    for index, name in enumerate(names):
        pcc.write(directory / f"{name}.ply", sphere(18 + index))


def read_csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def alter_weight(path):
    model = pcc.load_model(path)
    name = max(model.tensors, key=lambda name: model.tensors[name].size)
    tensor = model.tensors[name].copy()
    tensor.flat[0] = tensor.flat[0] == 0
    return replace(model, tensors=model.tensors | {name: tensor})


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    """A run with a learned codec, an anchor, published curves and a cloud with markup in its name."""
    directory = tmp_path_factory.mktemp("bench")
    write_clouds(directory / "clouds", ("a", MARKUP_NAME))
    (directory / "paper.csv").write_text(
        "\ufeffCloud;bpp;D1_PSNR\r\na.ply;0,1;80\r\na.ply;0,2;85,5\r\n", "utf-8"
    )
    curves = {
        "pcgc": "{model:[pcgc-r1,pcgc-r4]}",
        "draco": "{anchor:draco,scale:[0.125,0.25,0.5,0.875]}",
        "paper": f"{{published:{directory}/paper.csv,convention:mpeg_voxel}}",
        "other": f"{{published:{directory}/paper.csv,convention:kitti_reno}}",
    }
    settings = [f"+curves.{name}={curve}" for name, curve in curves.items()]
    settings += ["anchors=[draco]", "wandb.mode=offline"]
    assert main(build_command(*settings, out=directory / "out", clouds=directory / "clouds")) == 0
    return directory / "out"


@pytest.fixture
def bundle(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "bundle", ignore=shutil.ignore_patterns("wandb"))


def test_bench_results_match_stored_streams(finished_run):
    rows = read_measured_rows(finished_run)
    assert len(rows) == 12
    for row in rows:
        assert row["bpp"] == 8 * row["stream"].stat().st_size / len(pcc.read(row["source"]))
        assert (row["convention"], row["peak"], row["grid_step"]) == ("mpeg_voxel", 63, 1)
    learned = rows[0]
    scores = pcc.compare(pcc.read(learned["source"]), pcc.decode(learned["stream"].read_bytes()))
    assert learned["d1_psnr"] == scores["d1_psnr"]
    assert min(learned["parameters"], learned["decode_macs_per_point"]) > 1000


def test_report_explains_missing_bd_rates(finished_run):
    deltas = {
        (row["cloud"], row["codec"]): row
        for row in read_csv_rows(finished_run / "bd_rates.csv")
        if row["metric"] == "d1_psnr"
    }
    assert float(deltas["a", "pcgc"]["bd_rate"]) < 0
    assert (deltas["a", "paper (published)"]["bd_rate"], deltas["a", "paper (published)"]["remark"]) == (
        "",
        "no overlap",
    )
    assert ("a", "other (published)") not in deltas
    assert "different conventions, which are not compared" in (finished_run / "report.html").read_text(
        "utf-8"
    )


def test_report_escapes_names_in_csv_and_latex(finished_run):
    assert {row["cloud"] for row in read_csv_rows(finished_run / "results.csv")} == {"a", f"'{MARKUP_NAME}"}
    assert MARKUP_NAME in {row["cloud"] for row in read_rows(finished_run)}
    latex = (finished_run / "tables" / "custom-mpeg-voxel-bd-rate-against-draco.tex").read_text()
    assert r"\${\textbackslash}nope\$ 50\%\_\&" in latex
    assert "\n{[1]} &" in format_latex_table([{"name": "[1]", "value": 2}])
    assert (finished_run / "figures" / "network-pcgc.pdf").read_bytes().startswith(b"%PDF")


def test_wandb_receives_result_rows(finished_run):
    (table,) = finished_run.glob("wandb/offline-run-*/files/media/table/results_*.json")
    logged = json.loads(table.read_text())
    rates = [row[logged["columns"].index("bpp")] for row in logged["data"]]
    assert sorted(rates) == sorted(row["bpp"] for row in read_rows(finished_run))


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")
def test_report_page_renders_offline(finished_run, tmp_path):
    from playwright.sync_api import sync_playwright

    page_copy, events = shutil.copy(finished_run / "report.html", tmp_path / "alone.html"), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True)
        for event in ("dialog", "pageerror", "console", "request"):
            page.on(event, lambda event_data: events.append(getattr(event_data, "url", event_data)))
        page.goto(page_copy.as_uri())
        page.get_by_text("a: pcgc", exact=True).click()
        assert page.locator("details[open] figure").count() == 4
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) > 15 and min(widths) > 300
        assert MARKUP_NAME in page.locator("table.deltas th").all_inner_texts()
        assert "Decode MACs per point" in page.inner_text("body")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert events == [page_copy.as_uri()]


def test_cache_hit_requires_same_cloud_weights_and_settings(cli, tmp_path):
    write_clouds(tmp_path / "clouds")
    model = pcc.load_model("pcgc-r1")
    model.save("mine.safetensors")
    command = build_command("models=[mine.safetensors]", "pictures=0")
    assert ", reused" not in cli(*command)
    assert ", reused" in cli(*command, "save_decoded=true")
    assert len(pcc.read((row := read_measured_rows("out")[0])["decoded"])) == row["decoded_points"]
    assert ", reused" not in cli(*command, "+model_settings.options.rho=1.5", "--force")
    assert ", reused" in cli(*command, "--force")
    alter_weight("mine.safetensors").save("mine.safetensors")
    assert ", reused" not in cli(*command)
    pcc.write("clouds/a.ply", sphere(9))
    assert ", reused" not in cli(*command)


def test_bench_resumes_after_kill(cli, tmp_path):
    write_clouds(tmp_path / "clouds")
    command = [sys.executable, "-m", "pcc", *build_command(CURVES)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | {"PYTHONUNBUFFERED": "1"}
    ) as process:
        assert process.stdout.readline().startswith(b"[1/4]")
        process.kill()
    assert not (tmp_path / "out" / "report.html").exists()
    assert ", reused" in cli(*build_command(CURVES)).splitlines()[0]
    assert len(read_measured_rows("out")) == 4


def test_bench_records_failed_cases_and_continues(cli, tmp_path, monkeypatch):
    write_clouds(tmp_path / "clouds")
    (tmp_path / "clouds" / "broken.ply").write_text("ply\n")
    monkeypatch.setenv("PCC_TMC3", "absent-tmc3")
    message = cli(*build_command(CURVES, "+curves.gpcc.anchor=gpcc"), fails=True)
    assert "6 of 10 measurements failed" in message and "set PCC_TMC3" in message and "broken.ply" in message
    assert len(read_measured_rows("out")) == 4
    assert "absent-tmc3 was not found" in (tmp_path / "out" / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("+curves.x={anchor:draco,scael:1}", "curve x: scael: there is no such setting"),
        ("+curves.x={anchor:gpcc,scale:[0.5,1],qp:[4]}", "one value for each rate point"),
        ("+curves.x={model:nope}", "no such model file"),
        ("+curves.x={published:paper.csv}", "two settings, published and convention"),
        ("convention=kitti", "unknown convention 'kitti'"),
        ("published=[nope]", "unknown published curve"),
        ("metrics=[d3]", "unknown metric 'd3'"),
        ("only=[x]", "the curves are ours, draco"),
        ("input=absent", "absent: no such file or directory"),
    ],
)
def test_bench_rejects_invalid_setting_before_any_work(cli, tmp_path, setting, message):
    write_clouds(tmp_path / "clouds")
    assert message in cli(*build_command(CURVES, setting), fails=True)
    assert list(tmp_path.glob("out/*/*")) == []


@pytest.mark.parametrize(
    "suite", ["8ivfb", "8ivfb_colour", "kitti", "lidar_bounded", "ford", "generalisation", "demo"]
)
def test_bundled_suite_is_valid(suite):
    from hydra import compose, initialize_config_dir
    from omegaconf import OmegaConf

    from pcc.bench.curves import expand_rate_points
    from pcc.utils.paths import get_resource_directory

    with initialize_config_dir(str(get_resource_directory("conf"))):
        config = compose("bench", [f"suite={suite}"])
    assert set(config.anchors) <= set(config.curves)
    for name, curve in OmegaConf.to_container(config.curves, resolve=True).items():
        assert len(expand_rate_points(name, curve, pcc.load_model)) >= 3


def test_report_separates_conflicting_peaks_and_curves(cli, tmp_path):
    write_clouds(tmp_path / "clouds")
    cli(*build_command(CURVES, "anchors=[draco]", out="sweep/0"))
    cli(*build_command(CURVES, "curves.ours.depth=[3,4]", "+curves.ours.effort=best", out="sweep/1"))
    cli(*build_command("+curves.far={depth:[4,5]}", "peak=1023", out="sweep/2"))
    cli("report", "sweep", "-o", "all")
    assert {row["codec"] for row in read_csv_rows(tmp_path / "all" / "bd_rates.csv")} == {
        "ours",
        "ours (sweep/1)",
    }
    assert "not compared" in (tmp_path / "all" / "report.html").read_text("utf-8")


def test_report_separates_clouds_with_one_name(cli, tmp_path):
    curves = "+curves={a:{anchor:draco,scale:[0.25,0.5]},b:{anchor:draco,level:0,scale:[0.25,0.5]}}"
    for radius in (9, 12):
        pcc.write("mean.ply", sphere(radius))
        cli(*build_command(curves, "anchors=[a]", "pictures=0", clouds="mean.ply", out=f"runs/{radius}"))
    cli("report", "runs", "-o", "all")
    (table,) = (tmp_path / "all").glob("tables/*-bd-rate-against-a.csv")
    bd_rates = [float(cell) for name, cell in read_csv_rows(table)[0].items() if name.endswith("D1")]
    assert len(bd_rates) == 3 and bd_rates[2] == pytest.approx(sum(bd_rates[:2]) / 2)
    (mine := table.with_name("mine.tex")).touch()
    cli("report", "runs", "-o", "all", "--anchor", "b", "--force")
    assert (table.exists(), mine.exists()) == (False, True)
    assert "pcc bench" in cli("infer", "input=mean.ply", "output_dir=runs/9", fails=True)


def test_crosscheck_finds_moved_clouds_by_hash(cli, bundle, finished_run):
    text = (bundle / "results.csv").read_text("utf-8")
    (bundle / "results.csv").write_text(text.replace(str(finished_run.parent), "/elsewhere"), "utf-8")
    assert "checks failed" in cli("crosscheck", bundle, fails=True)
    assert "checks passed" in cli("crosscheck", bundle, "--data", finished_run.parent / "clouds")


@pytest.mark.parametrize("column", ["d1_psnr", "bpp", "geometry_bpp", "parameters", "cloud_sha256", "pcqm"])
def test_crosscheck_fails_altered_result(cli, bundle, tmp_path, column):
    rows = read_csv_rows(bundle / "results.csv")[:1]
    factor = 1.01 if "geometry" in column else 1.002
    rows[0][column] = "" if "sha" in column else float(rows[0].get(column, 1)) * factor
    with (bundle / "results.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], rows[0].values()])
    cli("crosscheck", bundle, "--csv", "checks.csv", fails=True)
    (failed,) = (row for row in read_csv_rows(tmp_path / "checks.csv") if row["passed"] == "False")
    assert failed["figure"].startswith(column)


@pytest.mark.parametrize("fingerprint_repaired", [False, True])
def test_crosscheck_fails_altered_weight(cli, bundle, tmp_path, fingerprint_repaired):
    path = next(bundle.glob("models/*/model.safetensors"))
    if fingerprint_repaired:
        alter_weight(path).save(path)
    else:
        data = path.read_bytes()
        path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    cli("crosscheck", bundle, "--csv", "checks.csv", fails=True)
    assert "fingerprint" in {
        row["figure"] for row in read_csv_rows(tmp_path / "checks.csv") if row["passed"] == "False"
    }


def test_crosscheck_rejects_untrusted_command(cli, bundle):
    text = (bundle / "results.csv").read_text("utf-8")
    (bundle / "results.csv").write_text(text.replace('""draco""', '""command"", ""encoder"": ""x""'), "utf-8")
    assert "--trust-commands" in cli("crosscheck", bundle, fails=True)


def test_training_run_fills_mpeg_table_and_is_reproducible(cli, tmp_path):
    write_clouds(tmp_path / "clouds", "abc")
    (tmp_path / "clouds" / "val").mkdir()
    pcc.write(
        "clouds/val/d.ply",
        pcc.PointCloud(xyz := sphere(9), dict(zip(["nx", "ny", "nz"], xyz.T - 9.0, strict=True))),
    )
    data = ["data=clouds", "data.root=clouds", "data.crops=4", "data.batch_size=2"]
    cli("train", "init=pcgc-r4", *data, "trainer.max_steps=2", "callbacks.profile=null", "output_dir=run")
    assert "checks passed" in cli("crosscheck", "run")
    cli(*build_command("models=[run]", clouds="clouds/a.ply"))
    table = dict(map(dict.values, read_csv_rows(tmp_path / "out" / "tables" / "mpeg-training-pcgc-run.csv")))
    assert "not recorded" not in table.values()
    assert (table["Iterations, this stage"], table["Earlier stage"][:7]) == ("2", "pcgc-r4")
    assert "retrained" in cli("crosscheck", "out", "--train")
    pcc.write("clouds/b.ply", sphere(7))
    cli("crosscheck", "out", "--train", "--csv", "checks.csv", fails=True)
    assert "['b.ply']" in (tmp_path / "checks.csv").read_text()
