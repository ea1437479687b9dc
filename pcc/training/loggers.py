"""Logging of images, tables, clouds and models, and the W&B logger."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Trainer
from lightning.pytorch.loggers import TensorBoardLogger, WandbLogger
from PIL.Image import Image

from pcc.errors import TrainingError
from pcc.utils.tables import tabulate_rows
from pcc.utils.wandb_run import start_wandb_run

_MAX_LOGGED_POINTS = 100_000


class MediaLogger:
    """Sends each item to those loggers of `trainer` that support its type, at the trainer's current step."""

    def __init__(self, trainer: Trainer) -> None:
        self._loggers, self._step = trainer.loggers, trainer.global_step
        self._wandb_loggers = [logger for logger in self._loggers if isinstance(logger, WandbLogger)]
        self._tensorboard_writers = [
            logger.experiment for logger in self._loggers if isinstance(logger, TensorBoardLogger)
        ]

    def log_scalars(self, values: dict[str, float]) -> None:
        for logger in self._loggers:
            logger.log_metrics(values, self._step)

    def log_image(self, name: str, image: Image) -> None:
        for writer in self._tensorboard_writers:
            writer.add_image(name, np.asarray(image), self._step, dataformats="HWC")
        for logger in self._wandb_loggers:
            logger.log_image(name, [image], self._step)

    def log_table(self, name: str, rows: Sequence[dict[str, Any]]) -> None:
        columns, cells = tabulate_rows(rows)
        for logger in self._wandb_loggers:
            logger.log_table(name, columns, cells, step=self._step)

    def log_cloud(self, name: str, xyz: np.ndarray, colors: np.ndarray) -> None:
        for logger in self._wandb_loggers:
            import wandb

            indices = np.random.default_rng(0).permutation(len(xyz))[:_MAX_LOGGED_POINTS]
            points: Any = wandb.Object3D(np.column_stack([xyz[indices], colors[indices]]))
            logger.log_metrics({name: points}, self._step)

    def log_model(self, path: Path, codec_name: str, notes: dict[str, Any]) -> None:
        for logger in self._wandb_loggers:
            import wandb

            artifact = wandb.Artifact(f"{codec_name}-{logger.experiment.id}", "model", metadata=notes)
            artifact.add_file(str(path))
            logger.experiment.log_artifact(artifact)

    def finish_runs(self) -> None:
        """End the W&B run, since the next job of a multirun would otherwise log into it."""
        for logger in self._wandb_loggers:
            logger.experiment.finish()


def create_wandb_logger(save_dir: str, **settings: Any) -> WandbLogger:
    """Start W&B with the run id that `save_dir` stores, so that a resumed run continues its curves.

    Args:
        save_dir: The run directory.
        **settings: Further arguments of Lightning's WandbLogger.
    """
    if settings.get("offline"):  # Lightning only sets an environment variable, which W&B reads once
        settings["mode"] = "offline"

    def initialize_logger(**run_settings: Any) -> WandbLogger:
        del run_settings["dir"]  # WandbLogger derives it from save_dir
        logger = WandbLogger(save_dir=save_dir, **run_settings)
        _ = logger.experiment  # this starts the run
        return logger

    return start_wandb_run(
        Path(save_dir),
        offline_hint="logger.wandb.offline=true",
        resume=True,
        error_type=TrainingError,
        initialize=initialize_logger,
        **settings,
    )
