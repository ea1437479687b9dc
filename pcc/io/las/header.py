"""Every byte of a LAS file other than its points, as the JSON values of metadata["las"], and back.

A file is: the public header, `extra_header_bytes`, VLRs, `extra_vlr_bytes`, the points, `evlr_padding`, EVLRs
and `trailing_bytes`. Keys with empty or zero values are omitted.
"""

import base64
import struct
import uuid
import zlib
from typing import Any, BinaryIO
from urllib.parse import unquote_to_bytes

import numpy as np

from pcc.errors import FormatError
from pcc.metadata.las_records import (
    EVLR_HEADER,
    INTERNAL_WAVEFORMS_BIT,
    VLR_HEADER,
    WAVEFORM_PACKETS,
    get_record_key,
    pack_record,
    quote_bytes,
    scan_records,
    unquote_field,
)

# The public header of LAS 1.5. That of each earlier version is a prefix of it.
HEADER_TYPE = np.dtype(
    [
        ("signature", "S4"),
        ("file_source_id", "<u2"),
        ("global_encoding", "<u2"),
        ("uuid", "V16"),
        ("version", "u1", 2),
        ("system_identifier", "S32"),
        ("generating_software", "S32"),
        ("date", "<u2", 2),
        ("header_size", "<u2"),
        ("points_start", "<u4"),
        ("vlr_count", "<u4"),
        ("point_format", "u1"),
        ("point_size", "<u2"),
        ("legacy_point_count", "<u4"),
        ("legacy_return_counts", "<u4", 5),
        ("scales", "<f8", 3),
        ("offsets", "<f8", 3),
        ("bounds", "<f8", (3, 2)),  # the maximum, then the minimum
        ("waveform_start", "<u8"),
        ("evlr_start", "<u8"),
        ("evlr_count", "<u4"),
        ("point_count", "<u8"),
        ("return_counts", "<u8", 15),
        ("gps_time_bounds", "<f8", 2),
        ("gps_time_offset", "<u2"),
    ]
)
FORMAT_MASK, COMPRESSED_BIT = 0x3F, 0x80  # of the point format byte
MAX_WAVEFORM_BYTES = 20 << 20  # percent-encoded, they fit the limit on a bitstream's metadata
_HEADER_SIZES = (227, 227, 227, 235, 375, 393)  # by minor version
_INTEGER_FIELDS = ("file_source_id", "global_encoding", "gps_time_offset")
_STRING_FIELDS = ("system_identifier", "generating_software")
_SUMMARY_FIELDS = (
    "legacy_point_count",
    "legacy_return_counts",
    "bounds",
    "point_count",
    "return_counts",
    "gps_time_bounds",
)


