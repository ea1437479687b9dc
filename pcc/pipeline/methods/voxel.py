"""Voxel geometry: points are quantized to a grid and merged, and a geometry codec encodes the voxels."""

from dataclasses import replace

import numpy as np

from pcc.attributes import transfer
from pcc.bitstream.container import Stream
from pcc.cloud import PointCloud
from pcc.errors import PccError
from pcc.geometry.grid import Voxels
from pcc.pipeline.methods.base import DecodedGeometry, EncodedGeometry, GeometryMethod, Tile
from pcc.pipeline.rate_control import encode_within_budget
from pcc.pipeline.voxel_coding import VoxelDecoder, VoxelEncoder, needs_sketch
from pcc.pipeline.voxel_sketch import encode_sketch


class VoxelMethod(GeometryMethod):
    """Codes all lossy geometry, and the input of the codecs that take only a set of voxels."""

    def encode(self, tile: Tile) -> EncodedGeometry:
        config, cloud = self.config, tile.cloud
        encoder = VoxelEncoder(cloud.xyz, config, cloud.attributes)
        if config.bpp is not None:
            return self._encode_at_target_rate(tile, encoder, config.bpp)
        voxels = encoder.voxelize_points(config.step)
        if not config.is_geometry_lossy and len(voxels) < len(cloud):
            raise PccError(
                f"{len(cloud) - len(voxels)} points are duplicates; set step=1 (--step 1) to merge them"
            )
        if config.keeps_row_order and len(cloud) > 1:
            raise PccError("the codec does not keep the order of points; set reorder (--reorder)")
        stream = encoder.encode(voxels)
        if not cloud.attributes:
            return EncodedGeometry(stream)
        return self._map_attributes(
            cloud, stream, voxels, config.loaded_model is None or config.loaded_model.codec.exact
        )

    @staticmethod
    def decode(stream: Stream, voxel_decoder: VoxelDecoder) -> DecodedGeometry:
        voxels = voxel_decoder.decode(stream)
        return DecodedGeometry(
            voxels.grid.compute_positions(voxels.xyz, stream.coordinate_type), voxels.xyz, voxels.attributes
        )

    def _encode_at_target_rate(self, tile: Tile, encoder: VoxelEncoder, bpp: float) -> EncodedGeometry:
        cloud, budget = tile.cloud, tile.compute_budget(bpp)
        stream, has_all_voxels = encode_within_budget(encoder, budget, self.config.step)
        # What outliers overspend is taken from the other tiles, which are coded after them.
        if (size := len(stream.to_bytes())) > budget and not tile.holds_outliers:
            size += tile.reserved_bytes
            raise PccError(
                f"this cloud needs {size} bytes at least, which is {8 * size / len(cloud):.3g} bpp"
            )
        if not cloud.attributes:
            return EncodedGeometry(stream)
        return self._map_attributes(cloud, stream, encoder.voxelize_points(stream.step), has_all_voxels)

    def _map_attributes(
        self, cloud: PointCloud, stream: Stream, voxels: Voxels, has_all_voxels: bool
    ) -> EncodedGeometry:
        """Transfer the attributes to the points that `stream` decodes to."""
        model, learned_names, xyz = (
            self.config.loaded_model,
            frozenset(self.config.learned_attributes),
            voxels.xyz,
        )
        if not has_all_voxels:
            xyz = VoxelDecoder(model).decode(stream, has_attributes=True).xyz
        if len(xyz) == 0:
            raise PccError(
                "the geometry decodes to no points, so attributes cannot be stored; use a higher rate"
            )
        if np.array_equal(xyz, voxels.xyz):
            attributes = transfer.merge_attributes(cloud.attributes, cloud.xyz, voxels.grid)
        else:
            attributes = transfer.transfer_attributes(
                cloud.attributes, cloud.xyz, voxels.grid.compute_positions(xyz)
            )
        if model and needs_sketch(model.codec) and attributes.keys() - learned_names:
            stream = replace(stream, sections=stream.sections | {"voxel_sketch": encode_sketch(xyz)})
        return EncodedGeometry(stream, attributes, xyz, learned_names)
