"""Writing E57, with the scans, header and field types of the file that the cloud was read from."""

import re
import shutil
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import numpy as np

from pcc.cloud import PointCloud
from pcc.errors import require_extra
from pcc.io.color import COLOR_CHANNELS, infer_bit_depth
from pcc.io.columns import AXES, Columns, get_axis_columns
from pcc.io.data_loss import NUMBER_TYPES, DataLossCheck
from pcc.io.e57.fields import (
    CUSTOM_PREFIX,
    NAMESPACES,
    SPHERICAL_FIELDS,
    find_raw_values,
    get_column_name,
    get_field_name,
    get_value_field,
)
from pcc.io.text.style import compute_checksum
from pcc.metadata.crs import get_crs_records, get_wkt
from pcc.metadata.poses import POSES_KEY, SCAN_INDEX, group_scan_rows
from pcc.utils.format_errors import INVALID_METADATA, translate_errors

_XML_NAME = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)
_FIELD_TYPES = [code for code in NUMBER_TYPES if code != "u8"]
_GEOMETRY_SUMMARIES = ("cartesianBounds", "sphericalBounds", "pointGroupingSchemes")  # stale after an edit


def write_e57(file: BinaryIO, cloud: PointCloud, losses: DataLossCheck) -> None:
    """Write `cloud` to `file`, and record what is lost in `losses`."""
    with require_extra("e57"):
        from pye57 import libe57

        from pcc.io.e57.elements import open_image_file, write_elements

    with translate_errors(INVALID_METADATA):
        header = cloud.metadata.get("e57") or _create_header(cloud)
        scans = _build_scans(cloud, header, losses)
        if not (wkt := get_wkt(cloud.metadata)) and get_crs_records(cloud.metadata):
            losses.add_loss("crs", "a coordinate system that is not WKT")
        prefixes = {name.partition(":")[0] for scan in scans for name in scan["points"][1]}
        namespaces = {prefix: uri for prefix, uri in NAMESPACES.items() if prefix in prefixes}
        namespaces = {"": libe57.E57_V1_0_URI} | namespaces | header["namespaces"]
        elements = header["root"] | {
            "coordinateMetadata": wkt,
            "data3D": ["vector", True, scans],
            "images2D": ["vector", True, []],
        }
    losses.raise_if_lossy()
    with TemporaryDirectory(prefix="pcc-") as directory:
        path = Path(directory, "cloud.e57")  # the library needs a path, and it seeks
        with open_image_file(path, "w") as image_file:
            for prefix, uri in namespaces.items():
                image_file.extensionsAdd(prefix, uri)
            write_elements(image_file, elements)
        with path.open("rb") as temporary_file:
            shutil.copyfileobj(temporary_file, file)


def _create_header(cloud: PointCloud) -> dict[str, Any]:
    """The identifiers derive from the points, so that equal clouds give equal files."""
    seed = f"{len(cloud)} {compute_checksum(cloud.xyz)}"
    file_id, scan_id = (f"{{{uuid.uuid5(uuid.NAMESPACE_OID, f'{seed} {index}')}}}" for index in range(2))
    root = {
        "formatName": "ASTM E57 3D Imaging Data File",
        "guid": file_id,
        "versionMajor": ["integer", 1, 1, 1],
        "versionMinor": ["integer", 0, 0, 0],
        "data3D": ["vector", True, [{"guid": scan_id, "points": ["records", {}, {}]}]],
    }
    return {"root": root, "namespaces": {}, "checksum": None}


def _build_scans(cloud: PointCloud, header: dict[str, Any], losses: DataLossCheck) -> list[dict[str, Any]]:
    scans = header["root"]["data3D"][2]
    field_names = {get_column_name(name): name for scan in scans for name in scan["points"][1]}
    columns = get_axis_columns(cloud) | losses.select_attributes(
        cloud, lambda name: name in field_names or bool(_XML_NAME.fullmatch(name)), max_ndim=1
    )
    scan_rows = group_scan_rows(columns.pop(SCAN_INDEX, None) if len(scans) > 1 else None, len(scans))
    is_edited = header["checksum"] != compute_checksum(cloud.xyz)
    stale_names = [*_GEOMETRY_SUMMARIES, *["pose"] * (POSES_KEY not in cloud.metadata)] if is_edited else []
    output_scans = []
    for scan, rows in zip(scans, scan_rows, strict=False):  # without a scan index, the first has all points
        source_prototype, prototype, raw_columns = scan["points"][1], {}, {}
        scan_columns = {}
        for name, all_values in columns.items():
            field_name, values = field_names.get(name) or get_field_name(name), all_values[rows]
            if is_edited and name in SPHERICAL_FIELDS:  # other programs must not take them for coordinates
                field_name = f"{CUSTOM_PREFIX}:{name}"
            elif field_name not in source_prototype and (
                not is_edited if name in AXES else name in field_names and not values.any()
            ):
                continue  # the reader derived these values, or filled them in
            field = source_prototype.get(field_name)
            if field is None or (raw_values := find_raw_values(values, get_value_field(name, field))) is None:
                raw_values = values.astype(losses.select_type_code(name, values, _FIELD_TYPES), copy=False)
                field = _create_field(raw_values.dtype)
            prototype[field_name], raw_columns[field_name], scan_columns[name] = field, raw_values, values
        prototype = {name: prototype[name] for name in source_prototype if name in prototype} | prototype
        elements = {name: value for name, value in scan.items() if name not in stale_names}
        limits = _compute_limits(scan_columns) if is_edited else {}
        output_scans.append(limits | elements | {"points": ["records", prototype, raw_columns]})
    return output_scans


def _create_field(dtype: np.dtype) -> list[Any]:
    if dtype.kind == "f":
        return [dtype.name, 0.0, float(np.finfo(dtype).min), float(np.finfo(dtype).max)]
    return ["integer", 0, np.iinfo(dtype).min, np.iinfo(dtype).max]


def _compute_limits(columns: Columns) -> dict[str, Any]:
    """Return the bounds, and the ranges by which other programs normalize intensity and color."""

    def create_range(name: str, values: np.ndarray) -> dict[str, Any]:
        finite = values[np.isfinite(values)]
        limits = (finite.min(), finite.max()) if len(finite) else (0, 0)
        _, _, *type_limits = _create_field(np.dtype("f8"))
        return {
            f"{name}{suffix}": ["float64", float(limit), *type_limits]
            for suffix, limit in zip(("Minimum", "Maximum"), limits, strict=True)
        }

    limits = {
        "cartesianBounds": {k: v for axis in AXES for k, v in create_range(axis, columns[axis]).items()}
    }
    if "intensity" in columns:
        limits["intensityLimits"] = create_range("intensity", columns["intensity"])
    if columns.keys() >= set(COLOR_CHANNELS):
        bit_depth = infer_bit_depth(np.column_stack([columns[name] for name in COLOR_CHANNELS]))
        limits["colorLimits"] = {
            key: value
            for name in COLOR_CHANNELS
            for key, value in create_range(get_field_name(name), np.array([0, 2**bit_depth - 1])).items()
        }
    return limits
