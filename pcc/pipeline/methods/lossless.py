"""Lossless geometry: coordinates of any type bit for bit, with duplicates and optionally the row order."""

from typing import Any

import numpy as np

from pcc.bitstream.container import Stream
from pcc.cloud import PointCloud
from pcc.codecs.base import RequiredSections
from pcc.geometry.grid import GRID_BITS, Voxels, is_integral, voxelise
from pcc.pipeline.coordinates import decode_coordinates, encode_coordinates
from pcc.pipeline.methods.base import DecodedGeometry, EncodedGeometry, GeometryMethod, Tile
from pcc.pipeline.voxel_coding import VoxelDecoder, VoxelEncoder, create_stream, require_tile_size


class LosslessMethod(GeometryMethod):
    """Codes lossless geometry, and the outliers of lossy geometry where the target rate allows it."""

    def encode(self, tile: Tile) -> EncodedGeometry | None:
        config = self.config
        if tile.holds_outliers:
            geometry = self.encode_points(tile.cloud, use_octree=False)
            fits = config.bpp is None or len(geometry.stream.to_bytes()) <= tile.compute_budget(config.bpp)
            return geometry if fits else None
        if config.is_geometry_lossy or not config.supports_whole_clouds:
            return None
        is_point_set = not (config.keeps_row_order or tile.cloud.attributes)
        if is_point_set and (voxels := self._find_voxel_set(tile.cloud.xyz)):
            return EncodedGeometry(VoxelEncoder(tile.cloud.xyz, config).encode(voxels))
        return self.encode_points(tile.cloud, use_octree=True if config.loaded_model else None)

    @staticmethod
    def decode(stream: Stream, voxel_decoder: VoxelDecoder) -> DecodedGeometry | None:
        if "coordinate_mapping" not in stream.sections:
            return None
        require_tile_size(stream.point_count, stream)
        sections, dtype = RequiredSections(stream.sections), np.dtype(stream.coordinate_type)
        return DecodedGeometry(
            *decode_coordinates(sections, stream.point_count, dtype, lambda: voxel_decoder.decode(stream))
        )

    def encode_points(
        self, cloud: PointCloud, use_octree: bool | None, lattices: list[Any] | None = None
    ) -> EncodedGeometry:
        """Code `cloud` exactly. `lattices` has a step and an offset, or None, for each axis."""
        xyz = cloud.xyz.astype(cloud.xyz.dtype.newbyteorder("="), copy=False)
        coded = encode_coordinates(
            xyz, lattices or get_las_lattices(cloud), not self.config.keeps_row_order, use_octree
        )
        stream = VoxelEncoder(xyz, self.config).encode(coded.voxels) if coded.voxels else create_stream(xyz)
        stream.sections.update(coded.sections)
        attributes = (cloud if coded.rows is None else cloud.select(coded.rows)).attributes
        return EncodedGeometry(stream, attributes, coded.voxel_coordinates)

    def _find_voxel_set(self, xyz: np.ndarray) -> Voxels | None:
        """Return the points as voxels if they are distinct integers, which need no further sections."""
        if not (is_integral(xyz) and max(-float(xyz.min()), float(xyz.max())) < 2 ** (GRID_BITS - 1)):
            return None
        if (negative := np.signbit(xyz)).any() and not xyz[negative].all():  # -0.0
            return None
        voxels = voxelise(xyz, 1, self.config.loaded_model.codec.alignment if self.config.loaded_model else 1)
        return voxels if len(voxels) == len(xyz) else None


def get_las_lattices(cloud: PointCloud) -> list[tuple[float, float]] | None:
    """Return each axis's scale and offset in a LAS file."""
    try:
        las = cloud.metadata["las"]
        return [(float(las["scales"][axis]), float(las["offsets"][axis])) for axis in range(3)]
    except (LookupError, TypeError, ValueError):
        return None
