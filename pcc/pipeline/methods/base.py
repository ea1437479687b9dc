"""The interface between the pipeline and a geometry method."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from pcc.attributes.layout import AttributeLayout, find_color_channels
from pcc.bitstream.container import Stream
from pcc.cloud import PointCloud
from pcc.pipeline.config import EncoderConfig
from pcc.pipeline.voxel_coding import VoxelDecoder


@dataclass(frozen=True)
class Tile:
    """The points of one stream: a whole cloud, or a part of it. There is at least one."""

    cloud: PointCloud
    reserved_bytes: int = 0  # bytes of its budget that are spent elsewhere; negative if it gains some
    holds_outliers: bool = False  # distant points, which no quantization step suits

    def compute_budget(self, bpp: float) -> int:
        """Return the bytes that its header and geometry may take at a target rate of `bpp`."""
        return math.floor(min(bpp * len(self.cloud) / 8, 2**60)) - self.reserved_bytes


@dataclass(frozen=True)
class EncodedGeometry:
    """A method's output. The arrays have a row for each decoded point, in the decoder's order."""

    stream: Stream  # the header and the method's sections
    attributes: dict[str, np.ndarray] = field(default_factory=dict)  # all of them, in the input's order
    voxel_coordinates: np.ndarray | None = None  # (N, 3) int64 from 0, the context of attribute coding
    coded_attribute_names: frozenset[str] = frozenset()  # those that the method's own sections hold


@dataclass(frozen=True)
class DecodedGeometry:
    xyz: np.ndarray
    voxel_coordinates: np.ndarray  # equal to the encoder's, if the stream has attributes
    attributes: dict[str, np.ndarray] = field(default_factory=dict)  # those that the method coded


class GeometryMethod(ABC):
    """One way to code a tile's coordinates, and optionally some of its attributes.

    An `Encoder` keeps one instance for all its clouds, so an instance may cache what it has fitted,
    such as a sensor's calibration. Every stream must still decode on its own. The tiles of one
    cloud are coded on concurrent threads, each by a shallow copy of the instance. A method's section names
    are appended to `pcc.bitstream.container.SECTION_NAMES`.
    """

    def __init__(self, config: EncoderConfig) -> None:
        self.config = config

    def export_state(self) -> bytes:
        """Return what this instance has fitted to earlier clouds, or no bytes."""
        return b""

    def import_state(self, state: bytes) -> None:  # noqa: B027
        """Replace what this instance has fitted with `state`, a result of `export_state`."""

    def find_lossy_color_names(self, cloud: PointCloud) -> set[str]:
        """Return the attributes of `cloud` that `color_qp` applies to. A method must not code them."""
        if self.config.color_qp is None:
            return set()
        layouts = [AttributeLayout.from_array(name, values) for name, values in cloud.attributes.items()]
        return {name for name, _ in find_color_channels(layouts)}

    @abstractmethod
    def encode(self, tile: Tile) -> EncodedGeometry | None:
        """Code the tile, or return None if the method does not suit it or `self.config`."""

    @staticmethod
    @abstractmethod
    def decode(stream: Stream, voxel_decoder: VoxelDecoder) -> DecodedGeometry | None:
        """Decode a tile, or return None if the stream lacks this method's sections."""
