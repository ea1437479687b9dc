"""The body of an ASCII PLY or PCD file: rows of text whose types a header declares."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from pcc.cloud import SOURCE_TEXT_SUFFIX, PointCloud
from pcc.errors import FormatError
from pcc.io.columns import AXES, Columns, assemble_cloud, find_axis_names, get_fields, split_attribute
from pcc.io.rows import load_text, require_row_count, split_into_chunks
from pcc.io.text.cells import is_number
from pcc.io.text.number_detection import SAMPLE_LINE_COUNT, detect_number_formats, find_risky_lines
from pcc.io.text.number_formats import (
    SHORTEST,
    RowPrinter,
    get_number_formats,
    get_shortest_decimals,
    has_nan_payloads,
    round_to_format,
    select_long_decimals,
)
from pcc.utils.format_errors import INVALID_METADATA, translate_errors

_PACKED_COLORS = ("rgb", "rgba")


@dataclass(frozen=True)
class _AsciiCells:
    """The `CellSource` of an ASCII body."""

    path: Path
    offset: int
    iterate_rows: Callable[[], Iterator[str]]
    column_count: int
    has_lists: bool

    def sample_cells(self) -> list[list[str]]:
        return list(self._split_lines(islice(self.iterate_rows(), SAMPLE_LINE_COUNT)))

    def iterate_risky_rows(self, formats: list[str] | None) -> Iterator[list[str]]:
        lines = (
            self.iterate_rows() if self.has_lists else find_risky_lines(self.path, self.offset, ".", formats)
        )
        return self._split_lines(lines)

    def load_cells(self) -> np.ndarray:
        return load_text(self.iterate_rows(), "S", 2)

    def _split_lines(self, lines: Iterator[str]) -> Iterator[list[str]]:
        rows = map(str.split, lines)
        return (row for row in rows if len(row) == self.column_count and all(map(is_number, row)))


def read_ascii_body(
    path: Path,
    offset: int,
    iterate_rows: Callable[[], Iterator[str]],
    dtype: np.dtype,
    point_count: int,
    has_lists: bool = False,
) -> PointCloud:
    """Parse the points. A float32 column becomes float64 where float32 would change a number as written.

    Args:
        path: The file.
        offset: The byte at which its body starts.
        iterate_rows: Returns a new iterator over the lines of the points.
        dtype: The declared record type.
        point_count: The declared number of points.
        has_lists: Whether the file's lines have list properties, which `iterate_rows` removes.
    """
    types = {name: dtype[name] for name in dtype.names or ()}
    # Parsed as doubles, since some writers print integers as 255.0.
    wide_fields = [(name, t.base if t.base.itemsize == 8 else "f8", t.shape) for name, t in types.items()]
    parsed = get_fields(load_text(iterate_rows(), wide_fields))
    axes = find_axis_names(types)
    require_row_count(len(parsed[axes[0]]), point_count)
    for name, field_type in types.items():
        if field_type.base.kind != "f":
            parsed[name] = _convert_integers(name, parsed[name], field_type.base)
    renamed = dict(zip(axes, AXES, strict=True))
    parts = {name: split_attribute(renamed.get(name, name), values) for name, values in parsed.items()}
    columns = {part: values for group in parts.values() for part, values in group.items()}
    if len(columns) != sum(map(len, parts.values())):
        raise FormatError("a field has the name of another field's element")

    cell_source = _AsciiCells(path, offset, iterate_rows, len(columns), has_lists)
    formats, source_text = detect_number_formats(columns, cell_source)

    for group in [axes, *([name] for name in types if name not in axes)]:
        if any(types[name].base != np.float32 for name in group):
            continue
        members = [part for name in group for part in parts[name]]
        float32_formats = {
            part: _find_float32_format(columns[part], formats.get(part, "%r")) for part in members
        }
        if all(float32_formats.values()) and not source_text.keys() & members:
            formats |= {part: value for part, value in float32_formats.items() if value and value != "%r"}
            parsed |= {name: parsed[name].astype(np.float32) for name in group}
        elif group[0].lower() in _PACKED_COLORS and parsed[group[0]].ndim == 1:
            parsed[group[0]] = _convert_packed_color(parsed[group[0]])
            formats.pop(group[0], None)
            source_text.pop(group[0], None)
    cloud = assemble_cloud([parsed], point_count)
    cloud.attributes |= {name + SOURCE_TEXT_SUFFIX: text for name, text in source_text.items()}
    cloud.metadata = {"number_formats": formats} if formats else {}
    return cloud


def can_write_ascii(cloud: PointCloud) -> bool:
    return not any(map(has_nan_payloads, [cloud.xyz, *cloud.attributes.values()]))


def create_ascii_printer(cloud: PointCloud, columns: Columns, codes: dict[str, str]) -> RowPrinter:
    """Return a printer of `columns`, whose first three are the axes, as the NumPy types in `codes`."""
    flat_columns: Columns = {}
    for index, (name, values) in enumerate(columns.items()):
        with np.errstate(all="ignore"):
            flat_columns |= split_attribute(
                AXES[index] if index < 3 else name, values.astype(codes[name], copy=False)
            )
    with translate_errors(INVALID_METADATA):
        return RowPrinter(flat_columns, get_number_formats(cloud.metadata), cloud.source_text)


def remove_source_text(cloud: PointCloud) -> PointCloud:
    """Return `cloud` without the attributes that a text writer prints as part of their columns."""
    names = {name + SOURCE_TEXT_SUFFIX for name in cloud.source_text}
    return replace(cloud, attributes={k: v for k, v in cloud.attributes.items() if k not in names})


def _convert_integers(name: str, values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    with np.errstate(all="ignore"):
        integers = values.astype(dtype)
    if (mismatches := np.argwhere(integers != values)).size:
        index = tuple(mismatches[0])
        raise FormatError(f"point {index[0]}: {name} = {values[index]} does not fit {dtype}")
    return integers


def _convert_packed_color(values: np.ndarray) -> np.ndarray:
    """A packed color has 32 bits. Some versions of PCL declare a float and print the unsigned integer."""
    with np.errstate(all="ignore"):
        integers = values.astype(np.uint32)
        return integers if (integers == values).all() else values.astype(np.float32)


def _find_float32_format(values: np.ndarray, number_format: str) -> str | None:
    """Return a format that prints the float64 `values` from their float32 roundings, or None."""
    candidates = [number_format, SHORTEST + number_format]
    if number_format in ("%r", "%.15g"):
        digits = [f"%.{count}g" for count in (6, 7, 8, 9)]
        candidates = candidates + digits if number_format == "%r" else digits + candidates
    else:
        candidates += [SHORTEST + "%r", "%.8g", "%.9g"]

    def matches_format(candidate: str, doubles: np.ndarray) -> bool:
        with np.errstate(all="ignore"):
            if candidate == "%.6g" or candidate.startswith(SHORTEST):
                doubles = select_long_decimals(np.ascontiguousarray(doubles))
            singles = doubles.astype(np.float32)
        if candidate.startswith(SHORTEST):
            return np.array_equal(get_shortest_decimals(singles), doubles, equal_nan=True)
        if candidate[-1] != "g" and (singles == doubles).all():
            return True
        return np.array_equal(round_to_format(singles.astype("f8"), candidate), doubles, equal_nan=True)

    chunks = [slice(SAMPLE_LINE_COUNT), *split_into_chunks(len(values))]
    return next((c for c in candidates if all(matches_format(c, values[rows]) for rows in chunks)), None)
