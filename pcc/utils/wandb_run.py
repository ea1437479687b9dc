"""Start-up of a Weights & Biases run, for training and for benchmarks."""

import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pcc.errors import PccError

_RUN_ID_FILE = "wandb-id.txt"


def start_wandb_run(
    directory: Path,
    *,
    offline_hint: str,
    resume: bool = False,
    error_type: type[PccError] = PccError,
    initialize: Callable[..., Any] | None = None,
    **settings: Any,
) -> Any:
    """Start a W&B run, and return what `initialize` returns.

    Args:
        directory: The run directory, below which W&B writes its files.
        offline_hint: The setting that selects offline mode, for the error message.
        resume: Store the run id in `directory`, so that a resumed job continues the same W&B run.
        error_type: The error to raise if W&B does not start.
        initialize: Replaces `wandb.init`. It receives `settings`, with `dir` and any `id` added.
        **settings: Keyword arguments of `wandb.init`.
    """
    import wandb

    if resume:
        id_path = directory / _RUN_ID_FILE
        if not id_path.exists():
            id_path.write_text(uuid.uuid4().hex[:12])
        settings = {"id": id_path.read_text(), "resume": "allow", **settings}
    try:
        return (initialize or wandb.init)(**{"dir": str(directory), **settings})
    except (wandb.Error, TypeError, ValueError) as error:
        raise error_type(f"W&B did not start: {error} ({offline_hint} needs no account)") from error
