"""Execution of external encoders and decoders, each in an isolated working directory."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pcc.cloud import PointCloud
from pcc.errors import PccError, prefix_errors
from pcc.io import write

_TIMEOUT_SECONDS = 4 * 3600  # V-PCC takes many minutes per frame


def find_program(name: str, hint: str) -> Path:
    """Return the absolute path of the executable `name`. If there is none, the error ends with `hint`."""
    if (path := shutil.which(os.path.expanduser(name))) is None:  # noqa: PTH111
        raise PccError(f"the program {name} was not found; {hint}")
    return Path(path).absolute()


@contextmanager
def create_working_directory(file_name: str, content: PointCloud | bytes) -> Iterator[Path]:
    """Yield a temporary directory with a single file, so that a decoder cannot read its encoder's input.

    Args:
        file_name: The name of that file. Its suffix selects the format of a cloud.
        content: The cloud or the stream to write to it.
    """
    with tempfile.TemporaryDirectory(prefix="pcc-") as directory:
        if isinstance(content, bytes):
            Path(directory, file_name).write_bytes(content)
        else:
            write(Path(directory, file_name), content)
        yield Path(directory)


def run_program(arguments: Sequence[str], directory: Path, output_name: str) -> Path:
    """Run a program without a shell, and return the path of its output file.

    Args:
        arguments: The executable and its arguments.
        directory: The working directory.
        output_name: The file that the program must create in `directory`.
    """
    output_path = directory / output_name
    with prefix_errors(Path(arguments[0]).name):
        try:
            process = subprocess.run(
                arguments,
                cwd=directory,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired as error:
            raise PccError(f"timed out after {_TIMEOUT_SECONDS} s") from error
        if process.returncode or not output_path.is_file():
            cause = f"exit status {process.returncode}" if process.returncode else f"wrote no {output_name}"
            last_lines = (process.stderr or process.stdout).decode(errors="replace").strip().splitlines()[-2:]
            raise PccError(": ".join([cause, *last_lines]))
    return output_path
