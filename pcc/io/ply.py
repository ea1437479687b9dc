"""PLY vertices. The header is parsed here and NumPy reads the body, since plyfile is GPL and slow."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

import numpy as np

from pcc.cloud import PointCloud
from pcc.errors import FormatError
from pcc.io.columns import create_record_dtype
from pcc.io.comments import (
    GRID_SIZE,
    decode_header_text,
    encode_header_lines,
    get_comments,
    get_obj_info,
)
from pcc.io.data_loss import DataLossCheck, is_word
from pcc.io.rows import count_remaining_bytes, iterate_header_lines, read_rows, require_row_count, write_rows
from pcc.io.text.ascii_body import can_write_ascii, create_ascii_printer, read_ascii_body, remove_source_text
from pcc.metadata.crs import CRS_TAG, format_crs_comments, parse_crs_comments
from pcc.utils.format_errors import INVALID_METADATA, translate_errors

_TYPE_NAMES = {
    "i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort",
    "i4": "int", "u4": "uint", "f4": "float", "f8": "double",
}  # fmt: skip
_INT64_NAMES = {"i8": "int64", "u8": "uint64"}  # not standard, so written only if the source file had them
_TYPE_CODES = {name: code for code, name in _TYPE_NAMES.items()} | {
    np.dtype(code).name: code for code in (*_TYPE_NAMES, *_INT64_NAMES)
}
_COMMENT = re.compile(r"\s*(comment|obj_info)\s?(.*)", re.IGNORECASE | re.DOTALL)
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


class _Property(NamedTuple):
    name: str
    code: str
    length_code: str | None = None  # the type of a list property's length


@dataclass
class _Element:
    name: str
    count: int
    properties: list[_Property] = field(default_factory=list)

    @property
    def list_names(self) -> list[str]:
        return [p.name for p in self.properties if p.length_code]

    @property
    def min_byte_count(self) -> int:
        return self.count * sum(int((p.length_code or p.code)[1]) for p in self.properties)

    def create_dtype(self, byte_order: str) -> np.dtype:
        return create_record_dtype(
            [(p.name, byte_order + p.code) for p in self.properties if not p.length_code]
        )


def read_ply(path: Path, _columns: list[str] | None) -> PointCloud:
    """Read the vertices of an ASCII or binary PLY file. Its header names the columns."""
    with path.open("rb") as file:
        encoding, elements, comments, obj_info = _read_header(file)
        names = [element.name.lower() for element in elements]
        if "vertex" not in names:
            raise FormatError("the PLY header has no vertex element")
        position = names.index("vertex")
        preceding, vertex, following = elements[:position], elements[position], elements[position + 1 :]
        if encoding == "ascii":
            cloud = _read_text(path, file.tell(), preceding, vertex, following)
        else:
            cloud = _read_binary(file, _BYTE_ORDERS[encoding], preceding, vertex, following)
    other_names = ["faces" if e.name.lower() == "face" else e.name for e in preceding + following if e.count]
    cloud.unread = (*vertex.list_names, *other_names)
    cloud.metadata |= _create_metadata(encoding, vertex, comments, obj_info)
    return cloud


def write_ply(file: BinaryIO, cloud: PointCloud, losses: DataLossCheck) -> None:
    """Write ASCII if the cloud was read from an ASCII PLY file, and binary little-endian otherwise."""
    with translate_errors(INVALID_METADATA):
        source = cloud.metadata.get("ply", {})
        is_ascii = source.get("ascii") and can_write_ascii(cloud)
        type_names = _INT64_NAMES | _TYPE_NAMES if source.get("int64") else _TYPE_NAMES
    columns = losses.flatten_columns(remove_source_text(cloud) if is_ascii else cloud, is_word)
    codes = {
        name: losses.select_type_code(name, values, list(type_names)) for name, values in columns.items()
    }
    losses.raise_if_lossy()
    comments = get_comments(cloud, include_obj_info=False) + format_crs_comments(cloud.metadata)
    header = [
        "ply",
        f"format {'ascii' if is_ascii else 'binary_little_endian'} 1.0",
        *(f"comment {comment}" for comment in comments),
        *(f"obj_info {line}" for line in get_obj_info(cloud)),
        f"element vertex {len(cloud)}",
        *(f"property {type_names[code]} {name}" for name, code in codes.items()),
        "end_header",
    ]
    file.write(encode_header_lines(header))
    if is_ascii:
        create_ascii_printer(cloud, columns, codes).write_rows(file, 0, len(cloud))
    else:
        write_rows(file, columns, codes)


def _create_metadata(
    encoding: str, vertex: _Element, comments: list[str], obj_info: list[str]
) -> dict[str, Any]:
    grid = {match[1]: match[2] for line in obj_info if (match := GRID_SIZE.match(line))}
    height, width = int(grid.get("rows", 0)), int(grid.get("cols", 0))
    header = {
        "ascii": encoding == "ascii",
        "int64": any(entry.code in _INT64_NAMES for entry in vertex.properties),
        "obj_info": obj_info,
        "has_grid": height * width == vertex.count > 0,
    }
    metadata = {
        "comments": [comment for comment in comments if comment.split()[:1] != [CRS_TAG]],
        "ply": {key: value for key, value in header.items() if value},
        "shape": header["has_grid"] and height > 1 and [height, width],
    }
    crs = parse_crs_comments(comment.split() for comment in comments)
    return crs | {key: value for key, value in metadata.items() if value}


def _read_header(file: BinaryIO) -> tuple[str, list[_Element], list[str], list[str]]:
    """Return the encoding, the elements, the comments and the obj_info lines."""
    lines = iterate_header_lines(file)
    if next(lines).decode("utf-8-sig", "replace").strip().lower() != "ply":
        raise FormatError("not a PLY file: its first line is not 'ply' in ASCII or UTF-8")
    encoding = None
    elements: list[_Element] = []
    header_text: dict[str, list[str]] = {"comment": [], "obj_info": []}
    for line_number, raw_line in enumerate(lines, start=2):
        words = raw_line.decode(errors="replace").split()
        match [word.lower() for word in words]:
            case []:
                pass
            case ["comment" | "obj_info" as keyword, *_] if comment_match := _COMMENT.match(
                decode_header_text(raw_line)
            ):
                header_text[keyword].append(comment_match[2])
            case ["format", name, _] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", _, count] if count.isdecimal() and len(count) < 19:
                elements.append(_Element(words[1], int(count)))
            case ["property", "list", length, type_name, _] if (
                elements and {length, type_name} <= _TYPE_CODES.keys()
            ):
                elements[-1].properties.append(
                    _Property(words[4], _TYPE_CODES[type_name], _TYPE_CODES[length])
                )
            case ["property", type_name, _] if elements and type_name in _TYPE_CODES:
                elements[-1].properties.append(_Property(words[2], _TYPE_CODES[type_name]))
            case ["end_header"] if encoding:
                return encoding, elements, header_text["comment"], header_text["obj_info"]
            case _:
                raise FormatError(
                    f"line {line_number} of the PLY header is not valid: {' '.join(words)[:60]!r}"
                )
    raise FormatError("the PLY header has no end_header line")


def _read_text(
    path: Path, offset: int, preceding: list[_Element], vertex: _Element, following: list[_Element]
) -> PointCloud:
    skipped_count = min(sum(element.count for element in preceding), path.stat().st_size)
    trailing_count = 0

    def open_rows() -> Iterator[Iterator[str]]:
        """Yield one iterator, so that no Python code runs for each row."""
        nonlocal trailing_count
        with path.open("rb") as file, io.TextIOWrapper(file, "ascii", "replace") as text:
            file.seek(offset)
            lines = filter(str.strip, text)
            rows = islice(lines, skipped_count, skipped_count + vertex.count)
            yield (_select_scalar_cells(line, vertex) for line in rows) if vertex.list_names else rows
            trailing_count = sum(1 for _ in lines)

    cloud = read_ascii_body(
        path,
        offset,
        lambda: chain.from_iterable(open_rows()),
        vertex.create_dtype("="),
        vertex.count,
        bool(vertex.list_names),
    )
    # A wrong vertex count would otherwise parse a face as a point, or a point as a face.
    declared_count = vertex.count + sum(element.count for element in following)
    require_row_count(vertex.count + trailing_count, declared_count, "rows")
    return cloud


def _select_scalar_cells(line: str, element: _Element) -> str:
    words, scalars = line.split()[::-1], []
    for entry in element.properties:
        word = words.pop() if words else "nothing"
        if not entry.length_code:
            scalars.append(word)
        elif 0 <= int(word) <= len(words):
            del words[len(words) - int(word) :]
        else:
            raise FormatError(f"the list {entry.name!r} does not have the {word} values that it declares")
    return " ".join(scalars + words)


def _read_binary(
    file: BinaryIO, byte_order: str, preceding: list[_Element], vertex: _Element, following: list[_Element]
) -> PointCloud:
    for element in preceding:
        _read_scalar_bytes(file, byte_order, element)
    body = io.BytesIO(_read_scalar_bytes(file, byte_order, vertex)) if vertex.list_names else file
    cloud = read_rows(body, vertex.create_dtype(byte_order), vertex.count)
    if count_remaining_bytes(file) < sum(element.min_byte_count for element in following):
        raise FormatError("the file ends before the elements that follow its vertices")
    if not any(element.count for element in following) and file.read().strip():
        raise FormatError(f"there is more data than the {vertex.count} points that the header declares")
    return cloud


def _read_scalar_bytes(file: BinaryIO, byte_order: str, element: _Element) -> bytes:
    endian: Literal["big", "little"] = "big" if byte_order == ">" else "little"
    end, scalars = file.tell() + count_remaining_bytes(file), bytearray()

    def read_bytes(size: int) -> bytes:
        if file.tell() + size > end:
            raise FormatError(f"the file ends inside element {element.name!r}")
        return file.read(size)

    if not element.list_names:
        return read_bytes(element.min_byte_count)
    for _ in range(element.count):
        for _, code, length_code in element.properties:
            if length_code:
                read_bytes(int.from_bytes(read_bytes(int(length_code[1])), endian) * int(code[1]))
            else:
                scalars += read_bytes(int(code[1]))
    return bytes(scalars)
