"""`-` as standard input or output.

Readers and writers need to seek, so a handler gets the path of a temporary file instead.
"""

import re
import shutil
import sys
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from pcc.errors import PccError, prefix_errors


class _StandardStream(NamedTuple):
    name: str
    file_format: str | None  # None takes it from --format


def create_input_parser(file_format: str | None = None) -> Callable[[str], Path | _StandardStream]:
    """Return an argparse type for a path or `-`. Without `file_format`, `-` needs `--format`."""
    return lambda text: _StandardStream("stdin", file_format) if text == "-" else Path(text)


def create_output_parser(file_format: str | None = None) -> Callable[[str], Path | _StandardStream]:
    """Return an argparse type like that of `create_input_parser`, for an output."""
    return lambda text: _StandardStream("stdout", file_format) if text == "-" else Path(text)


def parse_directory(text: str) -> Path:
    if text == "-":
        raise ArgumentTypeError("a directory cannot be written to standard output")
    return Path(text)


@contextmanager
def connect_standard_streams(arguments: Namespace) -> Iterator[None]:
    """Replace each `-` in `arguments` with a path. If one is the output, messages go to stderr."""
    streams = {key: value for key, value in vars(arguments).items() if isinstance(value, _StandardStream)}
    file_format = (vars(arguments).get("format") or "").lower().lstrip(".")
    _check_format(file_format, list(vars(arguments).values()))
    arguments.writes_stdout = any(stream.name == "stdout" for stream in streams.values())
    if not streams:
        yield
        return
    with TemporaryDirectory(prefix="pcc-") as directory:
        paths = {}
        for key, stream in streams.items():
            if stream.name in paths:
                raise PccError("only one input can be `-`")
            paths[stream.name] = Path(directory, f"{stream.name}.{stream.file_format or file_format}")
            setattr(arguments, key, paths[stream.name])
        try:
            if "stdin" in paths:
                with prefix_errors(paths["stdin"]), paths["stdin"].open("wb") as file:
                    shutil.copyfileobj(sys.stdin.buffer, file)
            with redirect_stdout(sys.stderr if arguments.writes_stdout else sys.stdout):
                yield
        except PccError as error:
            message = str(error)
            for name, path in paths.items():
                message = message.replace(str(path), f"<{name}>")
            raise PccError(message) from error
        finally:  # a crosscheck that fails still writes its table
            if arguments.writes_stdout and paths["stdout"].is_file():
                _copy_to_stdout(paths["stdout"])


def _check_format(file_format: str, values: list[object]) -> None:
    needs_format = any(isinstance(value, _StandardStream) and not value.file_format for value in values)
    names = [value.name.lower() for value in values if isinstance(value, Path)]
    if needs_format and not re.fullmatch(r"\w+(\.\w+)?", file_format):
        raise PccError("`-` has no suffix, so name its file format with --format, such as --format ply")
    if file_format and not (needs_format or any(name.endswith(f".{file_format}") for name in names)):
        raise PccError(
            "--format applies only to a cloud or image given as `-`; a file's suffix names its format"
        )


def _copy_to_stdout(path: Path) -> None:
    try:
        with path.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise PccError(f"<stdout>: {error.strerror}") from error
