"""The decoder. For each tile, it decodes the geometry with its method, and then the attributes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from io import BytesIO, TextIOBase
from typing import Any, BinaryIO

import numpy as np

from pcc.attributes.coding import decode_attributes
from pcc.attributes.lossless.channels import MortonOrderedPoints
from pcc.bitstream.container import ATTRIBUTE_PREFIX, MAX_METADATA_BYTES, Stream, read_stream_bytes
from pcc.bitstream.primitives import inflate_bytes
from pcc.bitstream.tile_index import read_tile_index
from pcc.cloud import PointCloud
from pcc.codecs.base import RequiredSections
from pcc.errors import StreamError
from pcc.metadata.poses import POSES_KEY, SCAN_INDEX
from pcc.pipeline.methods import GEOMETRY_METHODS
from pcc.pipeline.methods.base import GeometryMethod
from pcc.pipeline.selection import Selection, prune_attribute_sections
from pcc.pipeline.tile_rows import ROWS_SECTION, decode_tile_rows
from pcc.pipeline.tiling import MAX_TILE_POINTS, concatenate_tiles, map_tiles
from pcc.pipeline.voxel_coding import VoxelDecoder

# The other codecs use torch, whose thread count is global and which has threads of its own.
_CONCURRENT_CODECS = ("causal_octree", "range_image")


@dataclass(frozen=True)
class Decoder:
    """Decodes streams.

    Args:
        voxel_decoder: The model, options and device for the geometry codec.
        methods: The geometry methods, in the order in which they are tried.
        geometry_only: Whether to skip the attributes.
        selection: The points and attributes to return.
    """

    voxel_decoder: VoxelDecoder
    methods: Sequence[type[GeometryMethod]] = GEOMETRY_METHODS
    geometry_only: bool = False
    selection: Selection = field(default_factory=Selection)

    def decode(self, data: bytes | BinaryIO) -> PointCloud:
        stream, tiles = self._read_tiles(data)
        metadata = _decode_metadata(stream.sections["metadata"]) if "metadata" in stream.sections else {}
        if POSES_KEY not in metadata or ATTRIBUTE_PREFIX + SCAN_INDEX not in (tiles or [stream])[0].sections:
            return self._decode_selection(stream, tiles, metadata)
        # The scan index assigns each point its pose, so it is decoded whatever the selection.
        names = () if self.geometry_only else self.selection.attributes
        selection = replace(self.selection, attributes=None if names is None else (*names, SCAN_INDEX))
        decoder = replace(self, geometry_only=False, selection=selection)
        cloud = decoder._decode_selection(stream, tiles, metadata)
        return cloud.without([SCAN_INDEX]) if self.geometry_only else cloud

    def _decode_selection(self, stream: Stream, tiles: list[Stream], metadata: dict[str, Any]) -> PointCloud:
        cloud = (
            self._decode_tiles(tiles, stream.point_count, metadata) if tiles else self._decode_tile(stream)
        )
        cloud = replace(cloud, metadata=metadata)
        if self.selection.bounds is None:
            return cloud
        return cloud.select(slice(None) if tiles else self.selection.mask_points(cloud))

    def _read_tiles(self, data: Any) -> tuple[Stream, list[Stream]]:
        """Return the outer stream, and its tiles that may contain selected points."""
        # The options of a codec may move points out of the indexed bounds.
        if (bounds := self.selection.bounds) is not None and not self.voxel_decoder.options:
            file = BytesIO(data) if isinstance(data, bytes | bytearray | memoryview) else data
            is_seekable = hasattr(file, "seekable") and not isinstance(file, TextIOBase) and file.seekable()
            if is_seekable and (index := read_tile_index(file)):
                stream, entries = index
                # An empty selection takes its attributes and their types from the smallest tile.
                selected = [entry for entry in entries if entry.intersects(bounds)]
                selected = selected or [min(entries, key=lambda entry: entry.size)]
                return stream, [entry.read_tile(file) for entry in selected]
        stream = Stream.from_bytes(read_stream_bytes(data))
        sections = {name: section for name, section in stream.sections.items() if name == "metadata"}
        return (
            (replace(stream, sections=sections), tiles) if (tiles := stream.parse_tiles()) else (stream, [])
        )

    def _decode_tiles(self, tiles: list[Stream], row_count: int, metadata: dict[str, Any]) -> PointCloud:
        has_rows = any(ROWS_SECTION in tile.sections for tile in tiles)

        def decode_tile(tile: Stream) -> tuple[PointCloud, np.ndarray | None]:
            cloud, rows = self._decode_tile(tile), decode_tile_rows(tile, row_count) if has_rows else None
            if rows is not None and len(rows) != len(cloud):
                raise StreamError(
                    f"the stream is corrupt: a tile has {len(cloud)} points for {len(rows)} rows"
                )
            mask = self.selection.mask_points(replace(cloud, metadata=metadata))
            return cloud.select(mask), None if rows is None else rows[mask]

        is_parallel = all(tile.codec in _CONCURRENT_CODECS or not tile.fingerprint for tile in tiles)
        results = map_tiles(
            decode_tile, tiles, "decoding", max(tile.point_count for tile in tiles), is_parallel
        )
        # A lossy tile may decode to a few more points than it had.
        capacity = sum(
            min(tile.point_count, MAX_TILE_POINTS) * (1 + ("refinement" in tile.sections)) for tile in tiles
        )
        if not has_rows:
            return concatenate_tiles(results, capacity)
        if self.selection.bounds is None:
            if capacity != row_count:
                raise StreamError(f"the stream is corrupt: its tiles cannot hold exactly {row_count} rows")
            return concatenate_tiles(results, capacity)
        clouds, tile_rows = zip(*results, strict=True)
        sorted_rows = np.sort(np.concatenate(tile_rows))
        if (sorted_rows[1:] == sorted_rows[:-1]).any():
            raise StreamError("the stream is corrupt: its tiles do not contain each row once")
        output_rows = (np.searchsorted(sorted_rows, rows) for rows in tile_rows)
        return concatenate_tiles(zip(clouds, output_rows, strict=True), len(sorted_rows))

    def _decode_tile(self, stream: Stream) -> PointCloud:
        if self.geometry_only:
            skipped = (ATTRIBUTE_PREFIX, "voxel_sketch")
            stream = replace(
                stream,
                sections={
                    name: data for name, data in stream.sections.items() if not name.startswith(skipped)
                },
            )
        sections = RequiredSections(stream.sections)
        names = [] if self.geometry_only else self.selection.select_names(sections)
        if stream.point_count == 0:
            attributes = decode_attributes(sections, None, {})
            return PointCloud(
                np.empty((0, 3), stream.coordinate_type), {name: attributes[name] for name in names}
            )
        geometry = next(filter(None, (method.decode(stream, self.voxel_decoder) for method in self.methods)))
        if not names:
            return PointCloud(geometry.xyz)
        points = MortonOrderedPoints(geometry.voxel_coordinates)
        if self.selection.attributes is not None:
            sections = RequiredSections(prune_attribute_sections(sections, names, geometry.attributes))
        attributes = decode_attributes(sections, points, geometry.attributes)
        return PointCloud(geometry.xyz, {name: attributes[name] for name in names})


def _decode_metadata(section: bytes) -> dict[str, Any]:
    try:
        return {**json.loads(inflate_bytes(section, MAX_METADATA_BYTES))}
    except (ValueError, TypeError, RecursionError) as error:
        raise StreamError(f"the stream's metadata is corrupt: {error}") from error
