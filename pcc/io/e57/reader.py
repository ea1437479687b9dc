"""Reading E57. metadata["e57"] holds the element tree, without the points and the images."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from pcc.cloud import PointCloud
from pcc.errors import FormatError, require_extra
from pcc.io.columns import AXES, Columns, assemble_cloud, require_distinct_names
from pcc.io.e57.fields import (
    SPHERICAL_FIELDS,
    find_raw_values,
    get_column_name,
    get_value_field,
    scale_values,
)
from pcc.io.text.style import compute_checksum
from pcc.metadata.crs import create_wkt_metadata
from pcc.metadata.poses import create_pose_metadata, create_scan_indices

_SKIPPED_PATH = re.compile(r"/images2D|/coordinateMetadata|/data3D/\d+/points")
_DERIVED_DECIMALS = 6  # of Cartesian coordinates that are computed from spherical ones, in meters
_MAX_POINTS_PER_BYTE = 8  # a point takes at least one bit


def read_e57(path: Path, _columns: list[str] | None) -> PointCloud:
    """Read all scans of an E57 file, each in its own frame."""
    with require_extra("e57"):
        from pcc.io.e57.elements import open_image_file

    with path.open("rb"), open_image_file(path, "r") as image_file:
        return _read_cloud(image_file, path.stat().st_size)


def _read_cloud(image_file: Any, file_size: int) -> PointCloud:
    from pcc.io.e57.elements import convert_to_json, read_prototype, read_records

    root, unread = image_file.root(), list[str]()
    elements = convert_to_json(root, unread, lambda path: bool(_SKIPPED_PATH.fullmatch(path)))
    if root.isDefined("images2D") and root["images2D"].childCount():
        unread.append("images")
    if not (scans := elements["data3D"][2] if "data3D" in elements else []):
        raise FormatError("it has no scans")
    scan_columns = []
    for index, scan in enumerate(scans):
        points = root["data3D"][index]["points"]
        if points.childCount() > _MAX_POINTS_PER_BYTE * file_size:
            raise FormatError(
                f"scan {index} declares {points.childCount()} points, more than the file can hold"
            )
        prototype = read_prototype(points, unread)
        scan["points"] = ["records", prototype, {}]
        scan_columns.append(_convert_fields(read_records(points, prototype), prototype))
    cloud = _concatenate_scans(scan_columns)
    namespaces = {
        image_file.extensionsPrefix(index): image_file.extensionsUri(index)
        for index in range(image_file.extensionsCount())
    }
    cloud.unread = tuple(dict.fromkeys(unread))
    cloud.metadata = {
        "e57": {"root": elements, "namespaces": namespaces, "checksum": compute_checksum(cloud.xyz)},
        **create_pose_metadata([_convert_pose(scan.get("pose", {})) for scan in scans]),
        **create_wkt_metadata(
            root["coordinateMetadata"].value() if root.isDefined("coordinateMetadata") else ""
        ),
    }
    return cloud


def _convert_fields(raw_columns: Columns, prototype: dict[str, Any]) -> Columns:
    require_distinct_names([get_column_name(name) for name in prototype])
    columns = {}
    for name in prototype:
        field = get_value_field(get_column_name(name), prototype[name])
        values = columns[get_column_name(name)] = scale_values(raw_columns[name], field)
        if field[0] == "scaled" and not np.array_equal(find_raw_values(values, field), raw_columns[name]):  # type: ignore[arg-type]
            raise FormatError(f"float64 cannot hold every digit of the scaled field {name}")
    if not columns.keys() >= set(AXES):
        if not columns.keys() >= set(SPHERICAL_FIELDS):
            raise FormatError("a scan has neither Cartesian nor spherical coordinates")
        distance, azimuth, elevation = (columns[name].astype("f8") for name in SPHERICAL_FIELDS)
        radius = distance * np.cos(elevation)
        xyz = radius * np.cos(azimuth), radius * np.sin(azimuth), distance * np.sin(elevation)
        columns |= dict(zip(AXES, np.round(xyz, _DERIVED_DECIMALS), strict=True))
    return columns


def _concatenate_scans(scans: list[Columns]) -> PointCloud:
    """A field that a scan lacks is zero for its points."""
    names = dict.fromkeys(name for scan in scans for name in scan)
    dtypes = {name: np.result_type(*(scan[name] for scan in scans if name in scan)) for name in names}
    sizes = [len(scan["x"]) for scan in scans]
    chunks = (
        {
            name: scan[name].astype(dtype, copy=False) if name in scan else np.zeros(size, dtype)
            for name, dtype in dtypes.items()
        }
        for scan, size in zip(scans, sizes, strict=True)
    )
    cloud, scan_indices = assemble_cloud(chunks, sum(sizes), regroup=False), create_scan_indices(sizes)
    require_distinct_names([*names, *scan_indices])
    cloud.attributes |= scan_indices
    return cloud


def _convert_pose(pose: dict[str, Any]) -> np.ndarray:
    """Return the 4x4 matrix of a quaternion and a translation. Either may be absent."""
    matrix = np.eye(4)
    rotation, translation = (
        {name: scale_values(np.float64(field[1]), field) for name, field in pose.get(key, {}).items()}  # type: ignore[arg-type]
        for key in ("rotation", "translation")
    )
    w, x, y, z = (rotation.get(name, 0.0) for name in "wxyz")
    if squared_norm := w * w + x * x + y * y + z * z:
        cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
        matrix[:3, :3] += 2 * (w * cross + np.einsum("ij,jk->ik", cross, cross)) / squared_norm
    matrix[:3, 3] = [translation.get(axis, 0.0) for axis in AXES]
    return matrix
