"""The interface that benchmarks measure: a codec at one rate point, from a cloud to bytes and back."""

import fnmatch
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from pcc.api import decode
from pcc.attributes.learned import select_learned_attributes
from pcc.bitstream.container import ATTRIBUTE_SECTIONS, info
from pcc.cloud import PointCloud
from pcc.codecs.causal_octree.shipped import load_pretrained
from pcc.codecs.checkpoint import CodecCheckpoint, list_pretrained_files
from pcc.errors import PccError
from pcc.pipeline.config import EncoderConfig, resolve_model
from pcc.pipeline.encoder import Encoder
from pcc.utils.paths import StrPath


class CloudCodec(ABC):
    """One of pcc's codecs, or an anchor, with fixed settings."""

    suffix: ClassVar[str]  # the file suffix of its streams
    step: float | None  # the quantization step

    @abstractmethod
    def encode(self, cloud: PointCloud) -> bytes:
        """Return the stream of `cloud`."""

    @abstractmethod
    def decode(self, data: bytes) -> PointCloud:
        """Return the cloud in the stream `data`."""

    @abstractmethod
    def describe_stream(self, data: bytes) -> dict[str, Any]:
        """Return the `codec`, `rate`, `weights`, `grid_step` and `attribute_bytes` of the stream `data`."""

    def list_models(self) -> list[CodecCheckpoint]:
        """Return the models that it may run."""
        return []

    def get_version(self) -> str:
        """Return a string that changes whenever the external program does. A missing program is an error."""
        return ""


class ModelCoder(CloudCodec):
    """One of pcc's codecs. Like the anchors, it codes neither the order of points nor metadata.

    Args:
        model: The `model` of `EncoderConfig`.
        decode_options: Keyword arguments for the codec's `decode`.
        **settings: Other fields of `EncoderConfig`. Here `geometry_only` is true by default, unless
            `color_qp` is set. By default, a model with learned attributes codes only those.
    """

    suffix = ".pcc"

    def __init__(
        self,
        model: StrPath | CodecCheckpoint | None = None,
        *,
        decode_options: dict[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        names = EncoderConfig.list_settings()
        if unknown := [name for name in settings if name not in names]:
            raise PccError(f"{unknown[0]}: there is no such setting; the encoder's are {', '.join(names)}")
        self.model = resolve_model(model, settings.get("device", "cpu"))
        learned_attributes = self.model.codec.learned_attributes if self.model else {}
        is_default = settings.get("geometry_only") is None and settings.get("color_qp") is None
        self._selected_attributes = learned_attributes if is_default else {}
        geometry_only = not learned_attributes if is_default else bool(settings.get("geometry_only"))
        settings.update(geometry_only=geometry_only, reorder=True)
        self.config = EncoderConfig(self.model, **settings)
        self.step = self.config.step
        self.decode_options = decode_options

    def encode(self, cloud: PointCloud) -> bytes:
        attributes = (
            select_learned_attributes(cloud.attributes, self._selected_attributes) or cloud.attributes
        )
        return Encoder(self.config).encode(PointCloud(cloud.xyz, attributes))

    def decode(self, data: bytes) -> PointCloud:
        return decode(data, model=self.model, options=self.decode_options, threads=self.config.threads)

    def describe_stream(self, data: bytes) -> dict[str, Any]:
        stream_info, config = info(data), self.config
        lossy_settings = {"bpp": config.bpp, "step": config.step, "color_qp": config.color_qp}
        lossy_settings["max_error"] = config.max_error
        label = ", ".join(f"{name} {value:g}" for name, value in lossy_settings.items() if value) or "exact"
        if self.model and not (config.bpp or config.max_error):
            color_label = f"color_qp {config.color_qp}" if config.color_qp else None
            label = ", ".join(filter(None, [self.model.notes.get("rate"), color_label]))
        return {
            "codec": stream_info["codec"],
            "rate": label,
            "weights": stream_info["fingerprint"],
            "grid_step": stream_info["step"],
            "attribute_bytes": sum(
                size for name, size in stream_info["parts"].items() if name.startswith(ATTRIBUTE_SECTIONS)
            ),
        }

    def list_models(self) -> list[CodecCheckpoint]:
        if self.model:
            return [self.model]
        effort = self.config.effort or "fast"
        names = fnmatch.filter(list_pretrained_files(), f"causal_octree-*-{effort}")
        return [load_pretrained(name) for name in (*names, f"range_image-{effort}")]
