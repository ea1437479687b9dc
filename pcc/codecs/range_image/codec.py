"""The range image codec as it codes: integer networks, and no torch."""

from dataclasses import dataclass
from operator import call
from typing import Any

import numpy as np

from pcc.bitstream.primitives import ByteReader, encode_length_prefixed, encode_varints
from pcc.codecs.base import Codec, Runtime, Sections
from pcc.codecs.range_image.channel import ChannelCoder, ChannelSettings, EncodedChannel
from pcc.codecs.range_image.rings import RangeImage, build_range_image
from pcc.codecs.range_image.scan_coding import (
    decode_row_classes,
    decode_scan,
    encode_row_classes,
    encode_scan,
)
from pcc.codecs.range_image.scan_order import analyze_scan_order
from pcc.codecs.range_image.voxels import VOXEL_LAYOUT, join_voxel_bits, split_voxel_bits
from pcc.errors import ModelError, PccError, StreamError
from pcc.geometry.grid import Grid, Voxels
from pcc.sensor.indices import FITTED, RingLayout, SweepIndices
from pcc.utils.threads import map_parallel

MAX_ROW_COUNT = 1 << 21  # of one sweep; it bounds a decoder's time and memory
CHANNELS = ("range", "intensity")


@dataclass(frozen=True)
class CodedIndices:
    """A sweep's integers as the decoder has them, with what the coding of its attributes needs."""

    indices: SweepIndices
    rows: np.ndarray  # those that are FITTED
    image: RangeImage
    ranges: np.ndarray  # for each slot of `image`


@dataclass(frozen=True)
class EncodedIndices(CodedIndices):
    sections: Sections
    estimated_bits: float  # the ranges' cross-entropy, plus the size of the scan section


def get_tensor_shapes(settings: dict[str, ChannelSettings]) -> dict[str, tuple[int, int]]:
    """Return (outputs, inputs) of each weight matrix, by its name in a model file."""
    return {
        f"{channel}.{index}.weight": shape
        for channel in CHANNELS
        for index, shape in enumerate(settings[channel].get_layer_shapes(is_guided=channel != "range"))
    }


