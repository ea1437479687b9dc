"""Writing LAS, LAZ and COPC, one batch of points at a time."""

import zlib
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, BinaryIO

import numpy as np

from pcc.cloud import PointCloud
from pcc.io.data_loss import DataLossCheck
from pcc.io.las.compression import (
    BATCH_POINTS,
    create_laszip_payload,
    write_fixed_chunks,
    write_variable_chunks,
)
from pcc.io.las.copc import has_copc_index, relocate_copc_index
from pcc.io.las.dimensions import update_limits
from pcc.io.las.header import COMPRESSED_BIT, pack_footer, pack_header, restore_summary, start_checksum
from pcc.io.las.points import PointRecords, plan_point_records
from pcc.io.rows import split_into_chunks
from pcc.metadata.las_records import (
    COPC_HIERARCHY,
    COPC_INFO,
    LASZIP,
    SPATIAL_INDEX,
    get_record_key,
    list_records,
    quote_bytes,
    remove_records,
    replace_payload,
)
from pcc.utils.format_errors import INVALID_METADATA, translate_errors

_MAX_LEGACY_COUNT = 2**32 - 1


def write_las(file: BinaryIO, cloud: PointCloud, losses: DataLossCheck) -> None:
    """Write `cloud` to `file` as LAS or LAZ, according to `losses.suffix`, and record what is lost."""
    points = plan_point_records(cloud, losses)
    losses.raise_if_lossy()
    header, is_compressed = points.header, losses.suffix == ".laz"
    with translate_errors(INVALID_METADATA):
        source = points.las.get("source", {})
        las, chunk_point_counts = _select_storage_records(points, is_compressed)
        if is_compressed:
            header["point_format"] |= source.get("compression_bits", COMPRESSED_BIT)
            payload = create_laszip_payload(las, points.point_format.id, bool(chunk_point_counts))
            las = _set_laszip_record(las, payload)
        pack_footer(las, 0)  # validates the records before the points are written
        file.write(pack_header(header, las))
    summary = _PointSummary(points)
    batches = split_into_chunks(len(points.xyz), BATCH_POINTS)
    if chunk_point_counts:
        batches = [slice(*limits) for limits in pairwise(accumulate(chunk_point_counts, initial=0))]
    with translate_errors("cannot write it"):
        if chunk_point_counts:
            chunk_sizes = write_variable_chunks(file, payload, summary.pack_batches(batches))
        elif is_compressed:
            write_fixed_chunks(file, payload, summary.pack_batches(batches))
        else:
            file.writelines(records.view(np.uint8).data for records in summary.pack_batches(batches))
    with translate_errors(INVALID_METADATA):
        points_end, is_unchanged = file.tell(), summary.checksum == source.get("checksum")
        if is_unchanged:
            restore_summary(header, source)
        else:
            summary.set_fields(header)
            las = update_limits(las, points.columns)
        if chunk_point_counts and has_copc_index(las):
            las = relocate_copc_index(las, int(header["points_start"]), chunk_sizes, points_end)
        footer, pointers = pack_footer(las, points_end)
        if is_unchanged and points_end + len(footer) == source["size"]:  # stored file positions are valid
            pointers = source.get("pointers", pointers)
            if is_compressed:
                payload = create_laszip_payload(
                    points.las, points.point_format.id, bool(chunk_point_counts), has_special_evlrs=True
                )
                las = _set_laszip_record(las, payload)
        header["waveform_start"], header["evlr_start"] = pointers
        file.write(footer)
        file.seek(0)
        file.write(pack_header(header, las))


def can_write_copc(cloud: PointCloud) -> bool:
    """Whether the cloud has a COPC index, and still has the point records that the index describes."""
    with translate_errors(INVALID_METADATA):
        if not has_copc_index(cloud.metadata.get("las", {})):
            return False
        return plan_point_records(cloud, DataLossCheck(".laz", ())).matches_source()


def _select_storage_records(points: PointRecords, is_compressed: bool) -> tuple[dict[str, Any], list[int]]:
    """Remove the records that would misdescribe the output. Also return the sizes of variable-size chunks."""
    las, source = points.las, points.las.get("source", {})
    was_compressed, counts = "compression_bits" in source, source.get("chunk_point_counts", [])
    has_index = not {SPATIAL_INDEX, COPC_INFO, COPC_HIERARCHY}.isdisjoint(
        map(get_record_key, list_records(las))
    )
    is_indexed = (has_index or bool(counts)) and points.matches_source()
    if not is_indexed:
        las = remove_records(las, SPATIAL_INDEX)
    if not is_indexed or was_compressed != is_compressed or (is_compressed and not has_copc_index(las)):
        las = remove_records(las, COPC_INFO, COPC_HIERARCHY)
    if was_compressed and not is_compressed:
        las = remove_records(las, LASZIP)
    return las, counts if is_indexed and is_compressed and sum(counts) == len(points.xyz) else []


def _set_laszip_record(las: dict[str, Any], payload: bytes) -> dict[str, Any]:
    records = las.get("vlrs", [])
    if LASZIP not in map(get_record_key, records):
        records = [*records, [*LASZIP, quote_bytes(b"http://laszip.org"), ""]]
    return las | {"vlrs": replace_payload(records, LASZIP, payload)}


class _PointSummary:
    """The checksum, counts and bounds of the point records written so far."""

    def __init__(self, points: PointRecords) -> None:
        self.checksum = start_checksum(points.header)
        self._points = points
        self._return_counts = np.zeros(16, np.int64)
        self._extremes: dict[str, list[Any]] = {"X": [], "Y": [], "Z": []}
        if points.header["version"][1] >= 5 and "gps_time" in points.point_format.dimension_names:
            self._extremes["gps_time"] = []

    def pack_batches(self, batches: list[slice]) -> Iterator[np.ndarray]:
        return_mask = 15 if self._points.point_format.id >= 6 else 7
        for rows in batches:
            if len(records := self._points.pack_rows(rows)):
                self.checksum = zlib.crc32(records.view(np.uint8), self.checksum)
                self._return_counts += np.bincount(records["bit_fields"] & return_mask, minlength=16)
                for name, extremes in self._extremes.items():
                    extremes += [np.fmin.reduce(records[name]), np.fmax.reduce(records[name])]
                yield records

    def set_fields(self, header: np.ndarray) -> None:
        point_count = len(self._points.xyz)
        header["point_count"], header["return_counts"] = point_count, self._return_counts[1:]
        has_legacy_counts = self._points.point_format.id < 6 and point_count <= _MAX_LEGACY_COUNT
        if has_legacy_counts or header["version"][1] < 4 or "header_size" in self._points.las:
            header["legacy_point_count"], header["legacy_return_counts"] = (
                point_count,
                self._return_counts[1:6],
            )
        if not point_count:
            return
        for bounds, name, lattice in zip(header["bounds"], "XYZ", self._points.lattices, strict=True):
            extremes = np.array(self._extremes[name]) * lattice.scale + lattice.offset
            bounds[:] = extremes.max(), extremes.min()
        if times := self._extremes.get("gps_time"):
            header["gps_time_bounds"] = np.fmax.reduce(times), np.fmin.reduce(times)