def read_header(file: BinaryIO, file_size: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Read all that precedes the points. Returns a HEADER_TYPE scalar and metadata["las"]."""
    data = file.read(HEADER_TYPE.itemsize)
    if data[:4] != b"LASF":
        raise FormatError("not a LAS or LAZ file: it does not start with LASF")
    header = _unpack_header(data)
    header_size, points_start = int(header["header_size"]), int(header["points_start"])
    if len(data) < _HEADER_SIZES[0] or points_start > file_size:
        raise FormatError("the file ends inside its header")
    if not _HEADER_SIZES[0] <= header_size <= points_start:
        raise FormatError(f"the header size {header_size} is invalid with point data at byte {points_start}")
    standard_size = _get_standard_size(header)
    header = _unpack_header(data[: (defined_size := min(header_size, standard_size))])
    scales, offsets = header["scales"], header["offsets"]
    if not (np.isfinite([scales, offsets]).all() and scales.all()):
        raise FormatError(f"its scales {scales} and offsets {offsets} are not usable")
    file.seek(defined_size)
    optional: dict[str, Any] = {"extra_header_bytes": quote_bytes(file.read(header_size - defined_size))}
    optional["vlrs"] = [
        [*record[:3], quote_bytes(file.read(size)), *record[4:]]
        for record, size in scan_records(
            file, header_size, points_start, int(header["vlr_count"]), VLR_HEADER
        )
    ]
    optional["extra_vlr_bytes"] = quote_bytes(file.read(points_start - file.tell()))
    optional |= {name: int(header[name]) for name in _INTEGER_FIELDS}
    optional |= {name: quote_bytes(header[name].item()) for name in _STRING_FIELDS}
    project_id = uuid.UUID(bytes_le=header["uuid"].tobytes())
    optional["uuid"] = project_id.hex if project_id.int else ""
    optional["header_size"] = header_size if header_size < standard_size else 0
    return header, {
        "scales": scales.tolist(),
        "offsets": offsets.tolist(),
        "version": "{}.{}".format(*header["version"]),
        "point_format": int(header["point_format"]) & FORMAT_MASK,
        "date": header["date"].tolist(),
    } | {key: value for key, value in optional.items() if value}


def get_point_count(header: np.ndarray) -> int:
    return int(header["point_count"] or header["legacy_point_count"])


def read_footer(
    file: BinaryIO, header: np.ndarray, points_end: int, file_size: int
) -> tuple[dict[str, Any], bool]:
    """Read all that follows the points.

    Returns:
        The keys to add to metadata["las"], and whether waveform packets over MAX_WAVEFORM_BYTES were skipped.
    """
    evlr_count, waveform_start = int(header["evlr_count"]), int(header["waveform_start"])
    evlr_start = evlr_end = int(header["evlr_start"]) if evlr_count else points_end
    if evlr_start < points_end:
        raise FormatError(
            f"the extended variable-length records start at byte {evlr_start}, before the points end"
        )
    footer: dict[str, Any] = {"evlrs": []}
    is_skipped = False
    for record, size in scan_records(file, evlr_start, file_size, evlr_count, EVLR_HEADER):
        evlr_end += EVLR_HEADER.size + size
        if get_record_key(record) == WAVEFORM_PACKETS and size > MAX_WAVEFORM_BYTES:
            is_skipped = True
        else:
            footer["evlrs"].append([*record[:3], quote_bytes(file.read(size)), *record[4:]])
    for region, start, end in (
        ("evlr_padding", points_end, evlr_start),
        ("trailing_bytes", evlr_end, file_size),
    ):
        if start <= waveform_start < end:  # LAS 1.3 has no EVLR count, and locates its packets only this way
            if end - waveform_start > MAX_WAVEFORM_BYTES:
                end, is_skipped = waveform_start, True
            else:
                footer["waveform_start"] = [region, waveform_start - start]
        file.seek(start)
        footer[region] = quote_bytes(file.read(end - start))
    footer = {key: value for key, value in footer.items() if value}
    if is_skipped:
        footer["global_encoding"] = int(header["global_encoding"]) & ~INTERNAL_WAVEFORMS_BIT
    return footer, is_skipped


def describe_source(
    header: np.ndarray, las: dict[str, Any], checksum: int, points_end: int, file_size: int
) -> dict[str, Any]:
    """Return metadata["las"]["source"]: values that are valid only for point records with this checksum.

    A writer could compute them, but files often declare other counts, bounds and offsets than it would.
    """
    summary = b"".join(header[name].tobytes() for name in _SUMMARY_FIELDS).rstrip(b"\0")
    source = {"checksum": checksum, "size": file_size, "summary": base64.b64encode(summary).decode()}
    if flags := int(header["point_format"]) & ~FORMAT_MASK:
        source["compression_bits"] = flags
    pointers = [int(header["waveform_start"]), int(header["evlr_start"])]
    if pointers != pack_footer(las, points_end)[1]:
        source["pointers"] = pointers
    return source


def restore_summary(header: np.ndarray, source: dict[str, Any]) -> None:
    """Set the counts and bounds of `header` to those that the source file declared."""
    data, start = base64.b64decode(source["summary"]).ljust(HEADER_TYPE.itemsize, b"\0"), 0
    for name in _SUMMARY_FIELDS:
        header[name] = np.frombuffer(data, HEADER_TYPE[name], 1, start)[0]
        start += HEADER_TYPE[name].itemsize


def start_checksum(header: np.ndarray) -> int:
    """Return the initial CRC-32 of the point records: that of the fields that give them their meaning."""
    point_type = struct.pack("<BH", header["point_format"] & FORMAT_MASK, header["point_size"])
    return zlib.crc32(
        point_type + b"".join(header[name].tobytes() for name in ("version", "scales", "offsets"))
    )


def create_header(las: dict[str, Any], point_format: int, point_size: int) -> np.ndarray:
    """Return a HEADER_TYPE scalar without its scales, offsets, counts, bounds and file positions."""
    header = np.zeros((), HEADER_TYPE)
    header["signature"], header["point_format"], header["point_size"] = b"LASF", point_format, point_size
    major, minor = map(int, las["version"].split("."))
    header["version"], header["date"] = (major, minor), las["date"]
    header["uuid"] = uuid.UUID(las.get("uuid", "0" * 32)).bytes_le
    for name in _INTEGER_FIELDS:
        header[name] = las.get(name, 0)
    for name in _STRING_FIELDS:
        header[name] = unquote_field(las.get(name, ""), 32)
    return header


def pack_header(header: np.ndarray, las: dict[str, Any]) -> bytes:
    """Return all that precedes the points, and set the fields of `header` that give its sizes."""
    standard_size = _get_standard_size(header)
    size = max(min(las.get("header_size", standard_size), standard_size), _HEADER_SIZES[0])
    if las.get("evlrs") and size < _HEADER_SIZES[4]:
        raise ValueError(f"LAS {las['version']} has no extended records")
    extra_bytes = unquote_to_bytes(las.get("extra_header_bytes", ""))
    records = b"".join(pack_record(record, VLR_HEADER) for record in las.get("vlrs", []))
    body = extra_bytes + records + unquote_to_bytes(las.get("extra_vlr_bytes", ""))
    header["header_size"], header["points_start"] = size + len(extra_bytes), size + len(body)
    header["vlr_count"], header["evlr_count"] = len(las.get("vlrs", [])), len(las.get("evlrs", []))
    return header.tobytes()[:size] + body


def pack_footer(las: dict[str, Any], points_end: int) -> tuple[bytes, list[int]]:
    """Return all that follows the points, and the file positions of the waveform packets and the EVLRs."""
    data = bytearray(unquote_to_bytes(las.get("evlr_padding", "")))
    waveform_start, evlr_start = 0, points_end + len(data) if las.get("evlrs") else 0
    for record in las.get("evlrs", []):
        if get_record_key(record) == WAVEFORM_PACKETS and not waveform_start:
            waveform_start = points_end + len(data)
        data += pack_record(record, EVLR_HEADER)
    if "waveform_start" in las:
        region, offset = las["waveform_start"]
        waveform_start = points_end + {"evlr_padding": 0, "trailing_bytes": len(data)}[region] + offset
    return bytes(data) + unquote_to_bytes(las.get("trailing_bytes", "")), [waveform_start, evlr_start]


def _unpack_header(data: bytes) -> np.ndarray:
    return np.frombuffer(data.ljust(HEADER_TYPE.itemsize, b"\0"), HEADER_TYPE).reshape(())


def _get_standard_size(header: np.ndarray) -> int:
    return _HEADER_SIZES[min(int(header["version"][1]), len(_HEADER_SIZES) - 1)]
