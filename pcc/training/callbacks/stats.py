"""The statistics of a training run that MPEG's guidelines ask to be reported."""

import time
from pathlib import Path
from typing import Any

import psutil
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import LambdaCallback

from pcc.codecs.checkpoint import CodecCheckpoint
from pcc.evaluation.platform import describe_platform


class TrainingStatsCallback(Callback):
    """Measures the time and peak memory of the training steps, with data loading, over all resumptions.

    It must be the first callback and `timer_reset` the last, which excludes evaluation and checkpoints.

    Args:
        config: The resolved training config.
        initial_model: The `init=` model, or None.
    """

    def __init__(self, config: dict[str, Any], initial_model: CodecCheckpoint | None) -> None:
        self.config, self.seconds, self.loading_seconds, self.peak_bytes = config, 0.0, 0.0, 0
        self.init = initial_model and {
            "name": Path(str(config["init"])).name,
            "fingerprint": initial_model.fingerprint.hex(),
        }
        self._process, self._start_time = psutil.Process(), 0.0
        self.timer_reset = LambdaCallback(
            on_train_start=self._reset_timer, on_train_batch_end=self._reset_timer
        )

    def _reset_timer(self, *_: Any) -> None:
        self._start_time = time.perf_counter()

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:  # type: ignore[override]
        self.loading_seconds += time.perf_counter() - self._start_time
        if module.device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(module.device)

    def on_before_backward(self, trainer: Trainer, module: LightningModule, loss: Any) -> None:
        self._update_peak_memory(module.device)  # every activation is alive here

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:  # type: ignore[override]
        self.seconds += time.perf_counter() - self._start_time
        self._update_peak_memory(module.device)

    def _update_peak_memory(self, device: torch.device) -> None:
        is_cuda = device.type == "cuda"
        used_bytes = torch.cuda.max_memory_allocated(device) if is_cuda else self._process.memory_info().rss
        self.peak_bytes = max(self.peak_bytes, used_bytes)

    def collect_stats(self, trainer: Any) -> dict[str, Any]:
        """Return the contents of training.json. Model files also store them, so they contain no paths."""
        config, module = self.config, trainer.lightning_module
        name, weight = config["rate"]["name"], config["rate"]["weight"]
        data = _describe_target(config["data"])
        data |= {key: Path(str(data[key])).resolve().name for key in ("root", "val_root") if data.get(key)}
        optimizer = _describe_target(config["optimizer"])
        return {
            "platform": describe_platform(),
            "batch_size": module.get_batch_size() * trainer.accumulate_grad_batches * trainer.world_size,
            "batch_unit": module.batch_unit,
            "devices": trainer.world_size,
            "device": trainer.strategy.root_device.type,
            "loss": config["loss"],
            "optimizer": f"{optimizer.pop('kind')}({', '.join(f'{k}={v}' for k, v in optimizer.items())})",
            "learning_rate_policy": module.format_learning_rate_policy(),
            "steps": trainer.global_step,
            "seconds": round(self.seconds, 2),
            "loading_seconds": round(self.loading_seconds, 3),
            "precision": trainer.precision,
            "parameters": sum(parameter.numel() for parameter in module.codec.parameters()),
            "peak_memory_mb": round(self.peak_bytes / 2**20),
            "data": data,
            "init": self.init,
            "rate": {
                "name": name if config["rates"].get(name) == weight else f"w{weight:g}",
                "weight": weight,
            },
        }

    def create_notes(self, trainer: Trainer) -> dict[str, Any]:
        """Return the `notes` of a model file that is exported at the trainer's current step."""
        stats = self.collect_stats(trainer)
        return {
            "rate": stats["rate"]["name"],
            "weight": stats["rate"]["weight"],
            "steps": stats["steps"],
            "training_seconds": round(self.seconds),
            "training": stats,
        }

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("seconds", "loading_seconds", "peak_bytes", "init")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)


def _describe_target(entry: dict[str, Any]) -> dict[str, Any]:
    settings = {key: value for key, value in entry.items() if not key.startswith("_")}
    return {"kind": entry["_target_"].rpartition(".")[2], **settings}
