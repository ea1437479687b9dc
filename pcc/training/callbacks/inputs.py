"""The inputs of the callbacks that code validation clouds, all derived from the Trainer."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pcc.cloud import PointCloud
from pcc.codecs.checkpoint import CodecCheckpoint
from pcc.errors import PccError
from pcc.training.callbacks.stats import TrainingStatsCallback

log = logging.getLogger(__name__)


def export_model(trainer: Any) -> CodecCheckpoint:
    """Return the current weights of the trainer's CodecModule as a model.

    With a TrainingStatsCallback, the model has the config's `export.dtype` and the run's notes.
    """
    codec, device = trainer.lightning_module.codec, str(trainer.strategy.root_device)
    for stats in trainer.callbacks:
        if isinstance(stats, TrainingStatsCallback):
            return codec.create_checkpoint(
                stats.config["export"]["dtype"], stats.create_notes(trainer), device
            )
    return codec.create_checkpoint(device=device)


def load_validation_clouds(trainer: Any, count: int) -> dict[str, PointCloud]:
    """Return the first `count` readable validation clouds of the trainer's data module, by name."""
    clouds: dict[str, PointCloud] = {}
    for source in trainer.datamodule.sources[1]:
        if len(clouds) == count:
            break
        with skip_failed_cloud(source.name):
            clouds[source.name] = source.load_cloud()
    if count and not clouds:
        log.warning("There are no validation clouds; set data.val_root, or provide more than one file.")
    return clouds


@contextmanager
def skip_failed_cloud(name: str) -> Iterator[None]:
    """Log a PccError about the validation cloud `name` instead of letting it end the run."""
    try:
        yield
    except PccError as error:
        log.warning("Skipped the validation cloud %s: %s", name, error)
