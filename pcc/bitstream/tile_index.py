"""The tile index of a large stream, and reading some of its tiles from a file without the others."""

import io
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import BinaryIO

from pcc.bitstream.container import CHECKSUM_BYTES, TILE_PREFIX, Stream, read_header, read_section_name
from pcc.bitstream.primitives import ByteReader
from pcc.errors import StreamError

INDEX_SECTION = "tile_index"
_ENTRY = struct.Struct(f"<6d{CHECKSUM_BYTES}s")

type Bounds = tuple[float, ...]  # the minimum of x, y and z, and then their maximum


def add_tile_index(stream: Stream, tile_bounds: Sequence[Bounds]) -> Stream:
    """Return `stream` with an index as its first section.

    Args:
        stream: The outer stream, with all its other sections.
        tile_bounds: For each tile, a box that contains all its decoded points other than NaN.
    """
    tiles = [section for name, section in stream.sections.items() if name.startswith(TILE_PREFIX)]
    entries = b"".join(
        _ENTRY.pack(*bounds, tile[-CHECKSUM_BYTES:]) for bounds, tile in zip(tile_bounds, tiles, strict=True)
    )
    stream = replace(stream, sections={INDEX_SECTION: entries} | stream.sections)
    return replace(
        stream, sections=stream.sections | {INDEX_SECTION: entries + _compute_index_checksum(stream)}
    )


def _compute_index_checksum(stream: Stream) -> bytes:
    sections = {
        name: section for name, section in stream.sections.items() if not name.startswith(TILE_PREFIX)
    }
    return replace(stream, sections=sections).to_bytes()[-CHECKSUM_BYTES:]


@dataclass(frozen=True)
class TileEntry:
    bounds: Bounds
    checksum: bytes
    offset: int  # in the file
    size: int

    def intersects(self, bounds: Bounds) -> bool:
        return all(
            self.bounds[axis] <= bounds[axis + 3] and bounds[axis] <= self.bounds[axis + 3]
            for axis in range(3)
        )

    def read_tile(self, file: BinaryIO) -> Stream:
        """Read this tile from `file`, and verify its checksum."""
        file.seek(self.offset)
        if not (data := _FileReader(file).read_bytes(self.size)).endswith(self.checksum):
            raise StreamError("the stream is corrupt: a tile's checksum is not the one in the index")
        return Stream.from_bytes(data)


def read_tile_index(file: BinaryIO) -> tuple[Stream, list[TileEntry]] | None:
    """Read and verify everything except the tiles, from the current position of a seekable `file`.

    Returns:
        The outer stream without its tiles, and their entries. None if the stream has no index, in which case
        the position of `file` is unchanged.
    """
    start, reader = file.tell(), _FileReader(file)
    stream = read_header(reader)
    if reader.remaining <= CHECKSUM_BYTES or read_section_name(reader) != INDEX_SECTION:
        file.seek(start)
        return None
    index, spans = reader.read_length_prefixed(), []
    sections = {INDEX_SECTION: index[:-CHECKSUM_BYTES]}
    while reader.remaining > CHECKSUM_BYTES:
        if (name := read_section_name(reader)).startswith(TILE_PREFIX):
            size = reader.read_varint()
            spans.append((file.tell(), size))
            file.seek(min(size, reader.remaining), io.SEEK_CUR)
        else:
            sections[name] = reader.read_length_prefixed()
    stream = replace(stream, sections=sections)
    if not (
        reader.remaining == CHECKSUM_BYTES
        and 0 < len(spans) * _ENTRY.size == len(sections[INDEX_SECTION])
        and index.endswith(_compute_index_checksum(stream))
    ):
        raise StreamError("the stream is corrupt or truncated: the checksum of its index does not match")
    entries = zip(_ENTRY.iter_unpack(sections[INDEX_SECTION]), spans, strict=True)
    return stream, [TileEntry(fields[:6], fields[6], *span) for fields, span in entries]


class _FileReader(ByteReader):
    def __init__(self, file: BinaryIO) -> None:
        position = file.tell()
        self._file, self._end = file, file.seek(0, io.SEEK_END)
        file.seek(position)

    @property
    def remaining(self) -> int:
        return self._end - self._file.tell()

    def read_bytes(self, count: int) -> bytes:
        if count > self.remaining or len(data := self._file.read(count)) < count:
            raise StreamError("the stream is truncated")
        return data