class RangeImageCodec(Codec):
    """Codes the integers of a LiDAR sweep. `pcc.pipeline.sweep.coding` applies it to point clouds.

    Args:
        range: The fields of `ChannelSettings` for the range network.
        intensity: The same for the intensity network.
        substreams: Upper bound of the number of ring groups that are coded independently, on threads.
    """

    name = "range_image"
    exact = True
    supports_whole_clouds = True

    def __init__(self, range: dict[str, Any], intensity: dict[str, Any], substreams: int) -> None:
        if not isinstance(substreams, int) or not 1 <= substreams <= 64:
            raise ValueError(f"substreams must be an integer from 1 to 64, not {substreams!r}")
        self.settings = {"range": ChannelSettings(**range), "intensity": ChannelSettings(**intensity)}
        self.shapes, self.substreams = get_tensor_shapes(self.settings), substreams
        self.coders: dict[str, ChannelCoder] = {}

    def prepare(self, tensors: dict[str, Any], runtime: Runtime) -> None:
        actual = {name: (array.shape, array.dtype) for name, array in tensors.items()}
        if actual != {name: (shape, np.int16) for name, shape in self.shapes.items()}:
            raise ModelError(f"the weights do not fit this {self.name} network")
        for channel in CHANNELS:
            weights = [tensors[name] for name in self.shapes if name.startswith(channel)]
            self.coders[channel] = ChannelCoder(self.settings[channel], weights)

    def encode_indices(
        self, indices: SweepIndices, layout: RingLayout, thresholds: np.ndarray | None = None
    ) -> EncodedIndices | None:
        """Code a sweep's integers, or return None if it has no fitted row or its order is too irregular.

        Args:
            indices: At most MAX_ROW_COUNT rows, with range indices up to `mixture.MAX_VALUE`.
            layout: The lasers' geometry.
            thresholds: For each row, as in `ChannelCoder.encode`. The result holds the chosen range indices.
        """
        rows, selection = _find_fitted_rows(indices.row_class)
        if not len(rows):
            return None
        laser, azimuth = (
            np.ascontiguousarray(column[selection], np.int32) for column in (indices.laser, indices.azimuth)
        )
        order = analyze_scan_order(laser, azimuth, layout.laser_count, layout.azimuth_period)

        def encode_ranges() -> tuple[RangeImage, EncodedChannel]:
            image = build_range_image(laser, azimuth, layout, order.rotation, self.substreams)
            selected_thresholds = None if thresholds is None else thresholds[selection]
            return image, self.coders["range"].encode(
                image, indices.range[selection], None, selected_thresholds
            )

        (image, channel), scan = map_parallel(
            call, [encode_ranges, lambda: encode_scan(laser, azimuth, rows, order, layout, self.substreams)]
        )
        if scan is None:
            return None
        scan = (
            encode_varints([len(indices.row_class)])
            + encode_length_prefixed(encode_row_classes(indices.row_class, layout))
            + scan
        )
        if thresholds is not None:
            indices = _expand_indices(
                indices.row_class, selection, laser, azimuth, channel.values[image.slots]
            )
        sections = {"scan": scan, "range": channel.data}
        return EncodedIndices(
            indices, rows, image, channel.values, sections, channel.cross_entropy + 8 * len(scan)
        )

    def decode_indices(
        self, sections: Sections, layout: RingLayout, max_row_count: int = MAX_ROW_COUNT
    ) -> CodedIndices:
        """Invert `encode_indices`. Corrupt sections, or over `max_row_count` rows, raise `StreamError`."""
        reader, max_row_count = ByteReader(sections["scan"]), min(max_row_count, MAX_ROW_COUNT)
        if (row_count := reader.read_varint()) > max_row_count:
            raise StreamError(f"the sweep declares {row_count} rows, and the limit is {max_row_count}")
        row_class = decode_row_classes(reader.read_length_prefixed(), row_count)
        rows, selection = _find_fitted_rows(row_class)
        if not len(rows):
            raise StreamError(f"none of the sweep's {row_count} rows is fitted")
        laser, azimuth, order = decode_scan(reader, rows, layout, self.substreams)
        image = build_range_image(laser, azimuth, layout, order.rotation, self.substreams)
        ranges = self.coders["range"].decode(image, sections["range"])
        return CodedIndices(
            _expand_indices(row_class, selection, laser, azimuth, ranges[image.slots]), rows, image, ranges
        )

    def encode(self, voxels: Voxels) -> Sections:
        """Code any set of voxels as an orthographic range image. An octree codec suits those better."""
        return self._encode_voxels(voxels)[0]

    def decode(self, sections: Sections, grid: Grid) -> np.ndarray:
        return join_voxel_bits(self.decode_indices(sections, VOXEL_LAYOUT).indices, sections["side"])

    @staticmethod
    def read_voxel_count(sections: Sections) -> int:
        return ByteReader(sections["scan"]).read_varint()

    def estimate_bits(self, voxels: Voxels) -> float:
        return self._encode_voxels(voxels)[1]

    def get_layer_stats(self) -> list[tuple[str, int, int, int]]:
        """Learning from a point costs the first layer one more product, and each other layer two."""
        work = []
        for name, (outputs, inputs) in self.shapes.items():
            channel, index, _ = name.split(".")
            coder = self.coders[channel]
            products = coder.point_count + coder.adapted_point_count * (1 if index == "0" else 2)
            work.append(
                (f"{channel}.{index}", outputs * inputs, coder.point_count, products * outputs * inputs)
            )
        return work

    def _encode_voxels(self, voxels: Voxels) -> tuple[Sections, float]:
        if len(voxels) > MAX_ROW_COUNT:
            raise PccError(f"{self.name} codes at most {MAX_ROW_COUNT} points, not {len(voxels)}")
        indices, high_bits = split_voxel_bits(voxels.xyz)
        if (encoded := self.encode_indices(indices, VOXEL_LAYOUT)) is None:
            raise PccError(f"{self.name} cannot arrange these {len(voxels)} voxels as a range image")
        return encoded.sections | {"side": high_bits}, encoded.estimated_bits + 8 * len(high_bits)


def _find_fitted_rows(row_class: np.ndarray) -> tuple[np.ndarray, np.ndarray | slice]:
    """Return their indices, and an equivalent selection that copies nothing where all rows are fitted."""
    rows = np.flatnonzero(row_class == FITTED)
    return rows, slice(None) if len(rows) == len(row_class) else rows


def _expand_indices(
    row_class: np.ndarray, selection: np.ndarray | slice, *fitted: np.ndarray
) -> SweepIndices:
    columns = np.zeros((3, len(row_class)), np.int32)
    for column, values in zip(columns, fitted, strict=True):
        column[selection] = values
    return SweepIndices(row_class, *columns)
