import hashlib
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from omegaconf import OmegaConf

import pcc
from pcc.codecs.pcgc import Pcgc
from pcc.testing import TINY_RUN, sphere, train
from pcc.training import run
from tests.helpers.paths import REPOSITORY_ROOT
from tests.helpers.training import QUICK_RUN, read_csv

EVALUATED_RUN = (
    *(override for override in QUICK_RUN if not override.startswith("callbacks")),
    "callbacks.evaluation.clouds=1",
    "data.val_area=4000",
    "trainer.log_every_n_steps=1",
)


def test_train_writes_model_config_logs_and_images(tmp_path, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("a local run opened a connection"))
    model = train(
        tmp_path, *EVALUATED_RUN, "callbacks.evaluation.at_start=true", "trainer.enable_progress_bar=true"
    )
    assert model.notes["rate"] == "r4"
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["rate"]["weight"] == 2
    rows = read_csv(tmp_path / "validation.csv")
    assert [row["step"] for row in rows] == ["0", "2"]
    assert float(rows[1]["bpp"]) == 8 * int(rows[1]["bytes"]) / int(rows[1]["points"])
    assert float(rows[1]["estimated_bpp"]) == pytest.approx(float(rows[1]["bpp"]), rel=0.1)
    assert json.loads((tmp_path / "profile.json").read_text())["parameters"] == 778_135
    assert {"train/loss", "val/d2_psnr"} <= set(read_csv(tmp_path / "csv/version_0/metrics.csv")[0])
    tags = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tags()
    assert {"val/bpp", "val/peak", "profile/decode_macs_per_point"} <= set(tags["scalars"])
    assert tags["images"] == ["val/error0"]
    assert not (tmp_path / "wandb").exists()


def test_train_records_stats_and_repeats_from_saved_config(tmp_path, untrained_pcgc):
    for name, radius in (("train", 9), ("val", 8), ("test", 7)):
        (tmp_path / "clouds" / name).mkdir(parents=True)
        pcc.write(tmp_path / "clouds" / name / "a.ply", sphere(radius))
    settings = *TINY_RUN, "data=clouds", f"data.root={tmp_path / 'clouds'}", f"init={untrained_pcgc}"
    train(tmp_path / "run", *settings, "module.decay_share=0", "trainer.max_steps=1")
    model = train(tmp_path / "run", *settings, "module.decay_share=0", "trainer.max_steps=2")
    stats = json.loads((tmp_path / "run/training.json").read_text())
    assert stats.pop("data_files") == {
        name: hashlib.sha256((tmp_path / "clouds" / name).read_bytes()).hexdigest()
        for name in ("train/a.ply", "val/a.ply")
    }
    assert stats == model.notes["training"]
    assert stats["init"]["fingerprint"] == pcc.load_model(untrained_pcgc).fingerprint.hex()
    assert (stats["steps"], stats["batch_size"], stats["data"]["crop_size"]) == (2, 1, 64)
    assert stats["platform"]["torch"] == torch.__version__
    assert stats["seconds"] > stats["loading_seconds"] > 0
    assert stats["peak_memory_mb"] > 0
    assert str(tmp_path.parent) not in json.dumps(model.notes)

    before = sorted((tmp_path / "run").rglob("*"))
    again = run.train(OmegaConf.load(tmp_path / "run/config.yaml"), tmp_path / "again")
    assert again.fingerprint == model.fingerprint
    assert sorted((tmp_path / "run").rglob("*")) == before


def test_validation_and_infer_report_requested_metrics(cli):
    xyz = sphere(8)
    colored = pcc.PointCloud(
        xyz, dict(zip(("red", "green", "blue"), (15 * xyz.T).astype(np.uint8), strict=True))
    )
    for name, cloud in (("train/a", colored), ("val/bare", xyz), ("val/colored", colored)):
        Path("clouds", name).parent.mkdir(parents=True, exist_ok=True)
        pcc.write(f"clouds/{name}.ply", cloud)
    settings = "data=clouds", "data.root=clouds", "data.crops=2", "data.batch_size=1", "trainer.max_steps=1"
    cli("train", *settings, "callbacks.profile=null", "callbacks.evaluation.metrics=[yuv]", "output_dir=run")
    uncolored, scored = read_csv(Path("run/validation.csv"))
    assert uncolored["y_psnr"] == ""
    assert float(read_csv(Path("run/csv/version_0/metrics.csv"))[-1]["val/y_psnr"]) == float(scored["y_psnr"])
    cli("infer", "model=run/model.safetensors", "input=clouds/val", "metrics=[yuv]", "output_dir=out")
    assert read_csv(Path("out/results.csv"))[1]["y_psnr"] == scored["y_psnr"]
    assert cli("infer", "input=clouds/val", "metrics=[nope]", fails=True).count("unknown metric") == 1


