"""Writing XYZ, PTS, CSV and TXT, with numbers that read back exactly.

A cloud that was read from a file of the same suffix is written in that file's style.
"""

import codecs
import csv
import io
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from pcc.cloud import PointCloud
from pcc.io.color import COLOR_CHANNELS
from pcc.io.columns import AXES, NORMALS, Columns, find_ambiguity, infer_column_names
from pcc.io.comments import get_comments
from pcc.io.data_loss import DataLossCheck
from pcc.io.text.ascii_body import remove_source_text
from pcc.io.text.header import MARKER_CHARACTERS, TEXT_MARK, is_prose_word, resolve_axes
from pcc.io.text.number_formats import RowPrinter, get_number_formats, has_nan_payloads
from pcc.io.text.style import TextStyle, compute_checksum
from pcc.metadata.poses import SCAN_INDEX
from pcc.utils.format_errors import INVALID_METADATA, translate_errors

_Insertion = tuple[int, str]  # a line that is not a point, and the number of rows before it


def write_text(file: BinaryIO, cloud: PointCloud, losses: DataLossCheck) -> None:
    """Write `cloud` to `file` in the format of `losses.suffix`, and record what is lost in `losses`."""
    with translate_errors(INVALID_METADATA):
        source = TextStyle(**cloud.metadata.get("text", {}))
        style = source if source.suffix == losses.suffix else None
        # Scans are lines of counts in the source format, and a column in any other.
        cloud, scan_sizes = _group_scans(cloud, style.scan_count) if style else (cloud, [len(cloud)])
        columns = _get_columns(cloud, losses, resolve_axes(style.columns) if style else [])
        comments = get_comments(cloud)
        if style:
            style, columns = _adapt_style(style, columns)
        else:
            style, columns = _create_style(columns, cloud, losses, bool(comments))
            # Other programs expect the count of PTS and the header of CSV on the first line.
            if losses.suffix == ".pts" or (losses.suffix == ".csv" and not source.suffix):
                comments = []
        losses.raise_if_lossy()
        insertions = _arrange_lines(style, comments, scan_sizes, cloud.xyz)
        formats = get_number_formats(cloud.metadata)
    printer = RowPrinter(
        columns, formats, cloud.source_text, style.separator, style.newline, style.decimal_mark
    )
    file.write(codecs.BOM_UTF8 if style.has_bom else b"")
    start = 0
    for row, line in insertions:
        if row > start:
            printer.write_rows(file, start, row)
        file.write((line + style.newline).encode(errors="backslashreplace"))
        start = row
    printer.write_rows(file, start, len(cloud))


def _group_scans(cloud: PointCloud, scan_count: int) -> tuple[PointCloud, list[int]]:
    """Return the points in scan order and without the scan index, and the size of each scan."""
    indices = cloud.attributes.get(SCAN_INDEX)
    if scan_count == 1 or indices is None:
        return cloud, [len(cloud)]
    grouped = cloud.without([SCAN_INDEX]).select(np.argsort(indices, kind="stable"))
    sizes = np.bincount(indices, minlength=scan_count)
    return grouped, np.trim_zeros(sizes, "f").tolist() or [0]  # a count of 0 first could not be read


def _get_columns(cloud: PointCloud, losses: DataLossCheck, source_names: list[str]) -> Columns:
    if cloud.xyz.dtype.itemsize > 8 or has_nan_payloads(cloud.xyz):
        losses.add_loss("precision", "every bit of the coordinates")
    for name, values in cloud.attributes.items():
        if has_nan_payloads(values):
            losses.add_attribute(name, "its NaNs hold data, as packed colors do")
    return losses.flatten_columns(
        remove_source_text(cloud),
        lambda name: name in source_names or (name == name.strip() and name[-1] not in ",;|"),
    )


