"""LiDAR sweeps, as the integers that the sensor measured."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pcc import sensor
from pcc.bitstream.container import ATTRIBUTE_PREFIX, Stream
from pcc.cloud import PointCloud
from pcc.codecs.base import Sections, validate_options
from pcc.codecs.causal_octree.shipped import load_pretrained
from pcc.errors import StreamError
from pcc.pipeline.methods.base import DecodedGeometry, EncodedGeometry, GeometryMethod, Tile
from pcc.pipeline.methods.bounded import BoundedMethod
from pcc.pipeline.methods.lossless import LosslessMethod
from pcc.pipeline.voxel_coding import VoxelDecoder, create_stream

if TYPE_CHECKING:
    from pcc.sensor import SensorModel

CODEC_NAME = "range_image"
_MAX_FRAMING_BYTES = 24  # the tags and lengths of the geometry sections
# Beyond this range step in metres, and so below about this rate, the octree is better: it merges points.
_MAX_DEFAULT_STEP, _MIN_DEFAULT_BPP = 0.17, 0.8
_GOOD_FIT_FRACTION = 0.7  # of a sweep's geometry is ranges, unless its fit is poor
_SAMPLE_ROWS, _SAMPLE_MARGIN = 4096, 2.5  # a sample's rate overstates the cloud's by less than this factor
_CONTEXT_BITS = 20


class SweepMethod(GeometryMethod):
    """Codes a sweep losslessly, within `max_error` or at `bpp`. Each calibration starts the next fit.

    The sensor model and the codec are imported on first use, which keeps the start of other commands fast.
    """

    _calibration: "SensorModel | None" = None

    def export_state(self) -> bytes:
        if self._calibration is None:
            return b""
        from pcc.sensor import encode_model

        return encode_model(self._calibration)

    def import_state(self, state: bytes) -> None:
        self._calibration = None
        if state:
            from pcc.sensor import decode_model

            self._calibration = decode_model(state)

    def encode(self, tile: Tile) -> EncodedGeometry | None:
        if not self._is_applicable(tile):
            return None
        from pcc.pipeline.sweep.coding import encode_sweep, encode_sweep_with_budget

        config, cloud = self.config, tile.cloud
        model = config.loaded_model or load_pretrained(f"{CODEC_NAME}-{config.effort or 'fast'}")
        codec: Any = model.codec
        header = create_stream(cloud.xyz, model)
        lossless_cloud = cloud.without(self.find_lossy_color_names(cloud))
        if config.bpp is None:
            sweep = encode_sweep(lossless_cloud, codec, config.max_error, self._calibration)
        else:
            budget = tile.compute_budget(config.bpp) - len(header.to_bytes()) - _MAX_FRAMING_BYTES
            limit = {} if config.loaded_model else {"max_step": _MAX_DEFAULT_STEP}
            sweep = encode_sweep_with_budget(lossless_cloud, codec, budget, **limit)
        if sweep is None or self._is_generic_method_smaller(tile, sweep.sections):
            return None
        self._calibration, context = sweep.calibration, _create_empty_context(len(cloud))
        if len(sweep.attribute_names) < len(cloud.attributes):
            is_lossless = config.bpp is None and config.max_error is None
            context = _compute_context(cloud.xyz if is_lossless else sweep.decode_points())
        stream = replace(header, sections=dict(sweep.sections))
        return EncodedGeometry(stream, cloud.attributes, context, frozenset(sweep.attribute_names))

    @staticmethod
    def decode(stream: Stream, voxel_decoder: VoxelDecoder) -> DecodedGeometry | None:
        if "calibration" not in stream.sections:
            return None
        from pcc.pipeline.sweep.coding import decode_sweep

        if stream.codec != CODEC_NAME:
            raise StreamError(f"the stream has a calibration, which {stream.codec!r} does not support")
        codec: Any = voxel_decoder.resolve_model(stream).codec
        validate_options(voxel_decoder.options, codec.decode, codec.name)
        cloud = decode_sweep(stream.sections, codec, stream.point_count)
        names = [name for name in stream.sections if name.startswith(ATTRIBUTE_PREFIX)]
        if all(name.removeprefix(ATTRIBUTE_PREFIX) in cloud.attributes for name in names):
            return DecodedGeometry(cloud.xyz, _create_empty_context(len(cloud)), cloud.attributes)
        return DecodedGeometry(cloud.xyz, _compute_context(cloud.xyz), cloud.attributes)

    def _is_applicable(self, tile: Tile) -> bool:
        config = self.config
        if config.step is not None or config.options or tile.holds_outliers:
            return False
        if config.loaded_model is not None:
            is_selected = config.loaded_model.codec_name == CODEC_NAME
        else:
            is_selected = config.bpp is None or config.bpp >= _MIN_DEFAULT_BPP
        return is_selected and sensor.has_sweep_structure(tile.cloud.xyz)

    def _is_generic_method_smaller(self, tile: Tile, sections: Sections) -> bool:
        """Compare the geometry of a poorly fitted or small sweep: first on a sample, and then in full."""
        config, row_count = self.config, len(tile.cloud)
        size = sum(len(data) for name, data in sections.items() if name != "sweep_attributes")
        if config.loaded_model or config.bpp or len(sections["range"]) > _GOOD_FIT_FRACTION * size:
            return False
        method = LosslessMethod(config) if config.max_error is None else BoundedMethod(config)
        cloud = replace(tile.cloud, attributes={})

        def measure_size(points: PointCloud) -> float:
            geometry = method.encode(Tile(points))
            return math.inf if geometry is None else sum(map(len, geometry.stream.sections.values()))

        if row_count > 2 * _SAMPLE_ROWS:
            sample = cloud.select(slice(row_count // 2, row_count // 2 + _SAMPLE_ROWS))
            if measure_size(sample) / _SAMPLE_ROWS > _SAMPLE_MARGIN * size / row_count:
                return False
        return measure_size(cloud) < size


def _create_empty_context(row_count: int) -> np.ndarray:
    return np.zeros((row_count, 3), np.int64)


def _compute_context(xyz: np.ndarray) -> np.ndarray:
    """Return voxel coordinates for the coding of further attributes. Rows that are not finite lie at 0."""
    with np.errstate(all="ignore"):
        points = np.where(np.abs(xyz) < np.float32(1e30), xyz, 0).astype(np.float64)
    points -= points.min()
    return (points * ((1 << _CONTEXT_BITS) / max(points.max(), 1e-30))).astype(np.int64)
