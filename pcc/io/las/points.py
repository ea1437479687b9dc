"""A cloud as LAS point records: choosing the point format, the extra dimensions and the coordinate scales."""

import datetime
import math
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcc.cloud import PointCloud
from pcc.io.color import COLOR_CHANNELS
from pcc.io.columns import AXES, Columns
from pcc.io.data_loss import NUMBER_TYPES, DataLossCheck
from pcc.io.las.compression import BATCH_POINTS
from pcc.io.las.dimensions import (
    EXACT_PREFIX,
    MAX_NAME_BYTES,
    RESERVED_NAMES,
    RESIDUAL_PREFIX,
    create_dtype,
    create_record_type,
    declare_extra_dimensions,
    fits_field,
    get_point_format,
    parse_extra_dimensions,
)
from pcc.io.las.header import create_header, start_checksum
from pcc.io.las.lattice import Lattice, fit_lattice
from pcc.io.rows import split_into_chunks
from pcc.metadata.crs import EMBEDDED_KEY, WKT_RECORD, remove_crs_records
from pcc.utils.format_errors import INVALID_METADATA, translate_errors

_POINT_FORMATS = (0, 1, 2, 3, 6, 7, 8)  # smallest first; the others are for waveforms
_COLOR_FORMATS = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}  # the same fields, and red, green and blue
_WKT_BIT = 16  # of global_encoding


@dataclass(frozen=True)
class PointRecords:
    """The mapping from a cloud's columns to LAS point records, which are packed on demand."""

    las: dict[str, Any]  # metadata["las"], updated to describe these records
    header: np.ndarray
    point_format: Any
    record_type: np.dtype
    xyz: np.ndarray
    lattices: list[Lattice]
    residuals: Columns  # by axis
    columns: Columns  # by dimension name

    def pack_rows(self, rows: slice) -> np.ndarray:
        import laspy

        records = np.zeros(rows.stop - rows.start, self.record_type)
        bit_fields = laspy.PackedPointRecord(records, self.point_format)
        with np.errstate(all="ignore"):
            for axis, lattice, values in zip(AXES, self.lattices, self.xyz[rows].T, strict=True):
                steps = lattice.quantize_values(values)
                records[axis.upper()] = (
                    steps + self.residuals[axis][rows] if axis in self.residuals else steps
                )
            for name, values in self.columns.items():
                if name in (self.record_type.names or ()):
                    records[name] = values[rows].reshape(records[name].shape)
                elif len(records):
                    bit_fields[name] = values[rows].astype(np.uint8)
        return records

    def matches_source(self) -> bool:
        """Whether these are the records of the file that the metadata came from, in the same order."""
        checksum = start_checksum(self.header)
        for rows in split_into_chunks(len(self.xyz), BATCH_POINTS):
            checksum = zlib.crc32(self.pack_rows(rows).view(np.uint8), checksum)
        return checksum == self.las.get("source", {}).get("checksum")


def plan_point_records(cloud: PointCloud, losses: DataLossCheck) -> PointRecords:
    """Map a cloud to point records, and add to `losses` what they cannot store."""
    cloud = _remove_nonfinite_points(cloud, losses)
    with translate_errors(INVALID_METADATA):
        crs = cloud.metadata.get("crs", [])
        las = cloud.metadata.get("las") or remove_crs_records(cloud.metadata.get("las_header", {}), keep=crs)
        stored_types = parse_extra_dimensions(las)[0]
        stored_lattices = _get_stored_lattices(las)

    def is_valid_name(name: str) -> bool:
        return name in stored_types or (name not in RESERVED_NAMES and len(name.encode()) <= MAX_NAME_BYTES)

    attributes, lattices, residuals = losses.select_attributes(cloud, is_valid_name), [], {}
    for axis, values, stored in zip(AXES, cloud.xyz.T, stored_lattices, strict=True):
        lattice, is_exact = fit_lattice(values, stored)
        lattices.append(lattice)
        if not is_exact:
            losses.add_loss("precision", f"every digit of {axis} (it would be rounded to {lattice.scale:g})")
        name = RESIDUAL_PREFIX + axis
        if lattice == stored and not lattice.is_resolvable() and name in attributes.keys() - stored_types:
            residuals[axis] = attributes.pop(name)
    with translate_errors(INVALID_METADATA):
        format_ids = _list_point_formats(las, attributes.keys() - stored_types >= set(COLOR_CHANNELS))
        candidates = {format_id: _select_standard_columns(format_id, attributes) for format_id in format_ids}
        format_id = max(candidates, key=lambda format_id: len(candidates[format_id]))
        point_format, standard_columns = get_point_format(format_id), candidates[format_id]
        extra_columns, types = _select_extra_columns(
            point_format, attributes, standard_columns, stored_types, losses
        )
        las, types = declare_extra_dimensions(las, types)
        las = _complete_header(las, format_id, crs)
        vlrs = list(las.get("vlrs", []))
        index = las.get("embedded_index", len(vlrs))
        las["vlrs"] = [*vlrs[:index], *cloud.metadata.get(EMBEDDED_KEY, []), *vlrs[index:]]
        record_type = create_record_type(point_format, types)
        header = create_header(las, format_id, record_type.itemsize)
    header["scales"], header["offsets"] = np.array(lattices).T
    return PointRecords(
        las,
        header,
        point_format,
        record_type,
        cloud.xyz,
        lattices,
        residuals,
        standard_columns | extra_columns,
    )


