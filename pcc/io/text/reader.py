"""Reading XYZ, PTS, CSV and TXT: one row of numbers per point."""

import codecs
import re
import shlex
from itertools import islice
from pathlib import Path

import numpy as np

from pcc.cloud import SOURCE_TEXT_SUFFIX, PointCloud
from pcc.errors import FormatError
from pcc.io.columns import (
    AXES,
    assemble_cloud,
    find_ambiguity,
    get_default_name,
    has_axes,
    infer_column_names,
    narrow_color_columns,
    require_column_count,
    require_distinct_names,
)
from pcc.io.text.body import TextBody
from pcc.io.text.cells import COMMENT, WHITESPACE, Line, iterate_lines, split_cells
from pcc.io.text.header import contradicts_leading_axes, parse_header, resolve_axes
from pcc.io.text.layout import TableLayout, find_layout
from pcc.io.text.number_detection import SAMPLE_LINE_COUNT, detect_number_formats
from pcc.io.text.style import TextStyle, compute_checksum
from pcc.metadata.poses import create_scan_indices

_MAX_PREAMBLE_LINES = 10_000
_MARKER = re.compile(r"(([#%]+|//) ?)?")
_COLUMNS_HINT = "name each column with --columns, such as --columns id,x,y,z"


def read_text(path: Path, columns: list[str] | None) -> PointCloud:
    """Read a text table, and keep its style and comments in the metadata.

    Args:
        path: The file.
        columns: The name of each column, or None to take the names from the header or the values.
    """
    sample = _read_sample(path)
    if (layout := find_layout(sample)) is None:
        return _read_empty_cloud(sample, columns, path.suffix.lower())
    numeric = layout.shape.numeric
    labels = require_column_count(columns, len(numeric)) if columns else _get_header_names(path, layout)
    body = TextBody(path, layout, labels)
    values = body.parse_columns()
    if len(labels) < len(numeric):
        labels = labels + _infer_names(layout, labels, values, sample, path.suffix.lower() == ".pts")
    require_distinct_names(names := resolve_axes(labels))
    parsed = {name: column for name, column, is_read in zip(names, values, numeric, strict=True) if is_read}
    cloud = assemble_cloud([narrow_color_columns(parsed)], len(values[0]))
    cloud.unread = tuple(name for name in names if name not in parsed)

    parsed |= dict(zip(AXES, cloud.xyz.T, strict=True))  # an integer axis may have become float64
    formats, source_text = detect_number_formats(parsed, body)
    derived = {name + SOURCE_TEXT_SUFFIX: text for name, text in source_text.items()}
    derived |= create_scan_indices(body.scan_sizes)
    require_distinct_names([*names, *derived])
    cloud.attributes |= derived
    style, comments = _detect_style(path, layout, body, labels, cloud.xyz)
    if columns or cloud.unread or not _is_default_style(style):
        cloud.metadata["text"] = style.to_dict()
    if comments:
        cloud.metadata["comments"] = comments
    if formats:
        cloud.metadata["number_formats"] = formats
    return cloud


def _read_sample(path: Path) -> list[Line]:
    sample, row_count = [], 0
    for number, line in islice(iterate_lines(path), _MAX_PREAMBLE_LINES):
        sample.append((number, line))
        row_count += not COMMENT.match(line)
        if row_count == SAMPLE_LINE_COUNT:
            break
    return sample


