"""Carrying one format's header through another format, so that converting back restores it.

The values are JSON in LAS records with the user ID "pcc". LAS stores those as VLRs. PLY, PCD, HDF5 and Arrow
store them with the records of the coordinate system. Other programs ignore them.
"""

import json
from dataclasses import replace
from typing import Any

from pcc.cloud import PointCloud
from pcc.io.comments import get_comments
from pcc.metadata.crs import EMBEDDED_KEY
from pcc.metadata.las_records import (
    COPC_HIERARCHY,
    COPC_INFO,
    EMBEDDED_METADATA,
    MAX_VLR_BYTES,
    SPATIAL_INDEX,
    find_payloads,
    quote_bytes,
    remove_records,
    remove_waveforms,
)
from pcc.utils.format_errors import INVALID_METADATA, translate_errors

_HEADER_KEYS = ("e57", "ptx", "ros")
_VALUE_TYPES = {"las_header": dict, "pcd": dict, "shape": list, "comments": list} | dict.fromkeys(
    _HEADER_KEYS, dict
)
# The keys that each format has no field of its own for.
EMBEDDED_KEYS = {
    ".ply": ("las_header", "pcd", "shape", *_HEADER_KEYS),
    ".pcd": ("las_header", *_HEADER_KEYS),
    **dict.fromkeys([".las", ".laz"], ("pcd", "shape", "comments", *_HEADER_KEYS)),
    **dict.fromkeys([".h5", ".hdf5", ".parquet", ".feather"], tuple(_VALUE_TYPES)),
}


def embed_metadata(cloud: PointCloud, suffix: str) -> PointCloud:
    """Return the cloud with records of the metadata that the format with this suffix would lose."""
    with translate_errors(INVALID_METADATA):
        values = {key: _select_value(cloud, key, suffix) for key in EMBEDDED_KEYS.get(suffix, ())}
        if not (values := {key: value for key, value in values.items() if value}):
            return cloud
        _require_value_types(values)
        data = json.dumps(values, separators=(",", ":")).encode()
    payloads = (data[start : start + MAX_VLR_BYTES] for start in range(0, len(data), MAX_VLR_BYTES))
    records = [[*EMBEDDED_METADATA, "", quote_bytes(payload)] for payload in payloads]
    return replace(cloud, metadata=cloud.metadata | {EMBEDDED_KEY: records})


def extract_metadata(cloud: PointCloud) -> None:
    """Replace the embedded records in the metadata of a cloud just read by the values that they hold."""
    if records := cloud.metadata.pop(EMBEDDED_KEY, None):
        with translate_errors("its embedded pcc metadata is corrupt"):
            values = json.loads(b"".join(find_payloads(records, EMBEDDED_METADATA)))
            values = {key: values[key] for key in _VALUE_TYPES if key in values}
            _require_value_types(values)
        cloud.metadata = values | cloud.metadata


def _select_value(cloud: PointCloud, key: str, suffix: str) -> Any:
    metadata = cloud.metadata
    if key == "las_header" and metadata.get("las"):
        return remove_records(remove_waveforms(metadata)["las"], COPC_INFO, COPC_HIERARCHY, SPATIAL_INDEX)
    if key == "pcd":
        return {name: value for name, value in metadata.get("pcd", {}).items() if name == "viewpoint"}
    if key == "comments":
        return get_comments(cloud)
    if key == "shape":
        is_in_obj_info = suffix == ".ply" and metadata.get("ply", {}).get("has_grid")
        return [] if is_in_obj_info else [int(size) for size in metadata.get("shape", ())]
    return metadata.get(key)


def _require_value_types(values: dict[str, Any]) -> None:
    for key, value in values.items():
        if not isinstance(value, _VALUE_TYPES[key]):
            raise TypeError(f"{key} must be a {_VALUE_TYPES[key].__name__}")
