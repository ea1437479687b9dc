"""Reading LAS and LAZ, one batch of points at a time."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pcc.cloud import PointCloud
from pcc.errors import FormatError
from pcc.io.columns import AXES, Columns, assemble_cloud
from pcc.io.las.compression import BATCH_POINTS, PointSource, open_compressed_points
from pcc.io.las.dimensions import (
    EXACT_PREFIX,
    RESIDUAL_PREFIX,
    create_record_type,
    describe_dimension,
    fits_field,
    get_point_format,
    parse_extra_dimensions,
)
from pcc.io.las.header import (
    FORMAT_MASK,
    describe_source,
    get_point_count,
    read_footer,
    read_header,
    start_checksum,
)
from pcc.io.las.lattice import Lattice
from pcc.io.rows import require_row_count, split_into_chunks
from pcc.metadata.crs import EMBEDDED_KEY
from pcc.metadata.las_records import EMBEDDED_METADATA, get_record_key
from pcc.utils.format_errors import translate_errors


def read_las(path: Path, _columns: list[str] | None) -> PointCloud:
    """Read a LAS or LAZ file, and keep every byte outside its points in metadata["las"]."""
    with path.open("rb") as file, translate_errors("cannot read it as LAS or LAZ"):
        file_size = path.stat().st_size
        header, las = read_header(file, file_size)
        point_format, point_count = get_point_format(las["point_format"]), get_point_count(header)
        if (extra_size := int(header["point_size"]) - point_format.size) < 0:
            raise FormatError(f"{header['point_size']} bytes are too few for point format {point_format.id}")
        if extra_size:
            las["extra_point_bytes"] = extra_size
        points = _open_points(file, header, las, file_size)
        with path.open("rb") as footer_file:  # the decompressor owns the position of `file`
            footer, has_skipped_waveforms = read_footer(footer_file, header, points.end, file_size)
        las |= footer
        extra_types, descriptors = parse_extra_dimensions(las)
        if entries := {name: entry for name, d in descriptors.items() if (entry := describe_dimension(d))}:
            las["extra_dimensions"] = entries
        record_type, checksum = create_record_type(point_format, extra_types), start_checksum(header)
        lattices = list(map(Lattice, las["scales"], las["offsets"]))

        def read_columns() -> Iterator[Columns]:
            nonlocal checksum
            for batch in split_into_chunks(point_count, BATCH_POINTS):
                records = np.zeros(batch.stop - batch.start, record_type)
                points.read_into(records.view(np.uint8))
                checksum = zlib.crc32(records.view(np.uint8), checksum)
                for rows in split_into_chunks(len(records)):  # these stay in the cache between columns
                    yield _unpack_columns(records[rows], point_format, lattices)

        cloud = assemble_cloud(read_columns(), point_count, regroup=False)
        las["source"] = describe_source(header, las, checksum, points.end, file_size)
    if points.chunk_point_counts:
        las["source"]["chunk_point_counts"] = points.chunk_point_counts
    _resolve_attributes(cloud.attributes, point_format, extra_types)
    cloud.unread, cloud.metadata = ("waveforms",) * has_skipped_waveforms, _create_metadata(las)
    return cloud


def _create_metadata(las: dict[str, Any]) -> dict[str, Any]:
    """Move the records of another format's metadata out of the VLRs, and keep their index."""
    keys = list(map(get_record_key, las.get("vlrs", [])))
    if EMBEDDED_METADATA not in keys:
        return {"las": las}
    records = [record for record, key in zip(las["vlrs"], keys, strict=True) if key == EMBEDDED_METADATA]
    las["vlrs"] = [record for record in las["vlrs"] if record not in records]
    return {"las": las | {"embedded_index": keys.index(EMBEDDED_METADATA)}, EMBEDDED_KEY: records}


def _open_points(file: BinaryIO, header: np.ndarray, las: dict[str, Any], file_size: int) -> PointSource:
    start, point_size = int(header["points_start"]), int(header["point_size"])
    evlr_start = int(header["evlr_start"]) if header["evlr_count"] else 0
    limit = min(position for position in (evlr_start, file_size) if position >= start)
    waveform_start, point_count = int(header["waveform_start"]), get_point_count(header)
    if int(header["point_format"]) & ~FORMAT_MASK:
        return open_compressed_points(file, header, las, limit, file_size)
    end = start + point_count * point_size
    if end <= waveform_start < limit:
        limit = waveform_start
    stored_count, remainder = divmod(limit - start, point_size)
    file.seek(min(end, limit))
    if stored_count < point_count or (
        stored_count > point_count and not remainder and _is_undeclared_point(file.read(12), header)
    ):
        require_row_count(stored_count, point_count)
    file.seek(start)
    return PointSource(file.readinto, end)  # type: ignore[attr-defined]


def _is_undeclared_point(data: bytes, header: np.ndarray) -> bool:
    """Whether the bytes after the last declared point are coordinates, as an interrupted writer leaves."""
    with np.errstate(all="ignore"):
        xyz = np.frombuffer(data, "<i4") * header["scales"] + header["offsets"]
        high, low = header["bounds"].T
        is_near = (np.abs(xyz - (high + low) / 2) <= 2 * np.max(high - low)).all()
    return any(data) and (is_near or not get_point_count(header))


def _unpack_columns(records: np.ndarray, point_format: Any, lattices: list[Lattice]) -> Columns:
    import laspy

    columns, residuals = {}, {}
    for axis, lattice in zip(AXES, lattices, strict=True):
        steps = records[axis.upper()]
        columns[axis] = steps * lattice.scale + lattice.offset
        if not lattice.is_resolvable():
            residuals[RESIDUAL_PREFIX + axis] = (steps - lattice.quantize_values(columns[axis])).astype(
                np.int64
            )
    bit_fields, names = laspy.PackedPointRecord(records, point_format), records.dtype.names or ()
    for name in [*list(point_format.dimension_names)[3:], *names[len(point_format.dtype()) :]]:
        columns[name] = records[name] if name in names else np.asarray(bit_fields[name])
    return residuals | columns


def _resolve_attributes(attributes: Columns, point_format: Any, extra_types: dict[str, np.dtype]) -> None:
    """Give `exact_` dimensions the name of the unused field that they replace, and remove zero residuals."""
    for field in point_format.dimensions[3:]:
        exact_values = attributes.get(EXACT_PREFIX + field.name)
        if exact_values is not None and not (attributes[field.name].any() or fits_field(field, exact_values)):
            attributes[field.name] = attributes.pop(EXACT_PREFIX + field.name)
    for name in (RESIDUAL_PREFIX + axis for axis in AXES):
        if name in attributes and name not in extra_types and not attributes[name].any():
            del attributes[name]
