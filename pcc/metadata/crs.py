"""A LAS file's coordinate reference system (CRS), and its text form in other formats.

A CRS is a list of LAS records. They are among the records of metadata["las"], or in metadata["crs"] if the
cloud was read from another format.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from pcc.metadata.las_records import (
    EMBEDDED_METADATA,
    RECORD_LISTS,
    Record,
    find_payloads,
    get_record_key,
    list_records,
    quote_bytes,
)
from pcc.utils.format_errors import INVALID_METADATA, translate_errors

CRS_TAG = "las_crs"
WKT_RECORD = 2112
GEOARROW_CRS_KEY = "geoarrow_crs"  # PROJJSON, which only Parquet and Feather store
EMBEDDED_KEY = "embedded_records"  # between a reader or writer and embedded_metadata.py
_COMMENT_LENGTH = 200  # common PLY and PCD readers have a line buffer of 1024 bytes


def get_crs_records(metadata: dict[str, Any]) -> list[Record]:
    """Return the CRS records in a cloud's `metadata`."""
    with translate_errors(INVALID_METADATA):
        return list(filter(_is_crs, [*list_records(metadata.get("las", {})), *metadata.get("crs", [])]))


def create_wkt_metadata(wkt: str) -> dict[str, Any]:
    """Return the metadata entry for a CRS in well-known text, or no entry if `wkt` is empty."""
    return {"crs": [["LASF_Projection", WKT_RECORD, "", quote_bytes(f"{wkt}\0".encode())]]} if wkt else {}


def get_wkt(metadata: dict[str, Any]) -> str:
    """Return the CRS in a cloud's `metadata` as well-known text, or an empty string."""
    payloads = find_payloads(get_crs_records(metadata), ("LASF_Projection", WKT_RECORD))
    return payloads[0].rstrip(b"\0").decode() if payloads else ""


def remove_crs(metadata: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of a cloud's `metadata` without any CRS record."""
    with translate_errors(INVALID_METADATA):
        return {
            key: remove_crs_records(value) if key in ("las", "las_header") else value
            for key, value in metadata.items()
            if key not in ("crs", GEOARROW_CRS_KEY)
        }


def remove_crs_records(las: dict[str, Any], keep: Sequence[Record] = ()) -> dict[str, Any]:
    """Return a copy of metadata["las"] without coordinate system records, other than those in `keep`."""
    return las | {
        name: [record for record in las[name] if record in keep or not _is_crs(record)]
        for name in RECORD_LISTS
        if name in las
    }


def format_crs_text(metadata: dict[str, Any]) -> str:
    """Return the CRS and embedded records of `metadata` as ASCII without whitespace, or an empty string."""
    records = [*get_crs_records(metadata), *metadata.get(EMBEDDED_KEY, [])]
    return json.dumps(records, separators=(",", ":")).replace(" ", "%20") if records else ""


def parse_crs_text(text: str) -> dict[str, Any]:
    """Return the metadata entries in a result of `format_crs_text`."""
    with translate_errors(f"its coordinate system ({CRS_TAG}) is corrupt"):
        records = json.loads(text) if text else []
        groups = {
            "crs": list(filter(_is_crs, records)),
            EMBEDDED_KEY: [record for record in records if get_record_key(record) == EMBEDDED_METADATA],
        }
        return {key: group for key, group in groups.items() if group}


def format_crs_comments(metadata: dict[str, Any]) -> list[str]:
    """Return the result of `format_crs_text` as tagged header comments."""
    text = format_crs_text(metadata)
    return [
        f"{CRS_TAG} {text[start : start + _COMMENT_LENGTH]}" for start in range(0, len(text), _COMMENT_LENGTH)
    ]


def parse_crs_comments(comments: Iterable[list[str]]) -> dict[str, Any]:
    """Return the metadata entries in header `comments`, each of which is a list of words."""
    return parse_crs_text("".join("".join(words[1:]) for words in comments if words[:1] == [CRS_TAG]))


def _is_crs(record: Record) -> bool:
    user_id, record_id = get_record_key(record)
    return user_id == "LASF_Projection" or (user_id, record_id) == ("liblas", WKT_RECORD)
