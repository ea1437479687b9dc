"""The octree index of a Cloud Optimized Point Cloud (COPC), which holds absolute file positions."""

import struct
from typing import Any

import numpy as np

from pcc.io.las.header import pack_footer
from pcc.metadata.las_records import (
    COPC_HIERARCHY,
    COPC_INFO,
    EVLR_HEADER,
    find_payloads,
    get_record_key,
    replace_payload,
)

COPC_SUFFIX = ".copc.laz"
_ENTRY_TYPE = np.dtype([("key", "<i4", 4), ("offset", "<u8"), ("size", "<i4"), ("point_count", "<i4")])
_ROOT_OFFSET_POSITION = 40  # in the payload of the info record
_CHILD_PAGE = -1  # the point count of an entry that locates another hierarchy page


def has_copc_index(las: dict[str, Any]) -> bool:
    """Whether metadata["las"] has a COPC hierarchy whose nodes are the chunks of its source file."""
    payloads = find_payloads(las.get("evlrs", []), COPC_HIERARCHY)
    if len(payloads) != 1 or list(map(get_record_key, las.get("vlrs", [])[:1])) != [COPC_INFO]:
        return False
    entries = _parse_entries(payloads[0])
    counts = entries["point_count"][_get_chunk_indices(entries)].tolist()
    return counts == las.get("source", {}).get("chunk_point_counts", [])


def relocate_copc_index(
    las: dict[str, Any], points_start: int, chunk_sizes: list[int], points_end: int
) -> dict[str, Any]:
    """Return metadata["las"] with the index updated to the positions of the chunks and pages as written."""
    info = bytearray(find_payloads(las["vlrs"], COPC_INFO)[0])
    hierarchy = bytearray(find_payloads(las["evlrs"], COPC_HIERARCHY)[0])
    entries = _parse_entries(hierarchy)
    chunk_indices, is_page = _get_chunk_indices(entries), entries["point_count"] == _CHILD_PAGE
    entries["size"][chunk_indices] = chunk_sizes
    entries["offset"][chunk_indices] = points_start + 8 + np.cumsum([0, *chunk_sizes])[:-1]
    index = list(map(get_record_key, las["evlrs"])).index(COPC_HIERARCHY)
    preceding = {"evlr_padding": las.get("evlr_padding", ""), "evlrs": las["evlrs"][:index]}
    payload_start = points_end + len(pack_footer(preceding, points_end)[0]) + EVLR_HEADER.size
    # The pages fill the payload, so the lowest page offset is where the payload was.
    page_offsets = [
        *struct.unpack_from("<Q", info, _ROOT_OFFSET_POSITION),
        *entries["offset"][is_page].tolist(),
    ]
    shift = payload_start - min(page_offsets)
    struct.pack_into("<Q", info, _ROOT_OFFSET_POSITION, page_offsets[0] + shift)
    entries["offset"][is_page] = [offset + shift for offset in page_offsets[1:]]
    return las | {
        "vlrs": replace_payload(las["vlrs"], COPC_INFO, bytes(info)),
        "evlrs": replace_payload(las["evlrs"], COPC_HIERARCHY, bytes(hierarchy)),
    }


def _parse_entries(payload: bytes | bytearray) -> np.ndarray:
    return np.frombuffer(payload, _ENTRY_TYPE, len(payload) // _ENTRY_TYPE.itemsize)


def _get_chunk_indices(entries: np.ndarray) -> np.ndarray:
    """Return the indices of the entries that have points, in file order."""
    indices = np.flatnonzero(entries["point_count"] > 0)
    return indices[np.argsort(entries["offset"][indices])]
