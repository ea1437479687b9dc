"""Lossless coding of coordinates of any type, either with the octree or predictively in row order."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pcc.attributes.lossless.channels import (
    COORDINATE,
    IntegerChannel,
    MortonOrderedPoints,
    decode_channels,
    decode_sequence,
    encode_channels,
    encode_sequence,
)
from pcc.attributes.lossless.integer_mapping import (
    IntegerMapping,
    MappedColumn,
    map_from_integers,
    map_to_integers,
)
from pcc.attributes.lossless.sequential import find_best_lag
from pcc.bitstream.primitives import ByteReader, encode_varints
from pcc.codecs.base import Sections
from pcc.errors import StreamError
from pcc.geometry import octree
from pcc.geometry.grid import GRID_BITS, Grid, Voxels
from pcc.geometry.morton import argsort_morton, mark_run_starts
from pcc.pipeline.order import decode_order, encode_order

_NODE_BITS = 2.7  # the octree's approximate rate per node of a sparse cloud; dense clouds cost less
_MIN_BPP_FOR_TRIAL = 3  # predictive coding is not tried against an octree below this rate


@dataclass(frozen=True)
class EncodedCoordinates:
    sections: Sections
    voxels: Voxels | None  # for the octree codec, if that was selected
    rows: np.ndarray | None  # the input's row indices in decoding order, if that differs
    voxel_coordinates: np.ndarray  # (N, 3) int64, in decoding order


def encode_coordinates(
    xyz: np.ndarray, lattices: list[tuple[float, float]] | None, reorder: bool, use_octree: bool | None
) -> EncodedCoordinates:
    """Encode coordinates bit for bit, except for the octree itself, which is left to the caller.

    Args:
        xyz: The (N, 3) coordinates, in native byte order.
        lattices: The scale and offset of each axis, if the file declares them.
        reorder: Whether the row order may change.
        use_octree: True forces the octree if its grid can hold the points, False forbids it, and None selects
            the method with the smaller output.
    """
    axes = [map_to_integers(xyz[:, axis], lattices[axis] if lattices else None) for axis in range(3)]
    voxel_coordinates = np.column_stack([axis.integers for axis in axes])
    min_values = [axis.mapping.min_value for axis in axes]
    fits_octree = use_octree is not False and max(axis.mapping.max_value for axis in axes) < 2**GRID_BITS
    voxels, rows, sections, bits = None, None, Sections(), np.inf
    if fits_octree:
        rows = argsort_morton(voxel_coordinates)
        voxels, sections = _split_duplicates(voxel_coordinates.take(rows, axis=0), min_values)
        if not reorder:
            sections["order"] = encode_order(voxel_coordinates, voxels.grid.origin, rows)
        bits = 8 * sum(map(len, sections.values())) + _NODE_BITS * _count_nodes(voxels.xyz)
    elif reorder:
        rows = MortonOrderedPoints(voxel_coordinates).rows
        sections = _encode_predictive(voxel_coordinates.take(rows, axis=0), axes)
        bits = 8 * len(sections["predictive_geometry"])
    if bits > _MIN_BPP_FOR_TRIAL * len(xyz) and not (fits_octree and use_octree):
        unsorted_sections = _encode_predictive(voxel_coordinates, axes)
        if 8 * len(unsorted_sections["predictive_geometry"]) < bits:
            voxels, sections, rows = None, unsorted_sections, None
    if reorder and rows is not None:
        axes, voxel_coordinates = [axis[rows] for axis in axes], voxel_coordinates.take(rows, axis=0)
    sections["coordinate_mapping"] = b"".join(axis.mapping.to_bytes() for axis in axes) + b"".join(
        axis.encode_remainder() for axis in axes
    )
    return EncodedCoordinates(sections, voxels, rows if reorder else None, voxel_coordinates)


def decode_coordinates(
    sections: Sections, point_count: int, dtype: np.dtype, decode_voxels: Callable[[], Voxels]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coordinates, and their integer channels as (N, 3) voxel coordinates."""
    reader = ByteReader(sections["coordinate_mapping"])
    mappings = [IntegerMapping.from_reader(reader, dtype) for _ in range(3)]
    if "predictive_geometry" in sections:
        channel_reader = ByteReader(sections["predictive_geometry"])
        channels = [
            IntegerChannel.from_reader(channel_reader, point_count, mapping.max_value, mapping.min_value)
            for mapping in mappings
        ]
        decode_channels(channels)
        voxel_coordinates = np.column_stack([channel.values for channel in channels])
    else:
        voxels = decode_voxels()
        voxel_coordinates = _restore_duplicates(voxels.xyz, sections.get("duplicates"), point_count)
        if "order" in sections:
            voxel_coordinates = voxel_coordinates.take(
                decode_order(voxel_coordinates, voxels.grid.origin, sections["order"]), axis=0
            )
    columns = [
        map_from_integers(mapping, np.ascontiguousarray(channel), dtype, reader)
        for mapping, channel in zip(mappings, voxel_coordinates.T, strict=True)
    ]
    return np.column_stack(columns), voxel_coordinates


def _split_duplicates(sorted_xyz: np.ndarray, min_values: list[int]) -> tuple[Voxels, Sections]:
    starts = mark_run_starts(sorted_xyz)
    # The origin is only context for a model: it locates the sensor.
    x, y, z = (min_value if abs(min_value) < 2**53 else 0 for min_value in min_values)
    if starts.all():
        return Voxels(sorted_xyz, Grid(1, (x, y, z))), {}
    duplicate_counts = np.diff(np.flatnonzero(starts), append=len(sorted_xyz)) - 1
    max_count = int(duplicate_counts.max())
    duplicates = encode_varints([max_count]) + encode_sequence(duplicate_counts, max_count)
    return Voxels(sorted_xyz[starts], Grid(1, (x, y, z))), {"duplicates": duplicates}


def _restore_duplicates(voxel_xyz: np.ndarray, duplicates: bytes | None, point_count: int) -> np.ndarray:
    duplicate_counts = np.zeros(len(voxel_xyz), np.int64)
    if duplicates:
        reader = ByteReader(duplicates)
        duplicate_counts = decode_sequence(reader, len(voxel_xyz), min(reader.read_varint(), point_count))
    if len(voxel_xyz) + duplicate_counts.sum() != point_count:
        raise StreamError(f"the stream does not contain the {point_count} points that it declares")
    return voxel_xyz.repeat(duplicate_counts + 1, axis=0) if duplicates else voxel_xyz


def _encode_predictive(voxel_coordinates: np.ndarray, axes: list[MappedColumn]) -> Sections:
    channels = [
        IntegerChannel(
            values, axis.mapping.max_value, COORDINATE, find_best_lag(values), axis.mapping.min_value
        )
        for values, axis in zip(np.ascontiguousarray(voxel_coordinates.T), axes, strict=True)
    ]
    encode_channels(channels)
    return {"predictive_geometry": b"".join(channel.to_bytes() for channel in channels)}


def _count_nodes(xyz: np.ndarray) -> int:
    return sum(map(len, octree.build_occupancy_levels(xyz, octree.compute_depth(xyz))))
