"""The exceptions that invalid input raises. Commands print them as one line."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from os import PathLike
from typing import Any


class PccError(Exception):
    """The input or a setting is invalid. The message names the cause."""


class FormatError(PccError):
    """A point cloud or mesh file cannot be read or written."""


class StreamError(PccError):
    """A bitstream is corrupt or truncated, or is not a pcc stream."""


class ModelError(PccError):
    """A model is missing or corrupt, or is not the one that a stream needs."""


class TrainingError(PccError):
    """A training run cannot start or continue."""


class OutputExistsError(PccError):
    """A command would replace or delete an existing file, and `--force` was not given."""


def require_positive(name: str, value: Any) -> float:
    """Return `value` as a float, or raise a `PccError` that names the parameter `name`."""
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise PccError(f"{name} must be a positive number, not {value!r}")
    return float(value)


@contextmanager
def prefix_errors(path: str | PathLike[str]) -> Iterator[None]:
    """Prefix `path` to the message of a `PccError` or `OSError` that is raised inside the block."""
    try:
        yield
    except PccError as error:
        if str(error).startswith(f"{path}: "):
            raise
        raise type(error)(f"{path}: {error}") from error
    except OSError as error:
        raise PccError(f"{path}: {error.strerror or error}") from error


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a failed import inside the block to a `PccError` that names the `extra` to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise PccError(
            f"this operation needs {error.name}; run pip install '.[{extra}]' in the pcc clone"
        ) from error


@contextmanager
def translate_memory_error() -> Iterator[None]:
    """Convert a `MemoryError` that is raised inside the block to a `PccError`."""
    try:
        yield
    except MemoryError as error:
        raise PccError(f"there is not enough memory: {error}") from error
