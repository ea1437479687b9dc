import json
from functools import partial

import pytest
import torch
from lightning import Trainer
from lightning.pytorch.loggers import CSVLogger

from pcc.codecs.geo_cnn import GeoCnn
from pcc.data.modules import SyntheticShapeDataModule
from pcc.training.callbacks.evaluation import EvaluationCallback
from pcc.training.callbacks.profiler import ProfilerCallback
from pcc.training.module import CodecModule
from tests.helpers.training import CROP_SETTINGS, read_csv


@pytest.mark.slow
def test_callbacks_work_in_plain_trainer(tmp_path):
    codec, directory = GeoCnn(channels=2, seamless=False), tmp_path / "run"
    optimizer = partial(torch.optim.Adam, lr=1e-3)
    module = CodecModule(codec, 0.003, optimizer, seed=0, warmup_steps=0, decay_share=0, rate_warmup_steps=0)
    data = SyntheticShapeDataModule(2, [3000, 5000], [2], val_area=300, resampled=0, **CROP_SETTINGS)
    trainer = Trainer(
        max_steps=2,
        accelerator="cpu",
        default_root_dir=directory,
        logger=CSVLogger(tmp_path),
        callbacks=[EvaluationCallback(every_steps=1, clouds=1), ProfilerCallback()],
    )
    trainer.fit(module, datamodule=data)
    rows = read_csv(directory / "validation.csv")
    assert [row["step"] for row in rows] == ["1", "2"]
    assert rows[0]["weights"] != rows[1]["weights"] == codec.create_checkpoint().fingerprint.hex()
    assert float(rows[1]["bpp"]) == 8 * int(rows[1]["bytes"]) / int(rows[1]["points"])
    assert (directory / "validation/cloud0-step0000002.png").exists()
    assert json.loads((directory / "profile.json").read_text())["decode"]["macs"] > 0
    logged = set(read_csv(tmp_path / "lightning_logs/version_0/metrics.csv")[0])
    assert {"val/bpp", "profile/decode_macs_per_point"} <= logged
