"""Periodic checkpoints, and a checkpoint on SIGTERM."""

import os
import signal
import threading
from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.exceptions import SIGTERMException

from pcc.utils.paths import write_atomically


class CheckpointCallback(Callback):
    """Replaces the file at `path` atomically, every `every_steps` steps, on SIGTERM and at the end."""

    def __init__(self, path: Path, every_steps: int) -> None:
        self.path, self.every_steps, self._is_terminated = path, every_steps, False

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        """Replace Lightning's SIGTERM handler, whose broadcast in the middle of a step deadlocks DDP."""
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_is_terminated", True))

    def on_train_batch_end(  # type: ignore[override]
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, batch_index: int
    ) -> None:
        if (batch_index + 1) % trainer.accumulate_grad_batches:
            return  # a checkpoint cannot store partly accumulated gradients
        if trainer.strategy.reduce_boolean_decision(self._is_terminated, all=False):
            self._save_checkpoint(trainer)
            self._is_terminated = False
            if "SUBMITIT_EXECUTOR" not in os.environ:  # which requeues a job only if it outlives SIGTERM
                raise SIGTERMException
        elif trainer.global_step % self.every_steps == 0:
            self._save_checkpoint(trainer)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._save_checkpoint(trainer)

    def _save_checkpoint(self, trainer: Trainer) -> None:
        if not trainer.is_global_zero:
            trainer.save_checkpoint(self.path)  # a collective call, in which only rank zero writes
            return
        with write_atomically(self.path) as temporary_path:
            trainer.save_checkpoint(temporary_path)
