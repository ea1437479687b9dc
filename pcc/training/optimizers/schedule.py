"""The budget of a run, in steps and in wall-clock time, and the learning rate that follows from it."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import Timer

from pcc.errors import TrainingError

DEFAULT_MAX_STEPS = 10_000
_DURATION = re.compile(r"(?:(\d+)[-:])?(\d+):(\d\d):(\d\d)")


def parse_duration(value: Any) -> timedelta:
    """Parse `trainer.max_time`.

    Args:
        value: Seconds, or `HH:MM:SS` with optional leading days as `DD:` (Lightning) or `DD-` (Slurm).
    """
    duration = timedelta()
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < 1e9:
        duration = timedelta(seconds=value)
    elif match := _DURATION.fullmatch(str(value)):
        days, hours, minutes, seconds = (int(field or 0) for field in match.groups())
        duration = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    if not duration:
        raise TrainingError(
            f"trainer.max_time must be a positive number of seconds, HH:MM:SS or DD:HH:MM:SS, not {value!r}"
        )
    return duration


def resolve_budget(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the config's `trainer` section with `max_steps` and `max_time` as Lightning takes them."""
    max_time = None if settings.get("max_time") is None else parse_duration(settings["max_time"])
    max_steps = settings["max_steps"]
    if max_steps is None:
        max_steps = -1 if max_time else DEFAULT_MAX_STEPS
    return settings | {"max_steps": max_steps, "max_time": max_time}


@dataclass(frozen=True)
class TrapezoidSchedule:
    """Linear warm-up, a constant phase, and linear decay to zero at the end of the budget.

    The factor depends only on the trainer's step and elapsed time, so a run can resume with a larger budget.
    With both a step and a time budget, the decay follows whichever ends first.
    """

    warmup_steps: int
    decay_fraction: float

    def compute_factor(self, trainer: Trainer) -> float:
        """Return the multiplier of the peak learning rate for the trainer's next step."""
        step, max_steps = trainer.global_step, trainer.max_steps
        factor = min((step + 1) / max(self.warmup_steps, 1), 1)
        if max_steps >= 0:
            factor = min(factor, (max_steps - step) / max(self.decay_fraction * max_steps, 1))
        remaining_fraction = _get_remaining_time_fraction(trainer)
        if remaining_fraction is not None and self.decay_fraction:
            factor = min(factor, remaining_fraction / self.decay_fraction)
        return factor

    def format_policy(self) -> str:
        """Return the policy in words, for the training record."""
        return (
            f"rises linearly for {self.warmup_steps} steps, holds, "
            f"and falls linearly to zero over the last {self.decay_fraction:.0%} of the run"
        )


def _get_remaining_time_fraction(trainer: Any) -> float | None:
    """Every rank uses the clock of rank zero, since replicas with different learning rates diverge."""
    for timer in trainer.callbacks:
        if isinstance(timer, Timer) and (remaining := timer.time_remaining()) is not None:
            return trainer.strategy.broadcast(max(remaining, 0) / (remaining + timer.time_elapsed()))
    return None
