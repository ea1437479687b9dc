"""The package's resource directories, and atomic output files under the commands' overwrite rule."""

import filecmp
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from pcc.errors import OutputExistsError, prefix_errors

StrPath = str | os.PathLike[str]
TEMPORARY_NAME_PATTERN = r"\.[0-9a-f]{32}(\.[^.]*)?"  # of the files that `write_atomically` creates


def get_resource_directory(name: str) -> Path:
    """Return the directory `name`, "conf" or "checkpoints": inside a wheel's package, or in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / name if (package / name).is_dir() else package.parent / name


def list_plugin_modules() -> list[str]:
    """Return the modules that installed packages register under the entry point group `pcc.plugins`."""
    from importlib.metadata import entry_points  # slow, and `pcc --help` imports this module

    return [entry_point.module for entry_point in entry_points(group="pcc.plugins")]


def list_plugin_config_directories() -> list[Path]:
    """Return the directories in PCC_CONF_PATH, and then `conf` in each `pcc.plugins` package."""
    from importlib.resources import files

    user_directories = [
        Path(entry).resolve() for entry in os.environ.get("PCC_CONF_PATH", "").split(os.pathsep) if entry
    ]
    return user_directories + [Path(str(files(module) / "conf")) for module in list_plugin_modules()]


def compute_file_sha256(path: StrPath) -> str:
    """Return the SHA-256 digest of the file at `path`, in hexadecimal."""
    with prefix_errors(path), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class _Transaction:
    def __init__(self, force: bool) -> None:
        self.force = force
        self.temporary_paths: dict[Path, Path] = {}  # by output path
        self.obsolete_paths: list[Path] = []
        self.created_directories: list[Path] = []

    def commit(self) -> None:
        for output_path, temporary_path in self.temporary_paths.items():
            with prefix_errors(output_path):
                _rename_keeping_permissions(temporary_path, output_path.resolve())
        for path in self.obsolete_paths:
            with prefix_errors(path):
                path.unlink(missing_ok=True)
        self.created_directories.clear()

    def clean_up(self) -> None:
        for temporary_path in self.temporary_paths.values():
            temporary_path.unlink(missing_ok=True)
        for directory in reversed(self.created_directories):
            with suppress(OSError):  # another process has written to it
                directory.rmdir()


_active_transaction: ContextVar[_Transaction | None] = ContextVar("active_transaction", default=None)


@contextmanager
def protect_outputs(force: bool) -> Iterator[None]:
    """Apply the commands' overwrite rule to every `write_atomically` and `remove_output` in the block.

    The outputs appear together when the block ends. If it raises, no file is changed.

    Args:
        force: Whether an existing file with different content may be replaced or deleted.

    Raises:
        OutputExistsError: At the first such file, unless `force` is set.
    """
    transaction = _Transaction(force)
    token = _active_transaction.set(transaction)
    try:
        yield
        transaction.commit()
    finally:
        _active_transaction.reset(token)
        transaction.clean_up()


@contextmanager
def write_atomically(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path that atomically becomes `path` if the block succeeds.

    A replaced file keeps its mode and, where the process may set them, its owner and group.
    """
    with prefix_errors(path):
        if Path(path).exists() and not Path(path).is_file():
            yield Path(path)  # a pipe or a device such as /dev/null must not be replaced
            return
        target, transaction = Path(path).resolve(), _active_transaction.get()
        temporary_path = target.with_name(f".{os.urandom(16).hex()}{Path(path).suffix}")
        is_deferred = False
        try:
            if target.exists():
                temporary_path.touch(0o600)  # the new content of a private file is never public
            yield temporary_path
            if transaction is None:
                _rename_keeping_permissions(temporary_path, target)
            elif transaction.force or not target.exists():
                if superseded_path := transaction.temporary_paths.get(Path(path)):
                    superseded_path.unlink()
                transaction.temporary_paths[Path(path)] = temporary_path
                is_deferred = True
            elif not filecmp.cmp(temporary_path, target, shallow=False):
                raise create_overwrite_error(path)
        finally:
            if not is_deferred:
                temporary_path.unlink(missing_ok=True)


def remove_output(path: Path) -> None:
    """Delete an output of an earlier run, if it exists, under the same rule as replacing it."""
    if (transaction := _active_transaction.get()) is None:
        path.unlink(missing_ok=True)
    elif path.exists():
        if not transaction.force:
            raise OutputExistsError(
                f"{path}: it exists already and would be stale; pass --force to delete it"
            )
        transaction.obsolete_paths.append(path)


def create_directory(path: Path) -> None:
    """Create a directory and its parents. A `protect_outputs` block that fails removes them again."""
    with prefix_errors(path):
        if transaction := _active_transaction.get():
            missing_directories = [directory for directory in (path, *path.parents) if not directory.exists()]
            transaction.created_directories += reversed(missing_directories)
        path.mkdir(parents=True, exist_ok=True)


def check_output_prefix(path: Path, prefix: bytes, force: bool) -> None:
    """Reject, before any work, an existing file that cannot equal the output.

    Args:
        path: The output path.
        prefix: The first bytes of any output of the command.
        force: Whether a different file may be replaced.
    """
    if not force and path.is_file():
        with prefix_errors(path), path.open("rb") as file:
            if file.read(len(prefix)) != prefix:
                raise create_overwrite_error(path)


def create_overwrite_error(path: StrPath, reason: str = "differs from the new output") -> OutputExistsError:
    """Return the error for an existing output at `path`. `reason` says how it differs."""
    return OutputExistsError(f"{path}: it exists already and {reason}; pass --force to overwrite it")


def _rename_keeping_permissions(temporary_path: Path, target: Path) -> None:
    if target.exists():
        if hasattr(os, "chown"):
            status = target.stat()
            for user_id in (-1, status.st_uid):  # only root may set the owner
                with suppress(OSError):
                    os.chown(temporary_path, user_id, status.st_gid)
        with suppress(PermissionError):  # FAT and some network file systems have no modes
            shutil.copymode(target, temporary_path)
    temporary_path.replace(target)
