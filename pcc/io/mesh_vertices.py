"""The vertices of OBJ, OFF and STL meshes, as a cloud.

trimesh reads STL. It is not used for OBJ and OFF, whose vertices and colors it changes.
"""

import re
from collections import defaultdict
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from pcc.cloud import PointCloud
from pcc.errors import FormatError
from pcc.io.color import COLOR_CHANNELS
from pcc.io.columns import AXES, NORMALS, Columns, assemble_cloud, get_default_name, narrow_color_columns
from pcc.io.rows import load_text, require_row_count
from pcc.utils.format_errors import translate_errors

_OBJ_ATTRIBUTES = {3: [], 4: ["w"], 6: COLOR_CHANNELS, 7: [*COLOR_CHANNELS, "alpha"]}
_OBJ_ELEMENTS = {"f": "faces", "l": "lines", "vt": "texture_coordinates", "vn": "normals", "vp": "curves"}
_VERTEX = re.compile(r"\s*(v\s|[-+.\d])", re.IGNORECASE)
_OFF_HEADER = re.compile(r"(ST)?(C)?(N)?OFF\s*(\d{1,18})\s+(\d{1,18})(\s+\d+)?", re.IGNORECASE)


def read_obj(path: Path, _columns: list[str] | None) -> PointCloud:
    """Read the vertices of an OBJ file, with their colors and any per-vertex normals."""
    statements = defaultdict(list)
    lines, metadata = _read_lines(path)
    for line in lines:
        keyword, *rest = line.split(maxsplit=1)
        statements[keyword.lower()].append(rest[0] if rest else "nothing")
    if "v" not in statements:
        raise FormatError("it has no vertices ('v' lines in ASCII or UTF-8)")
    if invalid_keywords := [keyword for keyword in statements if re.match(r"v?[-+.\d]", keyword)]:
        raise FormatError(f"a line starts with {invalid_keywords[0][:40]!r}, which is not an OBJ statement")
    values = load_text(statements["v"], "f8", ndmin=2)
    columns = _name_columns(values, _OBJ_ATTRIBUTES.get(values.shape[1], []))
    if len(statements.get("vn", ())) == len(values) and all(
        map(_has_per_vertex_normals, statements.get("f", ()))
    ):
        normals = load_text(statements.pop("vn"), [(name, "f8") for name in NORMALS])
        columns |= {name: normals[name] for name in NORMALS}
    cloud = assemble_cloud([columns], len(values))
    cloud.unread = tuple(name for keyword, name in _OBJ_ELEMENTS.items() if keyword in statements)
    cloud.metadata = metadata
    return cloud


def read_off(path: Path, _columns: list[str] | None) -> PointCloud:
    """Read the vertices of an OFF file, with their normals, colors and texture coordinates."""
    lines, metadata = _read_lines(path)
    # ModelNet has the counts on the first line, with no space before them.
    start = 1 if lines and _OFF_HEADER.fullmatch(lines[0]) else 2
    if not (header := _OFF_HEADER.fullmatch(" ".join(lines[:start]))):
        raise FormatError("not an OFF file: it does not start with OFF and its counts, in ASCII or UTF-8")
    vertex_count, face_count = int(header[4]), int(header[5])
    require_row_count(len(lines) - start, vertex_count + face_count, "vertices and faces")
    values = (
        load_text(lines[start : start + vertex_count], "f8", ndmin=2) if vertex_count else np.empty((0, 3))
    )
    normals, texture = NORMALS * bool(header[3]), ["s", "t"] * bool(header[1])
    channel_count = values.shape[1] - 3 - len(normals) - len(texture)
    color_names = [*COLOR_CHANNELS, "alpha"][:channel_count] if channel_count in (3, 4) else []
    cloud = assemble_cloud([_name_columns(values, normals + color_names + texture)], vertex_count)
    cloud.unread, cloud.metadata = ("faces",) * bool(face_count), metadata
    return cloud


def read_stl(path: Path, _columns: list[str] | None) -> PointCloud:
    """Read each distinct vertex of an STL file once, in order of first occurrence."""
    import trimesh

    with path.open("rb") as file, translate_errors("not a complete STL file"):
        corners = np.array(trimesh.load_mesh(file, "stl", process=False).vertices)
    if not len(corners):
        raise FormatError("not a complete STL file: it has no triangles, or it is truncated")
    is_binary = path.stat().st_size == 84 + 50 * (len(corners) // 3)
    first_indices = np.sort(np.unique(corners, axis=0, return_index=True)[1])
    return PointCloud(corners[first_indices].astype("f4" if is_binary else "f8"), unread=("faces",))


def _read_lines(path: Path) -> tuple[list[str], dict[str, Any]]:
    """Return the statements, and metadata with the leading comments, where exporters state the origin."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    header = takewhile(lambda line: not _VERTEX.match(line), lines)
    comments = [line.partition("#")[2].removeprefix(" ") for line in header if "#" in line]
    statements = [statement for line in lines if (statement := line.partition("#")[0].strip())]
    return statements, {"comments": comments} if comments else {}


def _name_columns(values: np.ndarray, attribute_names: list[str]) -> Columns:
    width = values.shape[1]
    if len(names := AXES + attribute_names) != width:
        names = (AXES + [get_default_name(index) for index in range(3, width)])[:width]
    return narrow_color_columns(dict(zip(names, values.T, strict=True)))


def _has_per_vertex_normals(face: str) -> bool:
    """Return whether each corner of `face` that has a normal index has it equal to its vertex index."""
    return all(parts[0] == parts[2] for corner in face.split() if len(parts := corner.split("/")) == 3)
