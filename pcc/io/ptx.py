"""Leica's PTX: text scans, each with a header of ten lines and one row per cell of its grid.

The header has the numbers of columns and rows, the scanner's position and three axes, and a 4x4 matrix for
row vectors. A missing return has the coordinates 0 0 0. metadata["ptx"] holds the headers as written.
"""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcc.cloud import SOURCE_TEXT_SUFFIX, PointCloud
from pcc.errors import FormatError
from pcc.io.color import COLOR_CHANNELS
from pcc.io.columns import AXES, NORMALS, assemble_cloud, narrow_color_columns
from pcc.io.data_loss import DataLossCheck
from pcc.io.rows import load_text, require_row_count
from pcc.io.text.ascii_body import remove_source_text
from pcc.io.text.number_detection import SAMPLE_LINE_COUNT, detect_number_formats
from pcc.io.text.number_formats import RowPrinter, get_number_formats, has_nan_payloads
from pcc.metadata.poses import (
    POSES_KEY,
    SCAN_INDEX,
    create_pose_metadata,
    create_scan_indices,
    group_scan_rows,
)
from pcc.utils.format_errors import INVALID_METADATA, translate_errors

_COLUMN_NAMES = [*AXES, "intensity", *COLOR_CHANNELS, *NORMALS]
_ROW_WIDTHS = (4, 7, 10)
_HEADER_WIDTHS = [1, 1, 3, 3, 3, 3, 4, 4, 4, 4]
_IDENTITY_POSE = ["0 0 0", "1 0 0", "0 1 0", "0 0 1", "1 0 0 0", "0 1 0 0", "0 0 1 0", "0 0 0 1"]
_DEFAULT_INTENSITY = 0.5
_RISKY_CELL = re.compile(r"[\d.]{16}|[eE]|(?<![\d.])0\d")  # one that its float64 value may not reproduce


@dataclass
class _Scan:
    header: list[str]
    width: int  # the number of cells in a row

    @property
    def point_count(self) -> int:
        return int(self.header[0]) * int(self.header[1])

    @property
    def has_identity_pose(self) -> bool:
        return np.array_equal(load_text(self.header[6:], "f8"), np.eye(4))


class _Body:
    """The rows of all scans, padded with zeros to one width. This is a `CellSource`."""

    def __init__(self, path: Path) -> None:
        self._path, self.scans = path, list[_Scan]()
        lines = self._iterate_lines()
        while header := list(islice(lines, len(_HEADER_WIDTHS))):
            self.scans.append(_parse_scan(header, lines, len(self.scans)))
        if not self.scans:
            raise FormatError("it has no scans")
        self.width = max(scan.width for scan in self.scans)

    def _iterate_lines(self) -> Iterator[str]:
        with self._path.open(encoding="utf-8-sig") as file:
            yield from filter(None, map(str.strip, file))

    def iterate_rows(self) -> Iterator[str]:
        lines = self._iterate_lines()
        for scan in self.scans:
            for line in islice(lines, len(scan.header), len(scan.header) + scan.point_count):
                yield line + " 0" * (self.width - len(line.split()))

    def sample_cells(self) -> list[list[str]]:
        rows = map(str.split, self.iterate_rows())
        return list(islice((cells for cells in rows if cells[:3] != ["0"] * 3), SAMPLE_LINE_COUNT))

    def iterate_risky_rows(self, formats: list[str] | None) -> Iterator[list[str]]:
        return map(str.split, filter(_RISKY_CELL.search, self.iterate_rows()))

    def load_cells(self) -> np.ndarray:
        return np.array([row.split() for row in self.iterate_rows()], "S")


def read_ptx(path: Path, _columns: list[str] | None) -> PointCloud:
    """Read all scans of a PTX file, each in its own frame."""
    with translate_errors("not a PTX file"):
        body = _Body(path)
        poses = [load_text(scan.header[6:], "f8").T for scan in body.scans]
        with path.open(encoding="utf-8-sig", newline="") as file:
            newline = "\r\n" if file.readline().endswith("\r\n") else "\n"
    values = load_text(body.iterate_rows(), "f8", ndmin=2).reshape(-1, body.width)
    columns = narrow_color_columns(dict(zip(_COLUMN_NAMES, values.T, strict=False)))
    cloud = assemble_cloud([columns], len(values))
    formats, source_text = detect_number_formats(columns, body) if body.sample_cells() else ({}, {})
    cloud.attributes |= {name + SOURCE_TEXT_SUFFIX: text for name, text in source_text.items()}
    cloud.attributes |= create_scan_indices([scan.point_count for scan in body.scans])
    cloud.metadata = {
        "ptx": {"scans": [asdict(scan) for scan in body.scans], "newline": newline},
        # The shape is removed when points are reordered, which also invalidates the grids.
        "shape": [int(size) for size in body.scans[0].header[:2]] if len(poses) == 1 else [1, len(cloud)],
        "number_formats": formats,
        **create_pose_metadata(poses),
    }
    return cloud


