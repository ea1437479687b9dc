"""Detection of latent collapse during training."""

import logging
from typing import Any

from lightning import Callback, LightningModule, Trainer

log = logging.getLogger(__name__)

_DEVICE_CHECK_INTERVAL = 10  # steps between collapse checks on a GPU, where each check synchronizes


class LatentCollapseMonitor(Callback):
    """Warns when every latent channel rounds to a constant, so that the latents carry no information.

    Args:
        patience: The number of consecutive steps without an active channel before the warning.
    """

    def __init__(self, patience: int) -> None:
        self.max_inactive_steps = patience
        self._inactive_steps = 0

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any) -> None:  # type: ignore[override]
        latents = outputs.get("latents")
        if latents is None:
            return
        interval = 1 if latents.is_cpu else _DEVICE_CHECK_INTERVAL
        if trainer.global_step % interval:
            return
        low, high = latents.round().transpose(0, 1).flatten(1).aminmax(dim=1)
        active_channels = (low != high).sum().float()
        module.log("train/active_channels", active_channels, batch_size=1)
        self._inactive_steps = 0 if active_channels else self._inactive_steps + interval
        if self.max_inactive_steps <= self._inactive_steps < self.max_inactive_steps + interval:
            self._log_collapse(trainer)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self._inactive_steps > self.max_inactive_steps:
            self._log_collapse(trainer)

    def _log_collapse(self, trainer: Trainer) -> None:
        log.warning(
            "The latent has collapsed: at step %d no channel has carried information for %d steps. "
            "Train a higher rate point, and start this one from it with init=.",
            trainer.global_step,
            self._inactive_steps,
        )
