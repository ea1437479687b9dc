"""Logs a bench run's tables and figures to Weights & Biases."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pcc.bench.report.files import Report
from pcc.utils.tables import tabulate_rows
from pcc.utils.wandb_run import start_wandb_run


@contextmanager
def track_run(suite: dict[str, Any], output_directory: Path) -> Iterator[Callable[[Report], None]]:
    """Yield a function that logs a report. The W&B run starts first, so a missing account wastes no work.

    Args:
        suite: The resolved config, whose `wandb` section holds the arguments of `wandb.init`.
        output_directory: The bench run.
    """
    if suite["wandb"]["mode"] == "disabled":
        yield lambda report: None
        return
    import wandb

    def log_report(report: Report) -> None:
        entries: dict[str, Any] = {"report": wandb.Html(report.page, inject=False, data_is_not_path=True)}
        for name, rows in report.tables.items():
            columns, cells = tabulate_rows(rows)
            entries[name] = wandb.Table(list(columns), cells)
        entries |= {f"figures/{name}": wandb.Image(str(path)) for name, path in report.figures.items()}
        run.log(entries)

    with start_wandb_run(
        output_directory, offline_hint="wandb.mode=offline", job_type="bench", config=suite, **suite["wandb"]
    ) as run:
        yield log_report
