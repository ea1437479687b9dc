"""Parquet and Feather tables, through PyArrow.

metadata["arrow"] holds the table's schema and the names of the columns that hold the coordinates. Those are
x, y and z, or GeoArrow points: a list of three numbers, a struct of x, y and z, or well-known binary (WKB).
"""

import json
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote_to_bytes

import numpy as np

from pcc.cloud import PointCloud
from pcc.errors import FormatError, require_extra
from pcc.io.columns import AXES, Columns, assemble_cloud, find_axis_names, has_axes, require_distinct_names
from pcc.io.data_loss import DataLossCheck, fits_dtype
from pcc.metadata.crs import CRS_TAG, GEOARROW_CRS_KEY, format_crs_text, parse_crs_text
from pcc.metadata.las_records import quote_bytes
from pcc.utils.format_errors import INVALID_METADATA, translate_errors

_POINT_NAMES = ("xyz", "points", "point", "position", "positions", "geometry", "geom", "wkb")
_EXTENSION_NAME, _EXTENSION_METADATA = b"ARROW:extension:name", b"ARROW:extension:metadata"
_WKB_PREFIX = b"\x01\xe9\x03\x00\x00"  # little-endian, type 1001: a point with z
_WKB_POINT = np.dtype([("prefix", "V5"), ("xyz", "<f8", 3)])


def read_arrow(path: Path, _columns: list[str] | None) -> PointCloud:
    """Read a Parquet or Feather file. A column of text, or one with nulls, is listed in `unread`."""
    with require_extra("arrow"):
        from pyarrow import feather, parquet

    is_parquet = path.suffix.lower() == ".parquet"
    with (
        path.open("rb") as file,
        translate_errors(f"not a complete {'Parquet' if is_parquet else 'Feather'} file"),
    ):
        table = (
            parquet.ParquetFile(file, page_checksum_verification=True).read()
            if is_parquet
            else feather.read_table(file)
        )
        table.validate(full=True)
        require_distinct_names(table.column_names)
        arrays = {name: _convert_to_numpy(table[name].combine_chunks()) for name in table.column_names}
    columns = {name: values for name, values in arrays.items() if values is not None}
    point_names = [field.name for field in table.schema if _is_point_column(field, arrays[field.name])]
    if has_axes(columns):
        axis_names = find_axis_names(columns)
        point_names = [name for name in point_names if "binary" in str(table[name].type)]
        cloud = assemble_cloud([columns], len(table), regroup=False)
    elif point_names:
        axis_names = []
        cloud = PointCloud(
            np.array(columns[point_names[0]]), {name: np.array(v) for name, v in columns.items()}
        )
    else:
        listing = ", ".join(f"{field.name} ({field.type})" for field in table.schema)[:200]
        raise FormatError(f"it has no x, y and z, or 3D points, without nulls; its columns are {listing}")
    # Columns that repeat the coordinates are not attributes. The writer computes them again.
    point_names = [name for name in point_names if columns[name].tobytes() == cloud.xyz.tobytes()]
    cloud = cloud.without(point_names)
    cloud.unread = tuple(name for name in arrays if name not in columns)
    schema, cloud.metadata = _extract_crs(table.schema)
    cloud.metadata["arrow"] = {
        "schema": quote_bytes(schema.serialize().to_pybytes()),
        "axes": axis_names,
        "points": point_names,
    }
    return cloud


def write_arrow(file: BinaryIO, cloud: PointCloud, losses: DataLossCheck) -> None:
    """Write `cloud` to `file` with the schema that it was read with, and record what is lost in `losses`."""
    with require_extra("arrow"):
        import pyarrow as pa
        from pyarrow import feather, parquet

    with translate_errors(INVALID_METADATA):
        layout = cloud.metadata.get("arrow", {"axes": AXES, "points": []})
        geometry: Columns = dict(zip(layout["axes"], cloud.xyz.T, strict=False))
        geometry |= dict.fromkeys(layout["points"], cloud.xyz)
        columns = geometry | losses.select_attributes(cloud, lambda name: name not in geometry, max_ndim=8)
        if cloud.xyz.dtype.itemsize > 8:
            raise FormatError(f"Arrow has no type for {cloud.xyz.dtype} coordinates")
        losses.raise_if_lossy()
        schema = pa.schema([])
        if "schema" in layout:
            schema = pa.ipc.read_schema(pa.py_buffer(unquote_to_bytes(layout["schema"])))
        source_fields = {field.name: field for field in schema}
        fields, arrays = [], []
        for name in dict.fromkeys([*(name for name in source_fields if name in columns), *columns]):
            field = source_fields.get(name)
            arrays.append(array := _convert_to_arrow(columns[name], field and field.type))
            fields.append(field.with_type(array.type) if field else pa.field(name, array.type))
        table = pa.Table.from_arrays(arrays, schema=_restore_crs(fields, schema, cloud.metadata))
    if losses.suffix == ".parquet":
        parquet.write_table(table, file, compression="zstd", write_page_checksum=True)
    else:
        feather.write_feather(table, file)


def _is_point_column(field: Any, values: np.ndarray | None) -> bool:
    is_geoarrow = (field.metadata or {}).get(_EXTENSION_NAME, b"").startswith(b"geoarrow.")
    is_named = is_geoarrow or field.name.lower() in _POINT_NAMES
    return is_named and values is not None and values.shape[1:] == (3,) and values.dtype.kind != "b"