def _list_point_formats(las: dict[str, Any], has_color: bool) -> list[int]:
    if "point_format" not in las:
        return list(_POINT_FORMATS)
    stored = las["point_format"]
    return [stored, _COLOR_FORMATS[stored]] if has_color and stored in _COLOR_FORMATS else [stored]


def _complete_header(las: dict[str, Any], format_id: int, crs: list[list[Any]]) -> dict[str, Any]:
    """Add the records of `crs`, and defaults for the fields that a cloud from another format lacks."""
    today = datetime.datetime.now(datetime.UTC).timetuple()
    defaults: dict[str, Any] = {"date": [today.tm_yday, today.tm_year]}
    if "version" not in las:
        needs_wkt = format_id >= 6 or any(record[1] == WKT_RECORD for record in crs)
        defaults["version"] = "1.4" if needs_wkt or las.get("extra_point_bytes") else "1.2"
        defaults["global_encoding"] = _WKT_BIT * needs_wkt
    elif las["version"] in ("1.0", "1.1") and format_id != las.get("point_format") and format_id > 1:
        las = las | {"version": "1.2"}  # the first with color
    las = defaults | las | {"point_format": format_id}
    for record in crs:
        if record not in [*las.get("vlrs", []), *las.get("evlrs", [])]:
            las["vlrs"] = [*las.get("vlrs", []), record]
    return las


def _remove_nonfinite_points(cloud: PointCloud, losses: DataLossCheck) -> PointCloud:
    is_finite = np.isfinite(cloud.xyz).all(axis=1)
    if is_finite.all():
        return cloud
    losses.add_loss("nonfinite", f"the {np.count_nonzero(~is_finite)} points that are not finite")
    return cloud.select(is_finite)


def _select_standard_columns(format_id: int, attributes: Columns) -> Columns:
    """Return the attributes that a point format has a field for, and whose values that field holds."""
    return {
        field.name: attributes[field.name]
        for field in get_point_format(format_id).dimensions
        if field.name in attributes and fits_field(field, attributes[field.name])
    }


def _select_extra_columns(
    point_format: Any,
    attributes: Columns,
    standard_columns: Columns,
    stored_types: dict[str, np.dtype],
    losses: DataLossCheck,
) -> tuple[Columns, dict[str, np.dtype]]:
    field_names = set(point_format.dimension_names)
    columns, types = {}, {}
    for name, values in attributes.items():
        if name in standard_columns:
            continue
        dimension = EXACT_PREFIX + name if name in field_names else name
        code, width = losses.select_type_code(name, values, NUMBER_TYPES), math.prod(values.shape[1:])
        dtype = create_dtype(code, width)
        if width > (255 if code == "u1" else 3) and dtype != stored_types.get(dimension):
            losses.add_attribute(name, f"{width} values per point")
        elif dimension != name and dimension in attributes:
            losses.add_attribute(name, "its field cannot hold its values")
        else:
            columns[dimension], types[dimension] = values, dtype
    return columns, types


def _get_stored_lattices(las: dict[str, Any]) -> list[Lattice | None]:
    if not las:
        return [None] * 3
    numbers = np.array([las["scales"], las["offsets"]], float)
    if numbers.shape != (2, 3) or not (np.isfinite(numbers).all() and numbers[0].all()):
        raise ValueError("LAS needs three finite offsets, and three finite scales other than zero")
    return [Lattice(scale, offset) for scale, offset in numbers.T.tolist()]
