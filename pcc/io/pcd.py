"""The Point Cloud Library's PCD files.

pypcd4 validates and writes the header. Its reader is not used, since it rejects old headers and trusts the
declared sizes.
"""

import io
import re
import struct
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pcc.cloud import PointCloud
from pcc.errors import FormatError
from pcc.io.columns import AXES, assemble_cloud, create_record_dtype, find_axis_names, get_axis_columns
from pcc.io.comments import decode_header_text, encode_header_lines, get_comments
from pcc.io.data_loss import NUMBER_TYPES, DataLossCheck, is_word
from pcc.io.rows import count_remaining_bytes, iterate_header_lines, read_rows, require_row_count, write_rows
from pcc.io.text.ascii_body import can_write_ascii, create_ascii_printer, read_ascii_body, remove_source_text
from pcc.metadata.crs import CRS_TAG, format_crs_comments, parse_crs_comments
from pcc.utils.format_errors import INVALID_METADATA, translate_errors

_PADDING = "_"
_DEFAULT_VIEWPOINT = [0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0]
_LIST_KEYS = ("fields", "size", "type", "count", "viewpoint")
_SCALAR_KEYS = ("version", "width", "height", "points", "data")
_BANNER = re.compile(r"\.PCD v[.\d]+ - Point Cloud Data file format\s*")
_MAX_LZF_RATIO = 88


def read_pcd(path: Path, _columns: list[str] | None) -> PointCloud:
    """Read an ASCII, binary or compressed PCD file. Its header names the columns."""
    with path.open("rb") as file, translate_errors("cannot read it as PCD"):
        header, comments = _read_header(file)
        dtype = _create_row_dtype(header)
        if is_ascii := header.data.value == "ascii":
            cloud = _read_text(path, file, dtype, header.points)
        else:
            read_body = _read_binary if header.data.value == "binary" else _read_compressed
            cloud = read_body(file, dtype, header.points)
    cloud = cloud.without([name for name in cloud.attributes if name.startswith(f"{_PADDING} ")])
    cloud.metadata |= parse_crs_comments(comment.split() for comment in comments)
    if comments := [
        text for text in comments if text.split()[:1] != [CRS_TAG] and not _BANNER.fullmatch(text)
    ]:
        cloud.metadata["comments"] = comments
    if header.height > 1 and header.height * header.width == header.points:
        cloud.metadata["shape"] = [header.height, header.width]
    if list(header.viewpoint) != _DEFAULT_VIEWPOINT and np.isfinite(header.viewpoint).all():
        cloud.metadata["pcd"] = {"viewpoint": list(header.viewpoint)}
    if (axes := find_axis_names(header.fields)) != AXES:
        cloud.metadata.setdefault("pcd", {})["axes"] = axes
    if is_ascii:
        cloud.metadata.setdefault("pcd", {})["ascii"] = True
    return cloud


def write_pcd(file: BinaryIO, cloud: PointCloud, losses: DataLossCheck) -> None:
    """Write `cloud` to `file`, as ASCII if it was read from ASCII PCD, and record any `losses`."""
    from pypcd4 import MetaData

    with translate_errors(INVALID_METADATA):
        pcd_metadata = cloud.metadata.get("pcd", {})
        is_ascii = pcd_metadata.get("ascii") and can_write_ascii(cloud)
        attributes = losses.select_attributes(
            remove_source_text(cloud) if is_ascii else cloud, lambda name: is_word(name) and name != _PADDING
        )
        axes = find_axis_names(pcd_metadata.get("axes", AXES))
        columns = get_axis_columns(cloud, AXES if attributes.keys() & axes else axes) | attributes
        codes = {
            name: losses.select_type_code(name, values, NUMBER_TYPES) for name, values in columns.items()
        }
        height, width = map(int, cloud.metadata.get("shape", (0, 0)))
        if min(height, width) < 1 or height * width != len(cloud):
            height, width = 1, len(cloud)
        header = MetaData.model_validate(
            {
                "fields": list(columns),
                "size": [code[1] for code in codes.values()],
                "type": [code[0].upper() for code in codes.values()],
                "count": [values.shape[1] if values.ndim > 1 else 1 for values in columns.values()],
                "points": len(cloud),
                "width": width,
                "height": height,
                "viewpoint": pcd_metadata.get("viewpoint", _DEFAULT_VIEWPOINT),
                "data": "ascii" if is_ascii else "binary",
            }
        )
    losses.raise_if_lossy()
    banner = ".PCD v0.7 - Point Cloud Data file format"
    comments = [banner, *get_comments(cloud), *format_crs_comments(cloud.metadata)]
    file.write(encode_header_lines([f"# {comment}" for comment in comments]))
    file.write(header.compose_header().encode())
    if is_ascii:
        create_ascii_printer(cloud, columns, codes).write_rows(file, 0, len(cloud))
    else:
        write_rows(file, columns, codes)


