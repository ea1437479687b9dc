"""Encodes a set of voxels into a stream with a geometry codec, and decodes it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pcc.attributes.learned import attach_attributes, convert_values, select_learned_attributes
from pcc.attributes.transfer import merge_attributes, transfer_attributes
from pcc.bitstream.container import ATTRIBUTE_PREFIX, Stream
from pcc.codecs.base import Codec, RequiredSections, Runtime, Sections, validate_options
from pcc.codecs.causal_octree.codec import CausalOctree
from pcc.codecs.causal_octree.shipped import load_pretrained, select_model
from pcc.codecs.checkpoint import CodecCheckpoint, index_pretrained_names, load_model
from pcc.codecs.registry import list_weightless_codecs
from pcc.errors import ModelError, PccError, StreamError
from pcc.geometry.density import choose_default_step, voxelize_as_surface
from pcc.geometry.grid import GRID_BITS, Grid, Voxels, is_integral, require_finite, voxelise
from pcc.geometry.morton import morton_unique
from pcc.pipeline.config import EncoderConfig
from pcc.pipeline.tiling import MAX_TILE_POINTS
from pcc.pipeline.voxel_sketch import reconcile_voxels


def create_stream(
    xyz: np.ndarray,
    model: CodecCheckpoint | None = None,
    grid: Grid | None = None,
    sections: Sections | None = None,
) -> Stream:
    """Return a stream whose header has the count and type of `xyz`. Without `model`, it needs no weights."""
    codec, fingerprint = (model.codec_name, model.fingerprint) if model else (CausalOctree.name, b"")
    grid = grid or Grid()
    return Stream(codec, fingerprint, len(xyz), xyz.dtype.str[1:], grid.step, grid.origin, sections or {})


def voxelize_for_model(
    xyz: np.ndarray,
    model: CodecCheckpoint | None,
    step: float | None,
    attributes: dict[str, np.ndarray] | None = None,
) -> Voxels:
    """Return the voxels that `model` codes.

    Args:
        xyz: The (N, 3) points.
        model: The model, or None for the default codec.
        step: The quantization step. Without it, a lossy model gets one that suits the cloud.
        attributes: The points' attributes, of which the voxels get those that the model learns. If there
            are none, as in geometry-only coding, the model gets zeros.
    """
    voxels, dtypes = _quantize_points(xyz, model, step), model.codec.learned_attributes if model else {}
    if attributes:
        return attach_attributes(voxels, xyz, select_learned_attributes(attributes, dtypes))
    return replace(voxels, attributes={name: np.zeros(len(voxels), dtype) for name, dtype in dtypes.items()})


def needs_sketch(codec: Codec) -> bool:
    """Return whether the voxels that `codec` decodes may differ between machines."""
    return not (codec.exact or codec.decodes_bit_exactly)


def _quantize_points(xyz: np.ndarray, model: CodecCheckpoint | None, step: float | None) -> Voxels:
    if step is None:
        require_finite(xyz)
        if model is None or model.codec.exact:
            if not is_integral(xyz):
                raise PccError("the coordinates are not integers; set step (--step) to quantize them")
            step = 1
        elif model.codec.needs_dense_voxels:
            return voxelize_as_surface(xyz, model.codec.alignment)
        else:
            step = choose_default_step(xyz)
    return voxelise(xyz, step, model.codec.alignment if model else 1)


@dataclass(frozen=True)
class VoxelEncoder:
    """Codes voxels with the configured model, or else with the pretrained model that suits them."""

    xyz: np.ndarray  # the input, whose count and type the header records
    config: EncoderConfig
    attributes: dict[str, np.ndarray] = field(default_factory=dict)  # of the input

    def voxelize_points(self, step: float | None) -> Voxels:
        return voxelize_for_model(self.xyz, self.config.loaded_model, step, self.attributes)

    def encode(self, voxels: Voxels, model: CodecCheckpoint | None = None) -> Stream:
        model = model or self.select_model(voxels)
        sections = model.codec.encode(voxels, **self.config.options or {}) if len(voxels) else {}
        return create_stream(self.xyz, model, voxels.grid, sections)

    def select_model(self, voxels: Voxels, lossy: bool = False) -> CodecCheckpoint:
        model = self.config.loaded_model or select_model(voxels, self.config.effort or "fast", lossy)
        validate_options(self.config.options, model.codec.encode, model.codec_name)
        return model


@dataclass(frozen=True)
class VoxelDecoder:
    """Decodes a stream's voxels with `model`, or else with the pretrained model that its header names."""

    model: CodecCheckpoint | None
    options: dict[str, Any] | None = None
    device: str = "cpu"

    def decode(self, stream: Stream, has_attributes: bool = False) -> Voxels:
        """Return the voxels of `stream`, with the attributes that the codec learns.

        If other sections refer to the voxels by index, they are distinct and in Morton order.

        Args:
            stream: One tile.
            has_attributes: For the encoder, which has yet to add the attribute sections.
        """
        sections, grid = RequiredSections(stream.sections), Grid(stream.step, stream.origin)
        model = self.resolve_model(stream)
        has_attributes = has_attributes or any(name.startswith(ATTRIBUTE_PREFIX) for name in sections)
        if has_attributes and needs_sketch(model.codec) and model.runtime.device != "cpu":
            # Reduced precision on a GPU may change more voxels than the sketch can correct.
            model = replace(model, runtime=Runtime(coder=model.runtime.coder))
        codec = model.codec
        options = validate_options(self.options, codec.decode, codec.name)
        if "coordinate_mapping" in sections and not codec.supports_whole_clouds:
            raise StreamError(f"the stream has a coordinate mapping, which {codec.name} does not support")
        is_indexed = has_attributes or "coordinate_mapping" in sections
        if is_indexed and options:
            raise PccError(
                f"the option {next(iter(options))} may move points that attributes or order refer to"
            )
        require_tile_size(codec.read_voxel_count(sections), stream)
        output = codec.decode(sections, grid, **options)
        xyz, attributes = (output.xyz, output.attributes) if isinstance(output, Voxels) else (output, {})
        if not is_indexed:
            return Voxels(xyz, grid)
        if any(np.shape(attributes.get(name, ())) != (len(xyz),) for name in codec.learned_attributes):
            raise ModelError(f"{codec.name} must decode to Voxels with each of its learned_attributes")
        attributes = {
            name: convert_values(attributes[name], dtype) for name, dtype in codec.learned_attributes.items()
        }
        if not codec.decodes_in_morton_order:
            xyz = np.rint(xyz).clip(0, 2**GRID_BITS - 1)
            xyz, attributes = morton_unique(xyz), attributes and merge_attributes(attributes, xyz, Grid())
        if (
            "voxel_sketch" in sections
            and (reconciled := reconcile_voxels(xyz, sections["voxel_sketch"])) is not xyz
        ):
            xyz, attributes = reconciled, attributes and transfer_attributes(attributes, xyz, reconciled)
        return Voxels(xyz, grid, attributes)

    def resolve_model(self, stream: Stream) -> CodecCheckpoint:
        requirement = f"the stream needs {stream.codec!r} weights {stream.fingerprint.hex()}"
        if model := self.model:
            if (model.codec_name, model.fingerprint) != (stream.codec, stream.fingerprint):
                raise ModelError(
                    f"{requirement}, but the model is {model.codec_name} {model.fingerprint.hex()}"
                )
            return model
        name = index_pretrained_names().get((stream.codec, stream.fingerprint.hex()), stream.codec)
        if name == stream.codec and (stream.fingerprint or name not in list_weightless_codecs()):
            raise ModelError(f"{requirement}, which are not pretrained; pass their file as model (--model)")
        return load_pretrained(name) if self.device == "cpu" else load_model(name, device=self.device)


def require_tile_size(point_count: int, stream: Stream) -> None:
    """Reject a declared `point_count` that the tile cannot hold, before memory is allocated for it."""
    if point_count > (limit := min(stream.point_count, MAX_TILE_POINTS)):
        raise StreamError(f"the stream declares {point_count} points in a tile that can hold {limit}")