def _read_raw_lines(path: Path, line_count: int) -> list[str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(islice(file, line_count))


def _get_header_names(path: Path, layout: TableLayout) -> list[str]:
    """Return the names of all columns, of the leading ones, or of none."""
    if (names := layout.names) is None:
        return []
    width, listing = len(layout.shape.numeric), ", ".join(names)[:100]
    number, separator = layout.first_point[0], layout.shape.separator
    if (
        len(names) > width
        and separator != WHITESPACE
        and _read_raw_lines(path, number)[-1].count(separator) >= width
    ):
        raise FormatError(
            f"column {names[width]!r} is empty on line {number}; write missing values as nan, "
            f"or name the other columns with --columns {shlex.quote(','.join(names[:width]))}"
        )
    if len(names) != width and not layout.has_leading_names:
        raise FormatError(f"the header names {listing}, and the rows have {width} values; pass --columns")
    if not has_axes(resolve_axes(names)):
        raise FormatError(f"the header names {listing}; name each column, with x, y and z, in --columns")
    require_distinct_names(names)
    return names


def _infer_names(
    layout: TableLayout, header_names: list[str], values: list[np.ndarray], sample: list[Line], is_pts: bool
) -> list[str]:
    """Name the columns that the header does not. The axes come first, unless the file suggests otherwise."""
    number, line = layout.first_point
    if not all(layout.shape.numeric):
        raise FormatError(
            f"line {number} has cells that are not numbers, and no header names them; {_COLUMNS_HINT}"
        )
    if len(header_names) > len(AXES):
        return [get_default_name(index) for index in range(len(header_names), len(values))]
    names = infer_column_names(values, is_pts=is_pts)
    if header_names:
        return names[len(AXES) :]
    may_be_shifted = names[3:4] == [get_default_name(3)]
    for comment_number, comment in layout.preamble:
        if contradicts_leading_axes(comment, layout.shape.separator, len(values), may_be_shifted):
            raise FormatError(
                f"line {comment_number} may describe other columns: {comment[:60]!r}; {_COLUMNS_HINT}"
            )
    # With its count line, a PTS file follows that format's fixed order of columns.
    if not (is_pts and layout.count_line) and (ambiguity := find_ambiguity(values)):
        raise FormatError(f"{ambiguity}, so it may not be x; {_COLUMNS_HINT}")
    later_rows = [split_cells(row, ",") for row_number, row in sample if row_number > number]
    if (
        line == ",".join(map(str, range(len(values))))
        and later_rows
        and all("." in row[0] for row in later_rows)
    ):
        raise FormatError(
            f"line {number} may number the columns, as pandas does; "
            "delete it, or pass --columns if it is a point"
        )
    return names


def _detect_style(
    path: Path, layout: TableLayout, body: TextBody, labels: list[str], xyz: np.ndarray
) -> tuple[TextStyle, list[str]]:
    """Return the file's style, and the text of its comments and titles."""
    roles = {layout.header: "h", layout.count_line: "n"}
    raw_lines = _read_raw_lines(path, layout.first_point[0])
    lines = [raw_lines[line[0] - 1].strip(" \r\n") for line in layout.preamble if line not in roles]
    lines += [line for _, line in body.comments]
    markers = [match[0] for line in lines if (match := _MARKER.match(line))]
    separator, first_row = layout.shape.separator, layout.first_point[1]
    if separator == WHITESPACE and " " not in first_row:
        separator = "\t"
    elif separator != WHITESPACE and first_row.count(f"{separator} ") == len(labels) - 1:
        separator += " "
    with path.open("rb") as file:
        has_bom = file.read(3) == codecs.BOM_UTF8
    style = TextStyle(
        suffix=path.suffix.lower(),
        columns=labels,
        order="".join(roles.get(line, "c") for line in layout.preamble),
        header=layout.header[1] if layout.header and layout.header[1] != separator.join(labels) else "",
        markers=markers,
        comment_rows=[row for row, _ in body.comments],
        checksum=compute_checksum(xyz) if body.comments else 0,
        scan_count=max(len(body.scan_sizes), 1),
        separator=separator,
        decimal_mark=body.decimal_mark,
        newline=raw_lines[0][len(raw_lines[0].rstrip("\r\n")) :] or "\n",
        has_bom=has_bom,
    )
    return style, [line.removeprefix(marker) for line, marker in zip(lines, markers, strict=True)]


def _is_default_style(style: TextStyle) -> bool:
    """Whether the writer produces this style by default, so that a stream need not store it."""
    if style.columns[:3] != AXES or not all(name.isidentifier() for name in style.columns):
        return False
    if style.suffix == ".csv":
        return style == TextStyle(style.suffix, style.columns, order="h", separator=",")
    return style.suffix != ".pts" and style == TextStyle(style.suffix, style.columns)


def _read_empty_cloud(sample: list[Line], columns: list[str] | None, suffix: str) -> PointCloud:
    """A file of no points has a header, a count of 0 or both, below any comments."""
    lines = [line for _, line in sample]
    has_count = lines[-1:] == ["0"]
    comments = lines[:-1] if has_count else lines
    if names := parse_header(comments[-1]) if comments else None:
        comments = comments[:-1]
    if not (names or has_count) or not all(map(COMMENT.match, comments)):
        example = f", such as {lines[-1][:60]!r}" if lines else ""
        raise FormatError(f"its first lines{example} have no row of three or more plain numbers in UTF-8")
    cloud = assemble_cloud([dict.fromkeys(resolve_axes(columns or names or AXES), np.empty(0))], 0)
    if comments:
        cloud.metadata["comments"] = [_MARKER.sub("", line, count=1) for line in comments]
        separator = "," if suffix == ".csv" else WHITESPACE
        cloud.metadata["text"] = TextStyle(suffix, order="n" * has_count, separator=separator).to_dict()
    return cloud
