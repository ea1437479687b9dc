"""Reading Draco files, through DracoPy. Its encoder always quantizes, so pcc does not write them."""

from pathlib import Path
from typing import Any

from pcc.cloud import PointCloud
from pcc.errors import FormatError
from pcc.io.color import COLOR_CHANNELS
from pcc.io.columns import AXES, NORMALS, assemble_cloud, require_distinct_names
from pcc.utils.format_errors import translate_errors

_COMPONENT_NAMES = {0: AXES, 1: NORMALS, 2: [*COLOR_CHANNELS, "alpha"], 3: ["s", "t"]}  # by attribute type
_HEADER_BYTES, _METADATA_FLAG = 11, 0x80  # the flag is in the header's last byte


def read_draco(path: Path, _columns: list[str] | None) -> PointCloud:
    """Read the decoded points of a Draco cloud or mesh, with all of their attributes."""
    import DracoPy

    data = path.read_bytes()
    with translate_errors("not a complete Draco file"):
        decoded = DracoPy.decode(data)
    unused_names, columns, unread = dict(_COMPONENT_NAMES), list[tuple[str, Any]](), []
    for attribute in decoded.attributes:
        values, name = attribute["data"], attribute["name"] or f"attribute_{attribute['unique_id']}"
        if values is None:
            unread.append(name)
        elif 2 <= values.shape[1] <= len(names := unused_names.pop(attribute["attribute_type"], [])):
            columns += zip(names, values.T, strict=False)
        else:
            columns.append((name, values[:, 0] if values.shape[1] == 1 else values))
    if not columns:
        raise FormatError("it has no points")
    require_distinct_names([name for name, _ in columns])
    cloud = assemble_cloud([dict(columns)], len(columns[0][1]), regroup=False)
    if _has_metadata_besides_names(data, decoded.attributes):
        unread.append("draco_metadata")
    cloud.unread = (*unread, *["faces"] * bool(len(decoded.data_struct["faces"])))
    return cloud


def _has_metadata_besides_names(data: bytes, attributes: list[dict[str, Any]]) -> bool:
    """DracoPy exposes only the attribute names, so compare the metadata with a block of just those."""
    names = {item["unique_id"]: item["name"].encode() for item in attributes if item["name"]}
    entries = (b"%c\x01\x04name%c%s\x00" % (key % 256, len(name) % 256, name) for key, name in names.items())
    names_only = b"%c%s\x00\x00" % (len(names) % 256, b"".join(entries))
    return bool(data[_HEADER_BYTES - 1] & _METADATA_FLAG) and not data.startswith(names_only, _HEADER_BYTES)