def _adapt_style(style: TextStyle, columns: Columns) -> tuple[TextStyle, Columns]:
    """Restore the source file's order of columns. Its header is replaced if columns were dropped or added."""
    labels = dict(zip(resolve_axes(style.columns), style.columns, strict=True))
    ordered = {name: columns[name] for name in labels if name in columns} | columns
    if list(ordered) == list(labels) and len(columns["x"]):
        return replace(style, header=style.header or style.separator.join(style.columns)), ordered
    if "h" not in style.order and not _needs_header(ordered, style.suffix):
        return style, ordered
    marker = style.header.removesuffix(style.header.lstrip(MARKER_CHARACTERS))
    order = style.order
    if "h" not in order:
        marker, order = {".csv": "", ".pts": "//"}.get(style.suffix, "# "), order.replace("n", "") + "h"
        order += "n" * ("n" in style.order)
    header = marker + _format_header([labels.get(name, name) for name in ordered], style.separator[0])
    return replace(style, header=header, order=order), ordered


def _create_style(
    columns: Columns, cloud: PointCloud, losses: DataLossCheck, has_comments: bool
) -> tuple[TextStyle, Columns]:
    """Return the default style of a format, and the columns that it stores."""
    if losses.suffix == ".csv":
        return TextStyle(order="h", header=_format_header(list(columns), ","), separator=","), columns
    if losses.suffix == ".pts":
        names = _select_pts_columns(columns)
        for name in remove_source_text(cloud).attributes:
            if name not in names:
                losses.add_attribute(name)
        return TextStyle(order="n"), {name: columns[name] for name in names}
    # With no header, a comment could be mistaken for one.
    order = "h" * (has_comments or _needs_header(columns, losses.suffix))
    return TextStyle(order=order, header=f"# {_format_header(list(columns), ' ')}"), columns


def _select_pts_columns(columns: Columns) -> list[str]:
    """PTS has no names, so it holds only the columns that are recognized by their position and values."""
    groups = [["intensity"], COLOR_CHANNELS, NORMALS]
    choices = [list(columns)] + [
        AXES + [name for group in groups[:count] if columns.keys() >= set(group) for name in group]
        for count in (3, 2, 1, 0)
    ]
    return next(
        names for names in choices if infer_column_names([columns[n] for n in names], is_pts=True) == names
    )


def _needs_header(columns: Columns, suffix: str) -> bool:
    """Whether a reader could not tell the names from the values."""
    values, is_pts = list(columns.values()), suffix == ".pts"
    if infer_column_names(values, is_pts=is_pts) != list(columns):
        return True
    return not is_pts and (not len(values[0]) or find_ambiguity(values) is not None)


def _format_header(names: list[str], separator: str) -> str:
    line = io.StringIO()
    names = [
        name if (name[0].isalpha() or name[0] == "_") and not is_prose_word(name) else TEXT_MARK + name
        for name in names
    ]
    csv.writer(line, delimiter=separator, lineterminator="").writerow(names)
    return line.getvalue()


def _arrange_lines(
    style: TextStyle, comments: list[str], scan_sizes: list[int], xyz: np.ndarray
) -> list[_Insertion]:
    """Return the comments, the header and the counts, in the order of writing."""
    order, rows = style.order, style.comment_rows
    if len(style.markers) == len(comments) == order.count("c") + len(rows):
        lines = [marker + comment for marker, comment in zip(style.markers, comments, strict=True)]
    else:
        lines = [f"# {comment}" for comment in comments]
        order, rows = "c" * len(comments) + order.replace("c", ""), []
    if rows and style.checksum != compute_checksum(xyz):  # the points have changed, so these go last
        rows = [len(xyz)] * len(rows)
    pending, lines_by_role = iter(lines), {"h": style.header, "n": str(scan_sizes[0])}
    insertions = [(0, next(pending) if role == "c" else lines_by_role[role]) for role in order]
    insertions += [(min(max(int(row), 0), len(xyz)), line) for row, line in zip(rows, pending, strict=True)]
    scan_starts = np.cumsum(scan_sizes[:-1], dtype=np.int64).tolist()
    insertions += zip(scan_starts, map(str, scan_sizes[1:]), strict=True)
    return sorted(insertions, key=lambda insertion: insertion[0])
