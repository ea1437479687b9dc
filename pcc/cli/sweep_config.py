"""Protection of multirun.yaml, which Hydra overwrites before any job can check its output directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from pcc.errors import PccError
from pcc.utils.paths import check_output_prefix, write_atomically

_backups: ContextVar[dict[Path, bytes] | None] = ContextVar("sweep_config_backups", default=None)


class SweepConfigBackup(Callback):
    """Saves an existing multirun.yaml for `protect_sweep_config`, and rejects one that is not Hydra's."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        path, backups = Path(config.hydra.sweep.dir, "multirun.yaml"), _backups.get()
        if backups is None or not path.is_file():
            return
        content = path.read_bytes()
        try:
            if content:  # another rank may be writing it
                check_output_prefix(path, b"hydra:", force=False)
        except PccError as error:  # Hydra turns any Exception in a callback into a warning
            raise SystemExit(f"pcc: {error}") from error
        backups[path] = content


@contextmanager
def protect_sweep_config(force: bool) -> Iterator[None]:
    """Restore an existing multirun.yaml unless every job of the sweep in the block succeeds.

    Args:
        force: Whether the file may be replaced in any case.
    """
    backups: dict[Path, bytes] = {}
    token = _backups.set(None if force else backups)
    try:
        yield
    except BaseException:
        for path, content in backups.items():
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(content)
        raise
    finally:
        _backups.reset(token)
