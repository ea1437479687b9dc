"""Binary file objects in place of paths. Readers and writers need to seek, so a temporary file is used."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOBase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pcc.errors import PccError, prefix_errors


@contextmanager
def open_as_path(file: Any, file_format: str | None, is_output: bool) -> Iterator[Path]:
    """Yield a temporary path that stands for a file object.

    Args:
        file: A binary file object. An input is read from its position to its end before the block, and an
            output is written only if the block succeeds.
        file_format: A suffix such as "ply". By default, that of the object's `name`.
        is_output: Whether the block writes the path.
    """
    if isinstance(file, TextIOBase) or not hasattr(file, "write" if is_output else "read"):
        problem = "a path's suffix names its format, so format needs" if file_format else "expected a path or"
        raise PccError(f"{problem} a file object that is open in binary mode, not {type(file).__name__}")
    name = file.name if isinstance(getattr(file, "name", None), str) else "<file object>"
    file_name = Path(name).name if file_format is None else f"cloud.{file_format.lstrip('.')}"
    if not re.fullmatch(r"[^/\\]+\.\w+", file_name):
        raise PccError(f'{name}: it has no suffix, so name its file format, such as format="ply"')
    with TemporaryDirectory(prefix="pcc-") as directory:
        path = Path(directory, file_name)
        if not is_output:
            with prefix_errors(name), path.open("wb") as temporary_file:
                shutil.copyfileobj(file, temporary_file)
        try:
            yield path
        except PccError as error:
            raise type(error)(str(error).replace(str(path), name)) from error
        if is_output:
            with prefix_errors(name), path.open("rb") as temporary_file:
                shutil.copyfileobj(temporary_file, file)
