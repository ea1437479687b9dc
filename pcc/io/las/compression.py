"""The compressed points of a LAZ file, through lazrs."""

import io
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import batched
from typing import Any, BinaryIO

import numpy as np

from pcc.errors import FormatError
from pcc.io.las.header import get_point_count
from pcc.metadata.las_records import INTERNAL_WAVEFORMS_BIT, LASZIP, find_payloads

BATCH_POINTS = 400_000  # eight LAZ chunks of the default size, which lazrs codes in parallel
_MAX_POINTS_PER_BYTE = 10_000
_VARIABLE_CHUNKS_PER_BATCH = 16
_POINTWISE_COMPRESSOR = b"\1\0"
_WAVEPACKET13_ITEM = 9
# Fields of the LASzip record's payload.
_CODER, _CHUNK_SIZE, _SPECIAL_EVLRS, _ITEMS = slice(0, 4), slice(12, 16), slice(16, 32), slice(32, None)
_VARIABLE_CHUNK_SIZE = b"\xff" * 4


@dataclass(frozen=True)
class PointSource:
    read_into: Callable[[np.ndarray], Any]  # fills a uint8 array with the next point records
    end: int  # the file position after the point data
    chunk_point_counts: list[int] | None = None  # only where the chunks have variable sizes


def open_compressed_points(
    file: BinaryIO, header: np.ndarray, las: dict[str, Any], limit: int, file_size: int
) -> PointSource:
    """Validate the chunk table against the header before lazrs trusts it. Point data ends by `limit`."""
    import lazrs

    start, point_count = int(header["points_start"]), get_point_count(header)
    if point_count > _MAX_POINTS_PER_BYTE * file_size:
        raise FormatError(f"the header declares {point_count} points, more than the file can hold")
    if not (payloads := find_payloads(las.get("vlrs", []), LASZIP)):
        raise FormatError("the points are marked as compressed, but the file has no LASzip record")
    vlr = lazrs.LazVlr(payloads[0])
    if vlr.item_size() != header["point_size"]:
        raise FormatError(f"compressed points have {vlr.item_size()} bytes, not {header['point_size']}")
    counts: list[int] = []
    end, is_parallel = limit, False
    if not payloads[0].startswith(_POINTWISE_COMPRESSOR) and (point_count or start < limit):
        counts, end = _read_chunk_table(file, vlr, start, point_count, file_size)
        is_parallel = max(counts, default=0) <= BATCH_POINTS  # the parallel decoder allocates whole chunks
    elif header["global_encoding"] & INTERNAL_WAVEFORMS_BIT and start < header["waveform_start"] < limit:
        end = int(header["waveform_start"])  # pointwise data has no table that marks its end
    if not point_count:
        return PointSource(lambda _: None, min(end, limit))
    file.seek(start)
    decompressor = (lazrs.ParLasZipDecompressor if is_parallel else lazrs.LasZipDecompressor)(
        file, payloads[0]
    )
    return PointSource(
        decompressor.decompress_many, min(end, limit), counts if vlr.uses_variable_size_chunks() else None
    )


def create_laszip_payload(
    las: dict[str, Any], point_format: int, has_variable_chunks: bool, has_special_evlrs: bool = False
) -> bytes:
    """Return the LASzip record for writing: the stored one, where it names the coders that are used here.

    Args:
        las: metadata["las"].
        point_format: The ID of the point format.
        has_variable_chunks: Whether each chunk has its own point count.
        has_special_evlrs: Whether the stored position of an appended LAStools index is still valid.
    """
    import lazrs

    vlr = lazrs.LazVlr.new_for_compression(point_format, las.get("extra_point_bytes", 0), has_variable_chunks)
    payload = bytearray(vlr.record_data())
    # lazrs labels WAVEPACKET13 as version 2. Its coding is version 1, the only one that LASzip accepts.
    items = np.frombuffer(payload, "<u2", offset=34).reshape(-1, 3)
    items[items[:, 0] == _WAVEPACKET13_ITEM, 2] = 1
    for stored in find_payloads(las.get("vlrs", []), LASZIP)[:1]:
        if stored[_CODER] == payload[_CODER] and stored[_ITEMS] == payload[_ITEMS]:
            default, payload = payload, bytearray(stored)
            if has_variable_chunks or stored[_CHUNK_SIZE] in (bytes(4), _VARIABLE_CHUNK_SIZE):
                payload[_CHUNK_SIZE] = default[_CHUNK_SIZE]
            if not has_special_evlrs and any(stored[_SPECIAL_EVLRS]):
                payload[_SPECIAL_EVLRS] = default[_SPECIAL_EVLRS]
    return bytes(payload)


