"""Range coding of integers under stored frequency tables, by constriction or torchac."""

import contextlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import constriction
import numpy as np

from pcc.bitstream.primitives import ByteReader, encode_length_prefixed, encode_signed_varints, encode_varints
from pcc.errors import PccError, StreamError

TOTAL_FREQUENCY = 1 << 16  # the sum of each table, and the maximum that torchac supports
CODERS = ("constriction", "torchac")  # a stream stores the index


@dataclass(frozen=True)
class FrequencyTable:
    """`frequencies[i]` belongs to the value `min_value + i`. The last entry is the escape symbol."""

    min_value: int
    frequencies: np.ndarray

    @classmethod
    def from_probabilities(cls, min_value: int, probabilities: np.ndarray) -> "FrequencyTable":
        """Quantize a distribution. Tails too improbable for a count of their own are left to the escape.

        Args:
            min_value: The value to which `probabilities[0]` belongs.
            probabilities: The probabilities of consecutive integers.
        """
        significant = np.flatnonzero(probabilities >= min(0.25 / TOTAL_FREQUENCY, probabilities.max()))
        masses = probabilities[significant[0] : significant[-1] + 1].astype(np.float64)
        masses = np.append(masses, max(1 - masses.sum(), 0))
        cumulative = np.rint(np.cumsum(masses) / masses.sum() * (TOTAL_FREQUENCY - len(masses)))
        return cls(min_value + int(significant[0]), np.diff(cumulative, prepend=0).astype(np.int64) + 1)


def encode_values(groups: Sequence[np.ndarray], tables: Sequence[FrequencyTable], coder: str) -> bytes:
    """Encode each group of integers under its own table.

    Args:
        groups: One-dimensional integer arrays. Values outside a table are escaped.
        tables: One table for each group.
        coder: One of CODERS.
    """
    symbols, escaped = [], []
    for values, table in zip(groups, tables, strict=True):
        shifted, escape = values.astype(np.int64) - table.min_value, len(table.frequencies) - 1
        is_escaped = (shifted < 0) | (shifted >= escape)
        symbols.append(np.where(is_escaped, escape, shifted).astype(np.int32))
        escaped += values[is_escaped].tolist()
    encode = _encode_torchac if coder == "torchac" else _encode_constriction
    return (
        encode_varints([CODERS.index(coder)])
        + encode_length_prefixed(encode_signed_varints(escaped))
        + encode(symbols, tables)
    )


def decode_values(data: bytes, counts: Sequence[int], tables: Sequence[FrequencyTable]) -> list[np.ndarray]:
    """Decode the groups of `encode_values`.

    Args:
        data: The encoded bytes.
        counts: The length of each group.
        tables: The tables that the encoder used.
    """
    reader = ByteReader(data)
    if (coder := reader.read_varint()) >= len(CODERS):
        raise StreamError(f"the stream needs entropy coder {coder}, which this version of pcc does not know")
    escaped = ByteReader(reader.read_length_prefixed())
    decode = _decode_torchac if CODERS[coder] == "torchac" else _decode_constriction
    groups = []
    for symbols, table in zip(decode(reader.read_remaining(), counts, tables), tables, strict=True):
        values = symbols.astype(np.int32) + table.min_value
        is_escaped = np.flatnonzero(symbols == len(table.frequencies) - 1)
        values[is_escaped] = np.array([escaped.read_signed_varint() for _ in is_escaped], np.int64)
        groups.append(values)
    return groups


class RowEncoder:
    """A constriction range encoder for batches of symbols that each have their own frequency table."""

    def __init__(self) -> None:
        self._encoder = constriction.stream.queue.RangeEncoder()

    def encode(self, symbols: np.ndarray, frequencies: np.ndarray) -> None:
        """Append `symbols`. `frequencies` is one table for all of them, or (symbols, alphabet size)."""
        self._encoder.encode(symbols.astype(np.int32), *_build_model_arguments(frequencies))

    def finish(self) -> bytes:
        """Return the stream."""
        return self._encoder.get_compressed().astype("<u4").tobytes()


class RowDecoder:
    """Decodes `data`, the stream of a `RowEncoder`."""

    def __init__(self, data: bytes) -> None:
        if len(data) % 4:
            raise StreamError("the length of the range-coded data is not a multiple of 4 bytes")
        self._decoder = constriction.stream.queue.RangeDecoder(np.frombuffer(data, "<u4").astype(np.uint32))

    def decode(self, frequencies: np.ndarray, *count: int) -> np.ndarray:
        """Decode one symbol for each row of `frequencies`, or `count` symbols under a single table."""
        try:
            return self._decoder.decode(*_build_model_arguments(frequencies), *count)
        except AssertionError as error:
            raise StreamError("the range-coded data is corrupt") from error


def require_coder(name: str) -> None:
    """Raise PccError unless `name` is one of CODERS and can be imported."""
    if name not in CODERS:
        raise PccError(f"unknown coder {name!r}; choose {' or '.join(CODERS)}")
    if name == "torchac":
        _import_torchac()


def _build_model_arguments(frequencies: np.ndarray) -> tuple[Any, ...]:
    """Return arguments from which constriction builds exactly `frequencies`, with no further rounding.

    It assigns each symbol one of its 2^24 counts, and distributes the rest in proportion to the weights.
    """
    weights = frequencies * float((1 << 24) // TOTAL_FREQUENCY) - 1
    if frequencies.ndim == 1:
        return (constriction.stream.model.Categorical(weights, perfect=False),)
    return constriction.stream.model.Categorical(perfect=False), weights


def _encode_constriction(groups: Sequence[np.ndarray], tables: Sequence[FrequencyTable]) -> bytes:
    encoder = RowEncoder()
    for symbols, table in zip(groups, tables, strict=True):
        encoder.encode(symbols, table.frequencies)
    return encoder.finish()


def _decode_constriction(
    data: bytes, counts: Sequence[int], tables: Sequence[FrequencyTable]
) -> list[np.ndarray]:
    decoder = RowDecoder(data)
    return [decoder.decode(table.frequencies, count) for count, table in zip(counts, tables, strict=True)]


def _import_torchac() -> ModuleType:
    try:
        with contextlib.redirect_stdout(sys.stderr):
            import torchac
    except (ImportError, RuntimeError) as error:
        raise PccError(
            f"coder=torchac needs the torchac extra, and ninja and a compiler on PATH: {error}"
        ) from error
    return torchac


def _build_torchac_cdfs(table: FrequencyTable, count: int) -> Any:
    import torch

    cdf = np.concatenate([[0], np.cumsum(table.frequencies)]).astype(np.uint16).view(np.int16)
    return torch.from_numpy(np.tile(cdf, (count, 1)))


def _encode_torchac(groups: Sequence[np.ndarray], tables: Sequence[FrequencyTable]) -> bytes:
    import torch

    encode = _import_torchac().encode_int16_normalized_cdf
    return b"".join(
        encode_length_prefixed(
            encode(_build_torchac_cdfs(table, len(symbols)), torch.from_numpy(symbols.astype(np.int16)))
        )
        for symbols, table in zip(groups, tables, strict=True)
        if len(symbols)
    )


def _decode_torchac(data: bytes, counts: Sequence[int], tables: Sequence[FrequencyTable]) -> list[np.ndarray]:
    reader, decode = ByteReader(data), _import_torchac().decode_int16_normalized_cdf
    return [
        decode(_build_torchac_cdfs(table, count), reader.read_length_prefixed()).numpy()
        if count
        else np.empty(0, np.int16)
        for count, table in zip(counts, tables, strict=True)
    ]
