"""The progress bar of a training run."""

import math
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import TQDMProgressBar


class StepProgressBar(TQDMProgressBar):
    """Counts steps to the end of the run, since there are no epochs."""

    @property
    def total_train_batches(self) -> float:
        max_steps = self.trainer.max_steps
        return math.inf if max_steps < 0 else max_steps * self.trainer.accumulate_grad_batches

    def on_train_epoch_start(self, trainer: Trainer, *arguments: Any) -> None:  # type: ignore[override]
        super().on_train_epoch_start(trainer, *arguments)
        self.train_progress_bar.set_description("Training")

    def get_metrics(self, trainer: Trainer, module: LightningModule) -> dict[str, Any]:  # type: ignore[override]
        metrics = trainer.callback_metrics
        return {
            name: float(metrics[key])
            for name in ("loss", "estimated_bpp")
            if (key := f"train/{name}") in metrics
        }
