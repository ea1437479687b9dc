"""LAS variable-length records (VLRs and EVLRs) as JSON values.

A record is [user ID, record ID, description, payload], with bytes percent-encoded. A fifth element is the
reserved field, where that is not zero.
"""

import string
import struct
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO
from urllib.parse import quote_from_bytes, unquote_to_bytes

from pcc.errors import FormatError
from pcc.utils.format_errors import INVALID_METADATA, translate_errors

Record = list[Any]
RECORD_LISTS = ("vlrs", "evlrs")
VLR_HEADER, EVLR_HEADER = struct.Struct("<H16sHH32s"), struct.Struct("<H16sHQ32s")
MAX_VLR_BYTES = 0xFFFF
EXTRA_BYTES = ("LASF_Spec", 4)
WAVEFORM_PACKETS = ("LASF_Spec", 65535)
LASZIP = ("laszip%20encoded", 22204)
SPATIAL_INDEX = ("LAStools", 30)
COPC_INFO, COPC_HIERARCHY = ("copc", 1), ("copc", 1000)
EMBEDDED_METADATA = ("pcc", 1)
INTERNAL_WAVEFORMS_BIT = 2  # of global_encoding
_UNESCAPED = string.punctuation.replace("%", "")


def quote_bytes(data: bytes) -> str:
    """Percent-encode `data` as ASCII without whitespace, in which WKT stays readable."""
    return quote_from_bytes(data, _UNESCAPED)


def unquote_field(text: str, size: int) -> bytes:
    """Decode a percent-encoded string for a field of `size` bytes."""
    if len(data := unquote_to_bytes(text)) > size:
        raise ValueError(f"{text!r} is longer than its field of {size} bytes")
    return data


def get_record_key(record: Record) -> tuple[str, int]:
    """Return the user ID, up to its terminator, and the record ID."""
    if [type(part) for part in record] not in ([str, int, str, str], [str, int, str, str, int]):
        raise ValueError("a LAS record must be [user ID, record ID, description, payload]")
    return record[0].split("%00")[0], record[1]


def find_payloads(records: Iterable[Record], key: tuple[str, int]) -> list[bytes]:
    return [unquote_to_bytes(record[3]) for record in records if get_record_key(record) == key]


def list_records(las: dict[str, Any]) -> list[Record]:
    return [record for name in RECORD_LISTS for record in las.get(name, [])]


def remove_records(las: dict[str, Any], *keys: tuple[str, int]) -> dict[str, Any]:
    """Return a copy of metadata["las"] without the records that have one of `keys`."""
    return las | {
        name: [record for record in las[name] if get_record_key(record) not in keys]
        for name in RECORD_LISTS
        if name in las
    }


def replace_payload(records: list[Record], key: tuple[str, int], payload: bytes) -> list[Record]:
    return [
        [*record[:3], quote_bytes(payload), *record[4:]] if get_record_key(record) == key else record
        for record in records
    ]


def scan_records(
    file: BinaryIO, start: int, end: int, count: int, layout: struct.Struct
) -> Iterator[tuple[Record, int]]:
    """Yield each record, with an empty payload, and its payload size. `file` is at the payload."""
    for index in range(count):
        if start + layout.size > end:
            raise FormatError(f"variable-length record {index + 1} of {count} is missing")
        file.seek(start)
        reserved, user_id, record_id, size, description = layout.unpack(file.read(layout.size))
        if (start := start + layout.size + size) > end:
            raise FormatError(f"variable-length record {index + 1} of {count} is truncated")
        user_id, description = (quote_bytes(text.rstrip(b"\0")) for text in (user_id, description))
        yield [user_id, record_id, description, "", *([reserved] if reserved else [])], size


def pack_record(record: Record, layout: struct.Struct) -> bytes:
    user_id, record_id, description, text, *reserved = record
    payload = unquote_to_bytes(text)
    fields = (unquote_field(user_id, 16), record_id, len(payload), unquote_field(description, 32))
    return layout.pack(sum(reserved), *fields) + payload


def has_waveforms(metadata: dict[str, Any]) -> bool:
    """Whether the LAS header in `metadata` holds or declares internal waveform packets."""
    with translate_errors(INVALID_METADATA):
        las = metadata.get("las", {})
        return bool(
            las.get("global_encoding", 0) & INTERNAL_WAVEFORMS_BIT
            or "waveform_start" in las
            or WAVEFORM_PACKETS in map(get_record_key, list_records(las))
        )


def remove_waveforms(metadata: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `metadata` without internal waveform packets."""
    if not has_waveforms(metadata):
        return dict(metadata)
    with translate_errors(INVALID_METADATA):
        las = remove_records(metadata["las"], WAVEFORM_PACKETS)
        las["global_encoding"] = las.get("global_encoding", 0) & ~INTERNAL_WAVEFORMS_BIT
        if "waveform_start" in las:
            region, offset = las.pop("waveform_start")
            las[region] = quote_bytes(unquote_to_bytes(las[region])[:offset])
        return metadata | {"las": las}