def _convert_to_numpy(array: Any) -> np.ndarray | None:
    """Return None if `_convert_to_arrow` could not restore the array. Times become integer counts."""
    import pyarrow as pa

    data_type, types = array.type, pa.types
    if array.null_count:
        return None
    if types.is_integer(data_type) or types.is_floating(data_type) or types.is_boolean(data_type):
        return array.to_numpy(zero_copy_only=False)
    if types.is_temporal(data_type) and not types.is_interval(data_type):
        return array.view(pa.from_numpy_dtype(f"i{data_type.byte_width}")).to_numpy()
    if types.is_fixed_size_list(data_type) and (values := _convert_to_numpy(array.flatten())) is not None:
        return values.reshape(len(array), data_type.list_size, *values.shape[1:])
    if types.is_struct(data_type) and [field.name for field in data_type] == AXES:
        axes = [_convert_to_numpy(child) for child in array.flatten()]
        is_uniform = len({field.type for field in data_type}) == 1
        return np.stack(axes, axis=1) if is_uniform and all(axis is not None for axis in axes) else None  # type: ignore[arg-type]
    if types.is_binary(data_type) or types.is_large_binary(data_type):
        try:
            data = array.cast(pa.binary(_WKB_POINT.itemsize)).buffers()[1]
        except pa.ArrowInvalid:  # the values have other lengths
            return None
        points = np.frombuffer(data or b"", _WKB_POINT, len(array))
        return points["xyz"] if (points["prefix"] == np.void(_WKB_PREFIX)).all() else None
    return None


def _convert_to_arrow(values: np.ndarray, source_type: Any) -> Any:
    """Return `values` in `source_type` if that holds them, and otherwise in their own type."""
    import pyarrow as pa

    types, source_type = pa.types, source_type or pa.null()
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    if values.shape[1:] == (3,) and (types.is_binary(source_type) or types.is_large_binary(source_type)):
        points = np.empty(len(values), _WKB_POINT)
        points["prefix"], points["xyz"] = np.void(_WKB_PREFIX), values
        buffers = [None, pa.py_buffer(points.view("u1"))]
        return pa.Array.from_buffers(pa.binary(_WKB_POINT.itemsize), len(points), buffers).cast(source_type)
    if values.shape[1:] == (3,) and types.is_struct(source_type):
        axes = [_convert_to_arrow(values[:, axis], None) for axis in range(3)]
        fields = [field.with_type(axis.type) for field, axis in zip(source_type, axes, strict=True)]
        return pa.StructArray.from_arrays(axes, fields=fields)
    if values.ndim > 1:
        item = (
            source_type.value_field if types.is_fixed_size_list(source_type) else pa.field("item", pa.null())
        )
        items = _convert_to_arrow(values.reshape(-1, *values.shape[2:]), item.type)
        return pa.FixedSizeListArray.from_arrays(
            items, type=pa.list_(item.with_type(items.type), values.shape[1])
        )
    if types.is_temporal(source_type) and values.dtype == f"i{source_type.byte_width}":
        return pa.array(values).view(source_type)
    if types.is_integer(source_type) or types.is_floating(source_type):
        kind = "f" if types.is_floating(source_type) else "i" if types.is_signed_integer(source_type) else "u"
        if values.dtype != (code := f"{kind}{source_type.byte_width}") and fits_dtype(code, values):
            values = values.astype(code)
    return pa.array(values)


def _extract_crs(schema: Any) -> tuple[Any, dict[str, Any]]:
    """Move the coordinate system from `schema` to cloud metadata, where `--drop crs` applies to it."""
    import pyarrow as pa

    with translate_errors("its schema metadata is corrupt"):
        entries, fields = dict(schema.metadata or {}), []
        metadata = parse_crs_text(entries.pop(CRS_TAG.encode(), b"").decode())
        crs: dict[str, dict[str, Any]] = {"fields": {}, "columns": {}}
        for field in schema:
            field_entries = dict(field.metadata or {})
            if b'"crs"' in field_entries.get(_EXTENSION_METADATA, b""):
                crs["fields"][field.name] = field_entries.pop(_EXTENSION_METADATA).decode()
                field = field.with_metadata(field_entries)
            fields.append(field)
        if b"geo" in entries:  # GeoParquet
            geo = json.loads(entries[b"geo"])
            for name, column in geo["columns"].items():
                if column.get("crs"):
                    crs["columns"][name], column["crs"] = column["crs"], None
            entries[b"geo"] = json.dumps(geo)
    return pa.schema(fields, entries), metadata | ({GEOARROW_CRS_KEY: crs} if any(crs.values()) else {})


def _restore_crs(fields: list[Any], source_schema: Any, metadata: dict[str, Any]) -> Any:
    """Return the schema of `fields`, with the coordinate system and the metadata of `source_schema`."""
    import pyarrow as pa

    entries, crs = dict(source_schema.metadata or {}), metadata.get(GEOARROW_CRS_KEY, {})
    if [field.name for field in fields] != source_schema.names:
        entries.pop(b"pandas", None)  # it lists the columns
    if b"geo" in entries:
        geo = json.loads(entries[b"geo"])
        for name, column_crs in crs.get("columns", {}).items():
            geo["columns"][name]["crs"] = column_crs
        entries[b"geo"] = json.dumps(geo)
    if text := format_crs_text(metadata):
        entries[CRS_TAG.encode()] = text
    for index, field in enumerate(fields):
        if field_crs := crs.get("fields", {}).get(field.name):
            fields[index] = field.with_metadata((field.metadata or {}) | {_EXTENSION_METADATA: field_crs})
    return pa.schema(fields, entries or None)