def _read_header(file: BinaryIO) -> tuple[Any, list[str]]:
    """Return pypcd4's MetaData and the comments."""
    from pydantic import ValidationError
    from pypcd4 import MetaData

    declared: dict[str, Any] = {}
    comments = []
    for line_number, line in enumerate(iterate_header_lines(file), start=1):
        key, *words = line.decode("utf-8-sig", "replace").split() or ["#"]
        key = {"columns": "fields"}.get(key.lower(), key.lower())
        if key.startswith("#"):
            comments += re.findall(r"# ?(.*)", decode_header_text(line), re.DOTALL)
        elif key in _LIST_KEYS:
            declared[key] = words if key == "fields" else [word.upper() for word in words]
        elif key in _SCALAR_KEYS and words:
            declared[key] = words[0].lower()
        else:
            raise ValueError(f"line {line_number} is not a header line in ASCII or UTF-8")
        if key == "data":
            break
    if missing := [key.upper() for key in ("fields", "data") if key not in declared]:
        raise ValueError(f"the header has no {missing[0]} line")
    # Headers before version 0.7 may omit these.
    defaults = {
        key: [value] * len(declared["fields"]) for key, value in (("size", 4), ("type", "F"), ("count", 1))
    }
    if "width" in declared:
        area = int(declared["width"]) * int(declared.get("height", 1))
        if area > int(declared.setdefault("points", area)):
            raise ValueError(f"WIDTH times HEIGHT is {area}, and POINTS is {declared['points']}")
    entries: dict[str, Any] = defaults | {"width": 0} | declared | {"version": "0.7"}
    keys = ("fields", "size", "type", "count")
    if len({len(entries[key]) for key in keys}) > 1:
        raise ValueError("FIELDS, TYPE, SIZE and COUNT differ in length")
    # PCL writes padding with COUNT 0 between adjacent fields. Such a field has no bytes.
    indices = [index for index, count in enumerate(entries["count"]) if count != "0"]
    entries |= {key: [entries[key][index] for index in indices] for key in keys}
    try:
        return MetaData.model_validate(entries), comments
    except ValidationError as error:
        detail = error.errors()[0]
        raise ValueError(f"{str(detail['loc'][0]).upper()} is not valid: {detail['msg']}") from error


def _create_row_dtype(header: Any) -> np.dtype:
    field_properties = (header.fields, header.type, header.size, header.count)
    entries = []
    for index, (name, type_letter, size, count) in enumerate(zip(*field_properties, strict=True)):
        if (code := f"{type_letter.lower()}{size}") not in NUMBER_TYPES:
            raise ValueError(f"field {name!r} has TYPE {type_letter} with SIZE {size}")
        entries.append((f"{name} {index}" if name == _PADDING else name, f"<{code}", (count,) * (count > 1)))
    return create_record_dtype(entries)


def _read_text(path: Path, file: BinaryIO, dtype: np.dtype, count: int) -> PointCloud:
    if count and dtype.itemsize > 8 * count_remaining_bytes(file):
        raise FormatError("the file ends inside its first point")
    offset = file.tell()

    def open_rows() -> Iterator[Iterator[str]]:
        """Yield one iterator, so that no Python code runs for each row."""
        with path.open("rb") as body, io.TextIOWrapper(body, "ascii", "replace") as text:
            body.seek(offset)
            yield text

    return read_ascii_body(path, offset, lambda: chain.from_iterable(open_rows()), dtype, count)


def _read_binary(file: BinaryIO, dtype: np.dtype, count: int) -> PointCloud:
    cloud = read_rows(file, dtype, count)
    require_row_count(
        count + len(file.read().rstrip(b"\0\r\n")) // dtype.itemsize, count
    )  # PCL pads with zeros
    return cloud


def _read_compressed(file: BinaryIO, dtype: np.dtype, count: int) -> PointCloud:
    """Read one LZF block, which stores the fields one after another."""
    import lzf

    data = b""
    if count:
        compressed_size, size = struct.unpack("<II", file.read(8))
        if compressed_size > count_remaining_bytes(file):
            raise FormatError("the file ends inside its compressed data")
        if size == count * dtype.itemsize and size <= _MAX_LZF_RATIO * compressed_size:
            data = lzf.decompress(file.read(compressed_size), size) or b""
        if len(data) != count * dtype.itemsize:
            raise FormatError(f"the compressed data is not the {count} points that the header declares")
    layout = (dtype.fields or {}).items()
    return assemble_cloud(
        [{name: np.frombuffer(data, field[0], count, count * field[1]) for name, field in layout}], count
    )