def write_fixed_chunks(file: BinaryIO, payload: bytes, batches: Iterable[np.ndarray]) -> None:
    """Write batches of point records as chunks of the size in the LASzip record, then the chunk table."""
    import lazrs

    vlr, output = lazrs.LazVlr(payload), _ErrorRecordingFile(file)
    is_parallel = vlr.chunk_size() <= BATCH_POINTS
    with output:
        compressor = (lazrs.ParLasZipCompressor if is_parallel else lazrs.LasZipCompressor)(output, vlr)
        compressor.reserve_offset_to_chunk_table()
        for records in batches:
            compressor.compress_many(records.view(np.uint8))
        compressor.done()


def write_variable_chunks(file: BinaryIO, payload: bytes, chunks: Iterable[np.ndarray]) -> list[int]:
    """Write each array of point records as one chunk, then the chunk table. Returns their byte sizes."""
    import lazrs

    vlr, buffer = lazrs.LazVlr(payload), io.BytesIO()  # `file` is not readable
    compressor = lazrs.ParLasZipCompressor(buffer, vlr)
    for batch in batched(chunks, _VARIABLE_CHUNKS_PER_BATCH):
        compressor.compress_chunks([records.view(np.uint8) for records in batch])
    compressor.done()
    file.write(struct.pack("<q", file.tell() + _read_integer(buffer, 0, "<q")))
    file.write(buffer.getbuffer()[8:])
    buffer.seek(0)
    return [size for _, size in lazrs.read_chunk_table(buffer, vlr)]


def _read_chunk_table(
    file: BinaryIO, vlr: Any, start: int, point_count: int, file_size: int
) -> tuple[list[int], int]:
    """Return the point count of each chunk that has points, and the file position after the table."""
    import lazrs

    table_start = _read_integer(file, start, "<q")
    if table_start == -1:  # its writer could not seek back
        table_start = _read_integer(file, file_size - 8, "<q")
    if not start < table_start <= file_size - 8 or _read_integer(file, table_start + 4, "<I") > file_size:
        raise FormatError("the file is truncated, or its chunk table is corrupt")
    file.seek(start)
    table = lazrs.read_chunk_table(file, vlr)
    # A chunk starts with one raw point. With a fixed chunk size, the last may hold fewer than it declares.
    counts = [count for count, size in table if count and size >= vlr.item_size()]
    min_count = sum(counts[:-1]) + bool(counts)
    if not min_count <= point_count <= sum(counts) or sum(size for _, size in table) > file_size:
        raise FormatError(f"its compressed chunks are not the {point_count} points that the header declares")
    # The table does not store its size, and lazrs reads ahead, so the size is that of its encoding.
    encoded = io.BytesIO()
    lazrs.write_chunk_table(encoded, table, vlr)
    return counts, table_start + len(encoded.getvalue())


def _read_integer(file: BinaryIO, position: int, code: str) -> int:
    file.seek(position)
    return struct.unpack(code, file.read(struct.calcsize(code)))[0]


class _ErrorRecordingFile:
    """A file proxy that raises the file's OSError on exit, since lazrs hides the cause of a failed write."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._file, name)

        def call_method(*arguments: Any) -> Any:
            try:
                return method(*arguments)
            except OSError as error:
                self._error = error
                raise

        return call_method

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        if self._error:
            raise self._error