def write_ptx(file: BinaryIO, cloud: PointCloud, losses: DataLossCheck) -> None:
    """Write `cloud` to `file`, and record what is lost in `losses`. Reordered scans become single rows."""
    columns = losses.flatten_columns(remove_source_text(cloud), bool)
    columns.setdefault("intensity", np.full(len(cloud), _DEFAULT_INTENSITY))
    width = max(width for width in _ROW_WIDTHS if columns.keys() >= set(_COLUMN_NAMES[:width]))
    with translate_errors(INVALID_METADATA):
        layout, formats = cloud.metadata.get("ptx", {}), get_number_formats(cloud.metadata)
        scans = [_Scan(**scan) for scan in layout.get("scans", [])]
        scans = scans or [_Scan([*map(str, cloud.metadata.get("shape", (0, 0))), *_IDENTITY_POSE], width)]
        scan_rows = group_scan_rows(columns.get(SCAN_INDEX) if len(scans) > 1 else None, len(scans))
        stored_names = _COLUMN_NAMES[:width] + [SCAN_INDEX] * (len(scans) > 1)
    for name in remove_source_text(cloud).attributes:
        if name not in stored_names or name not in columns:
            losses.add_attribute(name)
    if cloud.xyz.dtype.itemsize > 8 or has_nan_payloads(cloud.xyz):
        losses.add_loss("precision", "every bit of the coordinates")
    losses.raise_if_lossy()
    newline = "\r\n" if layout.get("newline") == "\r\n" else "\n"
    has_applied_poses = POSES_KEY not in cloud.metadata and not all(scan.has_identity_pose for scan in scans)
    for scan, rows in zip(scans, scan_rows, strict=False):  # without a scan index, the first has all points
        scan_columns = {name: columns[name][rows] for name in _COLUMN_NAMES[:width]}
        if not any(scan_columns[name].any() for name in _COLUMN_NAMES[scan.width : width]):
            scan_columns = dict(islice(scan_columns.items(), scan.width))  # the reader filled in the others
        point_count = len(scan_columns["x"])
        has_grid = "shape" in cloud.metadata and point_count == scan.point_count
        header = scan.header[:2] if has_grid else [str(point_count), "1"]
        header += scan.header[2:] if POSES_KEY in cloud.metadata or scan.has_identity_pose else _IDENTITY_POSE
        if has_applied_poses:  # `apply_poses` has replaced the missing returns with NaN
            is_missing = np.isnan(cloud.xyz[rows]).all(axis=1)
            scan_columns |= {axis: np.where(is_missing, 0, scan_columns[axis]) for axis in AXES}
        file.write((newline.join(header) + newline).encode())
        source_text = {name: text[rows] for name, text in cloud.source_text.items()}
        RowPrinter(scan_columns, formats, source_text, newline=newline).write_rows(file, 0, point_count)


def _parse_scan(header: list[str], lines: Iterator[str], scan_index: int) -> _Scan:
    """Validate a `header`, and consume its rows from `lines`."""
    widths = [len(line.split()) for line in header]
    if widths != _HEADER_WIDTHS or not (header[0].isdecimal() and header[1].isdecimal()):
        raise FormatError(
            f"scan {scan_index} has no PTX header of ten lines; it starts with {header[0][:40]!r}"
        )
    scan, row_count, point_widths = _Scan(header, _ROW_WIDTHS[0]), 0, set()
    for row_count, cells in enumerate(map(str.split, islice(lines, scan.point_count)), 1):
        if len(cells) not in point_widths and any(map(float, cells[:3])):  # a missing return may lack color
            point_widths.add(len(cells))
        if len(cells) not in _ROW_WIDTHS or len(point_widths) > 1:
            raise FormatError(
                f"row {row_count} of scan {scan_index} has {len(cells)} values; "
                "the points of a scan must all have 4, 7 or 10"
            )
        scan.width = max(scan.width, len(cells))
    require_row_count(row_count, scan.point_count, f"points of scan {scan_index}")
    return scan
