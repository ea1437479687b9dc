"""Conversion between libE57Format's element tree and JSON values.

A structure is a dict, a string is a str, and every other element is a list that starts with its type:

    ["integer", value, minimum, maximum]
    ["scaled", raw value, minimum, maximum, scale, offset]
    ["float32" or "float64", value, minimum, maximum]
    ["vector", allows heterogeneous children, children]
    ["records", prototype, the raw values of each field]     (a compressed vector)
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pye57 import libe57

from pcc.errors import FormatError
from pcc.io.columns import Columns
from pcc.io.rows import CHUNK_ROW_COUNT, split_into_chunks
from pcc.utils.format_errors import translate_errors

# The binding takes int64 only as "q". It treats "l", NumPy's default code for it, as 32 bits.
_BUFFER_TYPES = {"integer": "q", "scaled": "q", "float32": "f", "float64": "d"}
_NUMBER_NODES = (libe57.IntegerNode, libe57.ScaledIntegerNode, libe57.FloatNode)


@contextmanager
def open_image_file(path: Path, mode: str) -> Iterator[Any]:
    """Open `path` for reading (`mode` "r") or writing ("w"), and raise any failure as a FormatError."""
    with translate_errors("not a complete E57 file" if mode == "r" else "cannot write it as E57"):
        try:
            image_file = libe57.ImageFile(str(path), mode)
            try:
                yield image_file
                image_file.close()
            finally:
                image_file.cancel()  # no effect once it is closed
        except libe57.E57Exception as error:  # its other lines are C++ debugging output
            raise ValueError(str(error).strip().splitlines()[0]) from error


def convert_to_json(node: Any, unread: list[str], skip: Callable[[str], bool] = lambda _: False) -> Any:
    """Return `node` as JSON values, or None for a blob, whose path is appended to `unread`.

    Args:
        node: An element.
        unread: Receives the names of content that the result lacks.
        skip: Whether to omit the child of a structure with this absolute path.
    """
    match node:
        case libe57.StructureNode():
            children = (child for child in _list_children(node) if not skip(child.pathName()))
            values = {child.elementName(): convert_to_json(child, unread, skip) for child in children}
            return {name: value for name, value in values.items() if value is not None}
        case libe57.VectorNode():
            items = [convert_to_json(child, unread, skip) for child in _list_children(node)]
            return ["vector", node.allowHeteroChildren(), [item for item in items if item is not None]]
        case libe57.CompressedVectorNode():
            prototype = read_prototype(node, unread)
            columns = read_records(node, prototype)
            return ["records", prototype, {name: values.tolist() for name, values in columns.items()}]
        case libe57.IntegerNode():
            return ["integer", node.value(), node.minimum(), node.maximum()]
        case libe57.ScaledIntegerNode():
            return ["scaled", node.rawValue(), node.minimum(), node.maximum(), node.scale(), node.offset()]
        case libe57.FloatNode():
            type_name = "float32" if node.precision() == libe57.E57_SINGLE else "float64"
            return [type_name, node.value(), node.minimum(), node.maximum()]
        case libe57.StringNode():
            return node.value()
    unread.append(node.pathName())
    return None


def read_prototype(node: Any, unread: list[str]) -> dict[str, Any]:
    """Return the numeric fields of a compressed vector. The names of the others are appended to `unread`."""
    fields = _list_children(libe57.StructureNode(node.prototype()))
    unread += [field.elementName() for field in fields if not isinstance(field, _NUMBER_NODES)]
    return {
        field.elementName(): convert_to_json(field, unread)
        for field in fields
        if isinstance(field, _NUMBER_NODES)
    }


def read_records(node: Any, prototype: dict[str, Any]) -> Columns:
    """Return the raw values of each field of `prototype`, in the smallest type that holds its limits."""
    record_count, start = node.childCount(), 0
    columns = {name: np.empty(record_count, _select_dtype(field)) for name, field in prototype.items()}
    if not (record_count and prototype):
        return columns
    chunk, buffers = _create_buffers(node, prototype)
    reader = node.reader(buffers)
    try:
        while start < record_count and (count := reader.read()):
            for name, values in chunk.items():
                columns[name][start : start + count] = values[:count]
            start += count
    finally:
        reader.close()
    if start != record_count:
        raise FormatError(f"{node.pathName()} ends after {start} of {record_count} records")
    return columns


def write_elements(image_file: Any, elements: dict[str, Any]) -> None:
    """Add `elements` to the root of a file that is open for writing."""
    pending_records: list[tuple[Any, Any, Any]] = []  # a vector accepts records only once it is in the tree
    for name, value in elements.items():
        image_file.root().set(name, _create_node(image_file, value, pending_records))
    for node, prototype, columns in pending_records:
        chunk, buffers = _create_buffers(node, prototype)
        writer = node.writer(buffers)
        try:
            for rows in split_into_chunks(len(next(iter(columns.values())))):
                for name, values in chunk.items():
                    values[: rows.stop - rows.start] = columns[name][rows]
                writer.write(rows.stop - rows.start)
        finally:
            writer.close()


def _create_node(image_file: Any, value: Any, pending_records: list[Any]) -> Any:
    match value:
        case dict():
            node = libe57.StructureNode(image_file)
            for name, child in value.items():
                node.set(name, _create_node(image_file, child, pending_records))
            return node
        case ["vector", is_heterogeneous, children]:
            node = libe57.VectorNode(image_file, is_heterogeneous)
            for child in children:
                node.append(_create_node(image_file, child, pending_records))
            return node
        case ["records", prototype, columns]:
            prototype_node, codecs = (
                _create_node(image_file, prototype, []),
                libe57.VectorNode(image_file, True),
            )
            node = libe57.CompressedVectorNode(image_file, prototype_node, codecs)
            pending_records.append((node, prototype, columns))
            return node
        case ["integer", *arguments]:
            return libe57.IntegerNode(image_file, *arguments)
        case ["scaled", *arguments]:
            return libe57.ScaledIntegerNode(image_file, *arguments)
        case ["float32" | "float64" as type_name, number, minimum, maximum]:
            precision = libe57.E57_SINGLE if type_name == "float32" else libe57.E57_DOUBLE
            return libe57.FloatNode(image_file, number, precision, minimum, maximum)
    return libe57.StringNode(image_file, value)


def _list_children(node: Any) -> list[Any]:
    return [node[index] for index in range(node.childCount())]


def _select_dtype(field: list[Any]) -> np.dtype:
    type_name, _, minimum, maximum, *_ = field
    if type_name.startswith("float"):
        return np.dtype(type_name)
    codes = ("u1", "i1", "u2", "i2", "u4", "i4", "i8")
    return np.dtype(
        next(code for code in codes if np.iinfo(code).min <= minimum <= maximum <= np.iinfo(code).max)
    )


def _create_buffers(node: Any, prototype: dict[str, Any]) -> tuple[Columns, Any]:
    chunk = {name: np.empty(CHUNK_ROW_COUNT, _BUFFER_TYPES[field[0]]) for name, field in prototype.items()}
    buffers = libe57.VectorSourceDestBuffer()
    for name, values in chunk.items():
        buffers.append(libe57.SourceDestBuffer(node.destImageFile(), name, values, len(values)))
    return chunk, buffers
