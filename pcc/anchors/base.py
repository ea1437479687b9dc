"""The base class of anchors, which quantizes a cloud to the integer grid that an external codec expects."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat

from pcc.attributes.transfer import merge_attributes
from pcc.cloud import PointCloud
from pcc.coder import CloudCodec
from pcc.errors import PccError
from pcc.io.color import create_colored_cloud, get_rgb8
from pcc.pipeline.voxel_coding import voxelize_for_model

_MAX_COORDINATE = 2**24  # float32 represents every integer up to this magnitude


class Anchor(CloudCodec, BaseModel):
    """An external codec that serves as a baseline.

    Attributes:
        step: The quantization step, or None for a cloud with integer coordinates. The encoder and the
            decoder both know it, so it costs an anchor no bits.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)
    name: ClassVar[str]
    step: PositiveFloat | None = None

    @property
    @abstractmethod
    def codes_color(self) -> bool: ...

    @abstractmethod
    def encode_voxels(self, voxels: PointCloud) -> bytes:
        """Encode distinct integer coordinates in float32, with 8-bit RGB if `codes_color` is true."""

    @abstractmethod
    def decode_voxels(self, data: bytes) -> PointCloud:
        """Decode the stream `data` to coordinates in units of `step`."""

    def count_attribute_bytes(self, data: bytes) -> int | None:
        """Return the size of the attributes in the stream `data`, or None if its format does not show it."""
        return None if self.codes_color else 0

    def select_settings(self, cloud: PointCloud) -> Self:
        """Return this anchor with any search over settings resolved for `cloud`, so that it is not timed."""
        return self

    def encode(self, cloud: PointCloud) -> bytes:
        voxels, attributes = voxelize_for_model(cloud.xyz, None, self.step), {}
        coordinates = voxels.xyz + voxels.grid.origin
        if np.abs(coordinates).max(initial=0) > _MAX_COORDINATE:
            raise PccError(f"{self.name} accepts coordinates of at most 2^24 steps; use a larger step")
        if self.codes_color:
            if (colors := get_rgb8(cloud)) is None:
                raise PccError(f"{self.name} is configured to code color, but the cloud has none")
            channels = create_colored_cloud(cloud.xyz, colors).attributes
            attributes = merge_attributes(channels, cloud.xyz, voxels.grid)
        return self.encode_voxels(PointCloud(coordinates.astype(np.float32), attributes))

    def decode(self, data: bytes) -> PointCloud:
        voxels = self.decode_voxels(data)
        return PointCloud(voxels.xyz.astype(np.float64) * (self.step or 1), voxels.attributes)

    def describe_stream(self, data: bytes) -> dict[str, Any]:
        return {
            "codec": self.name,
            "rate": "",
            "weights": "",
            "grid_step": self.step or 1,
            "attribute_bytes": self.count_attribute_bytes(data),
        }
