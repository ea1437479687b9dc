"""Building and parsing LAS files from the specification, without pcc."""

import io
import struct
from types import SimpleNamespace

import numpy as np
import pytest

POINT_SIZES = (20, 28, 26, 34, 57, 63, 30, 36, 38, 59, 67)
HEADER_SIZES = (227, 227, 227, 235, 375, 393)


def pack_record(user_id, record_id, payload, description=b"", reserved=0, extended=False):
    code = "<H16sHQ32s" if extended else "<H16sHH32s"
    return struct.pack(code, reserved, user_id, record_id, len(payload), description) + payload


def pack_descriptor(data_type, name, options=0, other_bytes=bytes(156)):
    return struct.pack("<2xBB32s156s", data_type, options, name, other_bytes)


def build_las(
    records,
    minor=2,
    point_format=0,
    vlrs=(),
    evlrs=(),
    template=bytes(393),
    scales=(0.01, 0.01, 0.01),
    offsets=(0, 0, 0),
    padding=(b"", b"", b"", b""),
    waveform_offset=None,
):
    """`records` is (N, size) uint8, and `template` fills the header fields that the structure leaves free.

    `padding` follows the header, the VLRs, the points and the EVLRs. `waveform_offset` is from the
    end of the points.
    """
    header, (point_count, point_size) = bytearray(template), records.shape
    header_size = HEADER_SIZES[minor] + len(padding[0])
    points_start = header_size + sum(map(len, vlrs)) + len(padding[1])
    points_end = points_start + records.size
    header[:4], header[24:26] = b"LASF", (1, minor)
    legacy_count = point_count if point_format < 6 else 0
    struct.pack_into(
        "<HIIBHI", header, 94, header_size, points_start, len(vlrs), point_format, point_size, legacy_count
    )
    struct.pack_into("<6d", header, 131, *scales, *offsets)
    if waveform_offset is not None:
        struct.pack_into("<Q", header, 227, points_end + waveform_offset)
    if evlrs:
        struct.pack_into("<Q", header, 235, points_end + len(padding[2]))
    struct.pack_into("<IQ", header, 243, len(evlrs), point_count)
    prefix = [header[: HEADER_SIZES[minor]], padding[0], *vlrs, padding[1]]
    return b"".join([*prefix, records.tobytes(), padding[2], *evlrs, padding[3]])


def parse_las(data):
    """Return the header fields, and each record as (user ID, record ID, file position, bytes)."""
    header_size, points_start, vlr_count, _, point_size, legacy_count = struct.unpack_from(
        "<HIIBHI", data, 94
    )
    las = SimpleNamespace(points_start=points_start, point_size=point_size, legacy_count=legacy_count)
    evlr_start, evlr_count, las.point_count = (
        struct.unpack_from("<QIQ", data, 235) if data[25] >= 4 else (0, 0, legacy_count)
    )
    las.records = []
    for start, count, code in (
        (header_size, vlr_count, "<2x16sHH32x"),
        (evlr_start, evlr_count, "<2x16sHQ32x"),
    ):
        for _ in range(count):
            user_id, record_id, size = struct.unpack_from(code, data, start)
            end = start + struct.calcsize(code) + size
            las.records.append((user_id.rstrip(b"\0"), record_id, start, data[start:end]))
            start = end
    return las


def read_point_records(data):
    """Return the point records as bytes. The reference implementation, LASzip, decompresses LAZ."""
    las = parse_las(data)
    size = las.point_count * las.point_size
    if not data[104] & 0x80:
        return data[las.points_start : las.points_start + size]
    records = bytearray(size)
    decompressor = pytest.importorskip("laszip").LasUnZipper(io.BytesIO(data))
    if size:
        decompressor.decompress_into(records)
    return bytes(records)


def describe_las(data):
    """Return all of a file's content that does not depend on how its points are compressed."""
    las = parse_las(data)
    records = [record for user_id, _, _, record in las.records if user_id != b"laszip encoded"]
    header_fields = data[:96], data[104] & 0x3F, data[105:227], data[247:375] * (data[25] >= 4)
    return header_fields, records, read_point_records(data)


def create_records(point_count, point_size, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (point_count, point_size), np.uint8)
