"""Codes the integer columns of a survey: sorts them into acquisition order, and codes chunks on threads."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from operator import call
from typing import Any

import numpy as np

from pcc.bitstream.primitives import ByteReader, encode_length_prefixed, encode_varints
from pcc.errors import StreamError
from pcc.survey.chunk import (
    MAX_RETURN,
    RETURN_COUNT,
    RETURN_NUMBER,
    TIME,
    ChunkSettings,
    decode_chunk,
    encode_chunk,
)
from pcc.survey.geometry import MAX_COORDINATE
from pcc.survey.permutation import decode_permutation, encode_permutation
from pcc.utils.threads import map_parallel

_FAST_CHUNK_ROWS, _BEST_CHUNK_ROWS = 1 << 17, 1 << 19
_MAX_VALUE = (1 << 55) - 1


def supports_ranges(max_values: list[int]) -> bool:
    """Return whether columns with these `max_values` can be coded."""
    return (
        max(max_values[:TIME]) <= MAX_COORDINATE
        and max(max_values[RETURN_NUMBER], max_values[RETURN_COUNT]) <= MAX_RETURN
        and max(max_values) <= _MAX_VALUE
    )


def sort_by_acquisition(
    times: np.ndarray, return_numbers: np.ndarray, channels: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Return the rows in acquisition order, and whether each pulse has its own time.

    Where pulses share a time, only the file's order tells them apart, so it is kept.
    """
    keys = times << 4 | return_numbers
    rows = np.lexsort((keys, channels))
    if 8 * np.count_nonzero(np.diff(keys[rows])) >= 7 * (len(rows) - 1):
        return rows, True
    return np.lexsort((times, channels)), False


def encode_survey(
    columns: list[np.ndarray],
    max_values: list[int],
    rows: np.ndarray | None,
    has_pulse_times: bool,
    is_best: bool,
) -> bytes:
    """Encode a survey.

    Args:
        columns: Non-empty int64 columns: x, y, z, time, return number, number of returns, and other fields.
        max_values: An upper bound of each column, which `supports_ranges` accepts. No value is negative.
        rows: The rows in acquisition order, or None if the columns are in that order.
        has_pulse_times: From `sort_by_acquisition`.
        is_best: Whether to use the larger models.
    """
    time_unit = max(int(np.gcd.reduce(columns[TIME])), 1)
    columns = [*columns[:TIME], columns[TIME] // time_unit, *columns[TIME + 1 :]]
    settings = _create_settings(max_values, time_unit, is_best, has_pulse_times)

    def encode_span(span: slice) -> bytes:
        return encode_chunk([column[span if rows is None else rows[span]] for column in columns], settings)

    def encode_order() -> bytes:
        if rows is None:
            return b""
        ranks = np.empty(len(rows), np.int64)
        ranks[rows] = np.arange(len(rows))
        return encode_permutation(ranks, is_best)

    tasks = [partial(encode_span, span) for span in _split_chunks(len(columns[0]), is_best)]
    header = encode_varints([is_best + 2 * has_pulse_times, time_unit])
    return header + b"".join(map(encode_length_prefixed, map_parallel(call, [*tasks, encode_order])))


def decode_survey(reader: ByteReader, row_count: int, max_values: list[int]) -> list[np.ndarray]:
    """Return the columns that `encode_survey` encoded.

    Args:
        reader: Positioned at the output of `encode_survey`.
        row_count: The length of the columns.
        max_values: The encoder's `max_values`.
    """
    flags, time_unit = reader.read_varint(), reader.read_varint()
    if flags > 3 or not time_unit or not supports_ranges(max_values):
        raise StreamError("the stream is corrupt: its survey header is invalid")
    settings = _create_settings(max_values, time_unit, bool(flags & 1), bool(flags & 2))
    tasks: list[Callable[[], Any]] = [
        partial(decode_chunk, reader.read_length_prefixed(), span.stop - span.start, settings)
        for span in _split_chunks(row_count, settings.is_best)
    ]
    tasks.append(partial(decode_permutation, reader.read_length_prefixed(), row_count, settings.is_best))
    *chunks, ranks = map_parallel(call, tasks)

    def assemble_column(index: int) -> np.ndarray:
        if not max_values[index]:
            return np.zeros(row_count, np.int64)
        column = np.concatenate([chunk[index] for chunk in chunks])
        return column if ranks is None else column.take(ranks)

    columns = map_parallel(assemble_column, range(len(max_values)))
    columns[TIME] *= time_unit
    return columns


def _create_settings(
    max_values: list[int], time_unit: int, is_best: bool, has_pulse_times: bool
) -> ChunkSettings:
    max_values = [*max_values[:TIME], max_values[TIME] // time_unit, *max_values[TIME + 1 :]]
    return ChunkSettings(max_values, is_best, has_pulse_times)


def _split_chunks(row_count: int, is_best: bool) -> list[slice]:
    """Split the rows into chunks: an even number if there are enough rows, whatever the thread count."""
    max_rows = _BEST_CHUNK_ROWS if is_best else _FAST_CHUNK_ROWS
    chunk_count = 1 if row_count <= max_rows // 2 else 2 * -(-row_count // (2 * max_rows))
    return [
        slice(*ends)
        for ends in pairwise(row_count * index // chunk_count for index in range(chunk_count + 1))
    ]
