"""The LightningModule that trains any codec. A subclass is selected with `module._target_`."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor
from torch.utils.data import Dataset

from pcc.codecs.learned import Estimate, LearnedCodec
from pcc.errors import TrainingError
from pcc.geometry.grid import Voxels
from pcc.training.optimizers.schedule import TrapezoidSchedule
from pcc.utils.migration import migrate_callback_states


class CodecModule(LightningModule):
    """Minimizes the rate-distortion loss of a codec.

    Args:
        codec: The codec to train.
        weight: The Lagrange multiplier that `codec.objective` receives.
        optimizer: Creates the optimizer from parameter groups.
        seed: Determines, together with the step, the noise of the training pass.
        warmup_steps: The number of steps over which the learning rate rises.
        decay_share: The final fraction of the run, over which the learning rate decays to zero.
        rate_warmup_steps: The number of steps over which the rate term is phased in.
    """

    batch_unit = "clouds"

    def __init__(
        self,
        codec: LearnedCodec,
        weight: float,
        optimizer: Callable[..., torch.optim.Optimizer],
        seed: int,
        warmup_steps: int,
        decay_share: float,
        rate_warmup_steps: int,
    ) -> None:
        super().__init__()
        self.codec, self.weight, self.create_optimizer, self.seed = codec, weight, optimizer, seed
        self.schedule = TrapezoidSchedule(warmup_steps, decay_share)
        self.rate_warmup_steps = rate_warmup_steps
        self._step_losses: list[Tensor] = []  # one for each accumulated batch of the current step

    def create_training_batches(self, clouds: Dataset) -> Dataset:
        """Return the inputs of `estimate_batch`, given the data module's indexed batches of `clouds`."""
        return clouds

    def get_batch_size(self) -> int:
        """Return the batch size of one device, in `batch_unit`."""
        return self.trainer.datamodule.batch_size  # type: ignore[attr-defined]

    def estimate_batch(self, batch: Any) -> Estimate:
        return self.codec(batch)

    def training_step(self, batch: Sequence[Voxels], batch_index: int) -> dict[str, Any]:
        # Seeded by the step, so that a resumed run draws the same noise as an uninterrupted one.
        accumulation_index = batch_index % self.trainer.accumulate_grad_batches
        shard_index = accumulation_index * self.trainer.world_size + self.global_rank
        seed = np.random.SeedSequence([self.seed, self.global_step, shard_index]).generate_state(1)
        torch.default_generator.manual_seed(int(seed[0]))
        if self.device.type == "cuda":
            torch.cuda.manual_seed(int(seed[0]))
        estimate = self.estimate_batch(batch)
        # Until the decoder has learned to use the latents, a rate penalty only makes them collapse.
        rate_factor = min((self.global_step + 1) / max(self.rate_warmup_steps, 1), 1.0)
        loss = self.codec.objective(rate_factor * estimate.bpp, estimate.distortion, self.weight)
        self._step_losses.append(loss.detach())
        metrics = {
            "loss": loss,
            "estimated_bpp": estimate.bpp,
            "distortion": estimate.distortion,
            **estimate.logs,
        }
        self.log_dict(
            {f"train/{name}": value.detach() for name, value in metrics.items()}, batch_size=len(batch)
        )
        return {"loss": loss, "latents": None if estimate.latents is None else estimate.latents.detach()}

    def configure_gradient_clipping(
        self,
        optimizer: Any,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        norm = torch.nn.utils.clip_grad_norm_(self.parameters(), gradient_clip_val or torch.inf, foreach=True)
        scalars = {"loss": torch.stack(self._step_losses).sum()}
        self._step_losses.clear()
        if getattr(self.trainer.precision_plugin, "scaler", None) is None:  # float16 overflows by design
            scalars["gradient"] = norm
        self._require_finite(scalars)

    def configure_optimizers(self) -> Any:
        scales: dict[Tensor, float] = dict.fromkeys(self.codec.parameters(), 1.0)
        for module in self.codec.modules():
            if hasattr(module, "learning_rate_scale"):
                scales.update(dict.fromkeys(module.parameters(), module.learning_rate_scale))  # type: ignore[arg-type]
        groups = defaultdict(list)
        for parameter, scale in scales.items():
            if parameter.requires_grad:
                groups[scale].append(parameter)
        optimizer = self.create_optimizer([{"params": group} for group in groups.values()])
        for group, scale in zip(optimizer.param_groups, groups, strict=True):
            group["peak_lr"] = group["lr"] * scale
        return optimizer

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["callbacks"] = migrate_callback_states(checkpoint.get("callbacks", {}))

    def on_train_batch_start(self, batch: Any, batch_index: int) -> None:
        factor = self.schedule.compute_factor(self.trainer)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = group["peak_lr"] * factor

    def format_learning_rate_policy(self) -> str:
        return self.schedule.format_policy()

    def _require_finite(self, scalars: dict[str, Tensor]) -> None:
        """Stop all ranks before the optimizer runs. This is the module's one device synchronization."""
        values = torch.stack([scalar.float() for scalar in scalars.values()]).tolist()
        failures = [
            f"the {name} is {value}"
            for name, value in zip(scalars, values, strict=True)
            if not math.isfinite(value)
        ]
        if not self.trainer.strategy.reduce_boolean_decision(not failures):
            cause = failures[0] if failures else "the loss is not finite on another device"
            raise TrainingError(
                f"{cause} at step {self.global_step}, so training stopped; "
                "try a lower optimizer.lr, or trainer.precision=32"
            )
