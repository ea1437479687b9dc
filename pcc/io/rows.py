"""Reading and writing rows of typed values, with or without a text header."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, Literal

import numpy as np

from pcc.cloud import PointCloud
from pcc.errors import FormatError
from pcc.io.columns import Columns, assemble_cloud, get_fields

CHUNK_ROW_COUNT = 1 << 16
_MAX_LINE_BYTES = 1 << 20


def split_into_chunks(length: int, size: int = CHUNK_ROW_COUNT) -> list[slice]:
    """Return slices of `size` rows that cover `length`. There is at least one, even for an empty cloud."""
    return [slice(start, min(start + size, length)) for start in range(0, max(length, 1), size)]


def count_remaining_bytes(file: BinaryIO) -> int:
    position, end = file.tell(), file.seek(0, os.SEEK_END)
    return max(end - file.seek(position), 0)


def require_row_count(actual_count: int, declared_count: int, noun: str = "points") -> None:
    """Raise a FormatError unless the file has as many rows as its header declares. `noun` names them."""
    if actual_count < declared_count:
        raise FormatError(f"the file ends after {actual_count} of {declared_count} {noun}")
    if actual_count > declared_count:
        raise FormatError(f"there is more data than the {declared_count} {noun} that the header declares")


def iterate_header_lines(file: BinaryIO) -> Iterator[bytes]:
    """Yield lines that end as the first one does, so that a binary body's first byte is never consumed."""
    line_ending = b"\r" if re.match(rb"[^\n\r]*\r[^\r\n]", file.read(256)) else b"\n"
    file.seek(0)
    line = bytearray()
    while len(line) < _MAX_LINE_BYTES and (byte := file.read(1)):
        line += byte
        if byte == line_ending:
            yield bytes(line)
            line.clear()
    yield bytes(line)


def read_rows(file: BinaryIO, dtype: np.dtype, count: int) -> PointCloud:
    """Read `count` binary rows of the structured `dtype` from the current position of `file`."""
    require_row_count(min(count_remaining_bytes(file) // dtype.itemsize, count), count)
    sizes = ((rows.stop - rows.start) * dtype.itemsize for rows in split_into_chunks(count))
    return assemble_cloud((get_fields(np.frombuffer(file.read(size), dtype)) for size in sizes), count)


def _create_row_dtype(columns: Columns, codes: dict[str, str]) -> np.dtype:
    return np.dtype([(name, f"<{codes[name]}", values.shape[1:]) for name, values in columns.items()])


def write_rows(file: BinaryIO, columns: Columns, codes: dict[str, str]) -> None:
    """Write `columns` to `file` as little-endian rows, each column with its NumPy type in `codes`."""
    for chunk in split_into_chunks(len(next(iter(columns.values())))):
        rows = np.empty(chunk.stop - chunk.start, _create_row_dtype(columns, codes))
        with np.errstate(all="ignore"):
            for name, values in columns.items():
                rows[name] = values[chunk]
        file.write(rows.tobytes())


def load_text(lines: Iterable[str], dtype: Any, ndmin: Literal[1, 2] = 1, **options: Any) -> np.ndarray:
    """Parse `lines` with `numpy.loadtxt`, which rounds correctly and rejects a row of another width."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of an empty body
        try:
            return np.loadtxt(lines, dtype, comments=None, ndmin=ndmin, **options)
        except ValueError as error:
            raise FormatError(f"invalid point data: {str(error).split('; use `usecols`')[0]}") from error
