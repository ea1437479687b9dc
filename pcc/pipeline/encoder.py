"""The encoder. A cloud passes through its stages once, in this order:

1. Analysis checks the cloud and partitions it into tiles (`analysis`).
2. For each tile, the first geometry method that does not decline codes the coordinates (`methods`).
3. The attributes that the method left are coded, given the decoded coordinates (`pcc.attributes`).
4. The tiles, their index and the metadata are packed into one stream.
"""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from pcc.attributes.coding import encode_attributes
from pcc.attributes.lossless.channels import MortonOrderedPoints
from pcc.bitstream.container import TILE_PREFIX, Stream
from pcc.bitstream.tile_index import Bounds, add_tile_index
from pcc.cloud import as_cloud
from pcc.errors import PccError, translate_memory_error
from pcc.geometry.grid import Grid, Voxels
from pcc.pipeline.analysis import EncodingPlan, Rows, analyze_cloud
from pcc.pipeline.config import EncoderConfig
from pcc.pipeline.methods import GEOMETRY_METHODS
from pcc.pipeline.methods.base import EncodedGeometry, GeometryMethod, Tile
from pcc.pipeline.selection import compute_tile_bounds
from pcc.pipeline.tile_rows import ROWS_SECTION, encode_tile_rows
from pcc.pipeline.tiling import map_tiles
from pcc.pipeline.voxel_coding import VoxelEncoder, create_stream
from pcc.utils.dependencies import require_framework
from pcc.utils.threads import limit_threads

_MAX_FRAMING_BYTES = 8  # around one section
_INDEX_ENTRY_BYTES = 64  # at most, for each tile
_OUTLIER_BUDGET_FRACTION = 1 / 3  # of a target rate, at most


class Encoder:
    """Encodes any number of clouds under one configuration. Its methods may reuse what they have fitted.

    Args:
        config: The settings. By default, coding is lossless.
        methods: The geometry methods, in the order in which they are tried.
    """

    def __init__(
        self, config: EncoderConfig | None = None, methods: Sequence[type[GeometryMethod]] = GEOMETRY_METHODS
    ) -> None:
        self.config = config or EncoderConfig()
        self._methods = [method(self.config) for method in methods]

    @require_framework()
    def encode(self, cloud: Any) -> bytes:
        """Compress a cloud.

        Args:
            cloud: A `PointCloud`, or an (N, 3) array or tensor.

        Returns:
            The stream, as a `.pcc` file holds it.

        Raises:
            PccError: The stream would lose something that the configuration keeps.
        """
        with limit_threads(self.config.threads), translate_memory_error():
            plan = analyze_cloud(as_cloud(cloud), self.config)
            reserved = sum(len(section) + _MAX_FRAMING_BYTES for section in plan.metadata_sections.values())
            if plan.tile_rows:
                return self._encode_tiles(plan, reserved).to_bytes()
            stream = self._add_attributes(self._encode_geometry(Tile(plan.cloud, reserved), self._methods))
            return replace(stream, sections=stream.sections | plan.metadata_sections).to_bytes()

    def export_state(self) -> dict[str, str]:
        """Return what the methods have fitted to earlier clouds, such as a calibration, as JSON values."""
        states = {type(method).__name__: method.export_state() for method in self._methods}
        return {name: state.hex() for name, state in states.items() if state}

    def import_state(self, state: Mapping[str, str]) -> None:
        """Start the next cloud from `state`, a result of `export_state`, and not from the previous cloud."""
        for method in self._methods:
            try:
                method.import_state(bytes.fromhex(state.get(type(method).__name__, "")))
            except (TypeError, ValueError) as error:
                raise PccError(f"state is not a result of export_state: {error}") from error

    def _encode_tiles(self, plan: EncodingPlan, reserved_bytes: int) -> Stream:
        """Outliers come first, so that the other tiles can share what remains of a target rate."""
        cloud, tiles = plan.cloud, list[tuple[bytes, Bounds]]()
        outer = create_stream(cloud.xyz, grid=Grid(self.config.step or 1))
        bytes_per_point = min(self.config.bpp or 0, 2**20) / 8
        reserved_bytes += len(outer.to_bytes())
        reserved_bytes += plan.has_index * _INDEX_ENTRY_BYTES * len(plan.tile_rows + plan.outlier_tile_rows)
        for rows in plan.outlier_tile_rows:
            outliers = cloud.select(rows)
            proportional_bytes = math.floor(bytes_per_point * len(outliers))
            budget = _OUTLIER_BUDGET_FRACTION * bytes_per_point * len(cloud) / len(plan.outlier_tile_rows)
            geometry = self._encode_geometry(
                Tile(outliers, proportional_bytes - int(budget), holds_outliers=True), self._methods
            )
            reserved_bytes += len(geometry.stream.to_bytes()) + 2 * _MAX_FRAMING_BYTES - proportional_bytes
            stream = self._add_attributes(geometry)
            tiles.append((stream.to_bytes(), compute_tile_bounds(outliers, stream, self.config)))
        reserved_per_tile = reserved_bytes // len(plan.tile_rows) + 2 * _MAX_FRAMING_BYTES

        def encode_tile(rows: Rows) -> tuple[bytes, Bounds]:
            # Each tile starts from the same fitted state, so the order in which threads run changes no byte.
            tile = Tile(cloud.select(rows), reserved_per_tile)
            stream = self._add_attributes(self._encode_geometry(tile, [*map(copy, self._methods)]))
            if self.config.keeps_row_order and not isinstance(rows, slice):
                stream.sections[ROWS_SECTION] = encode_tile_rows(rows)
            return stream.to_bytes(), compute_tile_bounds(tile.cloud, stream, self.config)

        tile_points = max(
            rows.stop - rows.start if isinstance(rows, slice) else len(rows) for rows in plan.tile_rows
        )
        tiles += map_tiles(
            encode_tile, plan.tile_rows, "encoding", tile_points, self.config.supports_whole_clouds
        )
        sections = {f"{TILE_PREFIX}{index}": data for index, (data, _) in enumerate(tiles)}
        outer = replace(outer, sections=sections | plan.metadata_sections)
        return add_tile_index(outer, [bounds for _, bounds in tiles]) if plan.has_index else outer

    def _encode_geometry(self, tile: Tile, methods: Sequence[GeometryMethod]) -> EncodedGeometry:
        xyz = tile.cloud.xyz
        if len(xyz) == 0:
            return EncodedGeometry(VoxelEncoder(xyz, self.config).encode(Voxels(xyz)), tile.cloud.attributes)
        return next(filter(None, (method.encode(tile) for method in methods)))

    def _add_attributes(self, geometry: EncodedGeometry) -> Stream:
        if not geometry.attributes:
            return geometry.stream
        points = (
            None if geometry.voxel_coordinates is None else MortonOrderedPoints(geometry.voxel_coordinates)
        )
        sections = encode_attributes(
            geometry.attributes, points, self.config.color_qp, geometry.coded_attribute_names
        )
        return replace(geometry.stream, sections=geometry.stream.sections | sections)