def test_wandb_receives_scalars_config_table_cloud_and_model(tmp_path):
    from wandb.proto.wandb_internal_pb2 import Record

    train(tmp_path, *EVALUATED_RUN, "logger=wandb", "logger.wandb.offline=true")
    (log,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    records = [Record.FromString(data) for data in parse_leveldb_records(log.read_bytes())]
    history = {
        "/".join(item.nested_key) or item.key: item.value_json for r in records for item in r.history.item
    }
    validation = read_csv(tmp_path / "validation.csv")[0]
    assert float(history["val/bpp"]) == float(validation["bpp"])
    assert "train/loss" in history
    config = {item.key: item.value_json for record in records for item in record.config.update}
    assert json.loads(config["rate"]) == {"name": "r4", "weight": 2}
    (table,) = log.parent.glob("files/media/table/val/rate_distortion*.json")
    table = json.loads(table.read_text())
    assert table["data"][0][table["columns"].index("d1_psnr")] == float(validation["d1_psnr"])
    (cloud,) = log.parent.glob("files/media/object3D/val/decoded0*.json")
    assert np.array(json.loads(cloud.read_text())).shape == (int(validation["decoded_points"]), 6)
    (artifact,) = [record.artifact for record in records if record.artifact.type == "model"]
    (entry,) = artifact.manifest.contents
    assert (entry.path, entry.size) == ("model.safetensors", (tmp_path / "model.safetensors").stat().st_size)


def parse_leveldb_records(data):
    """A .wandb file is a LevelDB log after a 7-byte header: records are fragmented at 32 KiB blocks."""
    position, record = 7, b""
    while position < len(data):
        if -position % 32768 < 7:
            position += -position % 32768
        length, record_type = int.from_bytes(data[position + 4 : position + 6], "little"), data[position + 6]
        record += data[position + 7 : position + 7 + length]
        position += 7 + length
        if record_type in (1, 4):
            yield record
            record = b""


@pytest.mark.parametrize(("signal_number", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_train_resumes_after_signal_to_same_weights(tmp_path, signal_number, status):
    overrides = (*QUICK_RUN, "trainer.max_steps=30", "checkpoint_every_steps=2")
    script = REPOSITORY_ROOT / "train.py"
    with subprocess.Popen(
        [sys.executable, script, *overrides, f"output_dir={tmp_path / 'killed'}"]
    ) as process:
        while not (tmp_path / "killed/last.ckpt").exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal_number)
    assert process.returncode == status
    assert not (tmp_path / "killed/model.safetensors").exists()
    assert (
        train(tmp_path / "killed", *overrides).fingerprint
        == train(tmp_path / "uninterrupted", *overrides).fingerprint
    )


def test_multirun_separates_directories_and_weights_by_seed(cli, tmp_path):
    cli("train", "--multirun", *QUICK_RUN, "seed=1,2,1", "output_dir=sweep")
    first, second, again = (pcc.load_model(f"sweep/{job}/model.safetensors").fingerprint for job in range(3))
    assert first == again != second
    assert [path.name for path in tmp_path.iterdir()] == ["sweep"]


def test_init_starts_new_rate_point_from_model(tmp_path, untrained_pcgc):
    model = train(
        tmp_path, *QUICK_RUN, f"init={untrained_pcgc}", "seed=5", "rate.weight=3", "export.dtype=float16"
    )
    start, weight = pcc.load_model(untrained_pcgc), "decoder.0.conv.weight"
    assert model.notes["rate"] == "w3"
    assert model.tensors[weight].dtype == np.float16
    assert 0 < np.abs(model.tensors[weight] - start.tensors[weight]).max() < 0.005


def test_mixed_precision_with_loader_worker_tracks_float32_loss(tmp_path):
    settings = *QUICK_RUN, "sparse=reference", "optimizer=adam", "trainer.log_every_n_steps=1"
    mixed = train(tmp_path / "mixed", *settings, "trainer.precision=bf16-mixed", "data.workers=1")
    full = train(tmp_path / "full", *settings, "trainer.precision=32-true")
    mixed_losses, full_losses = (
        [float(row["train/loss"]) for row in read_csv(tmp_path / name / "csv/version_0/metrics.csv")]
        for name in ("mixed", "full")
    )
    assert (mixed.notes["training"]["precision"], len(mixed_losses)) == ("bf16-mixed", 2)
    assert mixed.fingerprint != full.fingerprint
    assert mixed_losses != full_losses
    assert mixed_losses == pytest.approx(full_losses, rel=0.05)


def test_train_preserves_results_of_other_run(tmp_path):
    before = train(tmp_path, *QUICK_RUN).fingerprint
    with pytest.raises(pcc.PccError, match="other settings for rate"):
        train(tmp_path, *QUICK_RUN, "rate=r2")
    assert train(tmp_path, *QUICK_RUN).fingerprint == before
    assert train(tmp_path, *QUICK_RUN, "trainer.max_steps=3").fingerprint != before
    assert pcc.load_model(tmp_path / f"model-{before.hex()}.safetensors").fingerprint == before


def test_train_preserves_unrelated_config_file(tmp_path):
    (tmp_path / "config.yaml").write_text("mine: true")
    with pytest.raises(pcc.PccError, match="not the config of a run"):
        train(tmp_path, *QUICK_RUN)


def test_evaluation_skips_cloud_that_cannot_be_scored(cli):
    xyz = sphere(8)
    for name in ("clouds/train", "clouds/val"):
        Path(name).mkdir(parents=True)
        pcc.write(
            f"{name}/a.ply", pcc.PointCloud(xyz, dict.fromkeys(("nx", "ny", "nz"), np.full(len(xyz), np.nan)))
        )
    settings = "data=clouds", "data.root=clouds", "data.crops=2", "trainer.max_steps=1", "output_dir=run"
    assert "Skipped the validation cloud val/a.ply" in cli("train", *settings)
    assert Path("run/model.safetensors").exists()


def test_train_stops_on_nan_loss(cli, monkeypatch):
    monkeypatch.setattr(Pcgc, "objective", lambda _, bpp, *__: bpp * torch.nan)
    assert "the loss is nan at step 0" in cli("train", *QUICK_RUN, "output_dir=run", fails=True)
    assert not Path("run/model.safetensors").exists()


def test_train_warns_of_latent_collapse(cli, untrained_pcgc):
    model = pcc.load_model(untrained_pcgc)
    tensors = model.tensors | {"to_latents.weight": 0 * model.tensors["to_latents.weight"]}
    type(model)("pcgc", {}, tensors).save("collapsed.safetensors")
    overrides = (*QUICK_RUN, "callbacks.collapse.patience=2", "optimizer.lr=1e-6")
    assert "has collapsed" in cli("train", *overrides, "init=collapsed.safetensors", "output_dir=collapsed")
    assert "has collapsed" not in cli("train", *overrides, "output_dir=active")


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("data=meshes", "data.root="),
        ("codec=nope", "pcgc"),
        ("rate.weight=1/2", "rate.weight must be a positive number"),
        ("threads=auto", "threads"),
        ("typo=1", "typo"),
        ("init=missing", "missing: no such model"),
        ("codec.distortion=l2", "bce or focal"),
        ("codec=lut_sr", "no weights"),
        ("sparse=nope", "back end"),
        ("trainer.accelerator=nope", "nope"),
        ("trainer.max_steps=abc", "max_steps"),
        ("trainer.devices=abc", "abc"),
        ("+trainer.strategy=ddp_spawn", "trainer.strategy"),
        ("callbacks.evaluation.metrics=[nope]", "unknown metric"),
        ("checkpoint_every_steps=0", "checkpoint_every_steps"),
    ],
)
def test_train_explains_invalid_setting(cli, override, cause):
    assert cause in cli("train", override, "output_dir=run", fails=True)
