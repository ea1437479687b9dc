"""Google's Draco, through DracoPy."""

from importlib.metadata import version

import DracoPy
import numpy as np
from pydantic import Field

from pcc.anchors.base import Anchor
from pcc.attributes import transfer
from pcc.cloud import PointCloud
from pcc.errors import PccError
from pcc.geometry.grid import voxelise
from pcc.io.color import create_colored_cloud

_MAX_QUANTIZATION_BITS = 23  # Draco rounds by adding 0.5 in float32, which is inexact from 2^23


class Draco(Anchor):
    """Draco's k-d tree point cloud codec (google/draco).

    Attributes:
        scale: The factor by which coordinates are scaled before rounding. 1 is lossless.
        level: Draco's compression level.
        colour: Whether to code 8-bit RGB, which Draco does only losslessly.
    """

    name = "draco"
    suffix = ".drc"
    scale: float = Field(default=1, gt=0, le=1)
    level: int = Field(default=10, ge=0, le=10)
    colour: bool = False

    @property
    def codes_color(self) -> bool:
        return self.colour

    def get_version(self) -> str:
        return f"DracoPy {version('DracoPy')}"

    def encode_voxels(self, voxels: PointCloud) -> bytes:
        """Draco codes duplicate points separately, so they are merged on its quantization grid first."""
        origin = voxels.xyz.min(axis=0).astype(np.float64)
        scaled = np.floor((voxels.xyz - origin) * self.scale + 0.5)
        coarse = voxelise(scaled, 1)
        colors = transfer.merge_attributes(voxels.attributes, scaled, coarse.grid) if self.colour else None
        bit_count = max(int(coarse.xyz.max()).bit_length(), 1)
        if bit_count > _MAX_QUANTIZATION_BITS:
            raise PccError(
                f"the cloud needs {bit_count} quantization bits, and draco is exact up to "
                f"{_MAX_QUANTIZATION_BITS}; use a larger step"
            )
        return DracoPy.encode(
            (coarse.xyz / self.scale + origin).astype(np.float32),
            quantization_bits=bit_count,
            quantization_range=(2**bit_count - 1) / self.scale,
            quantization_origin=origin.tolist(),
            compression_level=self.level,
            colors=colors and np.column_stack(list(colors.values())),
        )

    def decode_voxels(self, data: bytes) -> PointCloud:
        cloud = DracoPy.decode(data)
        return create_colored_cloud(cloud.points, cloud.colors if self.colour else None)
