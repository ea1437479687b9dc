"""The encoder's settings. The API, the commands and the benchmark all derive theirs from this list."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any

from pcc.attributes import COLOR_QPS
from pcc.cloud import Names, parse_names
from pcc.codecs.causal_octree.shipped import EFFORTS
from pcc.codecs.checkpoint import CodecCheckpoint, load_model
from pcc.errors import PccError, require_positive
from pcc.utils.paths import StrPath


@dataclass(frozen=True)
class EncoderConfig:
    """The validated settings of an `Encoder`. The defaults are lossless.

    Args:
        model: The name of a pretrained model, a model file or a loaded model. By default, the pretrained
            model that suits the cloud.
        effort: "fast" (the default) or "best", for the default codec. It excludes `model`.
        step: The quantization step in the cloud's units. Coordinates are rounded to its multiples, and
            points that coincide are merged.
        bpp: The maximum bits per input point of the header and the geometry.
        max_error: A bound on each point's Euclidean error, in the cloud's units. The points, their order and
            their attributes are kept. It excludes `step` and `bpp`.
        geometry_only: Whether to drop every attribute, a mesh's faces and the order of the points.
        reorder: Whether the order of the points may change. Lossy geometry implies it.
        color_qp: The quantization parameter of lossy color, from 4 to 51. By default, color is lossless.
        drop: The names of attributes to drop, or "faces", "crs" or "nonfinite".
        options: Keyword arguments for the codec's `encode`.
        threads: The maximum number of threads. By default, one for each core.
        device: The torch device on which `model` is loaded.
    """

    model: StrPath | CodecCheckpoint | None = None
    effort: str | None = None
    step: float | None = None
    bpp: float | None = None
    max_error: float | None = None
    geometry_only: bool = False
    reorder: bool = False
    color_qp: int | None = None
    drop: Names = ()
    options: dict[str, Any] | None = None
    threads: int | None = None
    device: str = "cpu"
    loaded_model: CodecCheckpoint | None = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self.model is not None and self.effort is not None:
            raise PccError("effort selects a pretrained model, so set either model or effort")
        if self.effort not in (None, *EFFORTS):
            raise PccError(f"effort must be fast or best, not {self.effort!r}")
        if self.color_qp is not None and self.color_qp not in COLOR_QPS:
            raise PccError(f"color_qp must be an integer from 4 to 51, not {self.color_qp!r}")
        if not isinstance(self.options, Mapping | None):
            raise PccError(f"options must be a mapping of names to values, not {self.options!r}")
        normalized = {
            "step": None if self.step is None else require_positive("step", self.step),
            "bpp": None if self.bpp is None else require_positive("bpp", self.bpp),
            "max_error": None if self.max_error is None else require_positive("max_error", self.max_error),
            "color_qp": None if self.color_qp is None else int(self.color_qp),
            "drop": tuple(parse_names(self.drop)),
            "loaded_model": resolve_model(self.model, self.device),
        }
        for name, value in normalized.items():
            object.__setattr__(self, name, value)
        if self.max_error is not None and (self.is_geometry_lossy or not self.supports_whole_clouds):
            raise PccError(
                "max_error (--max-error) keeps every point, "
                "so it excludes step, bpp and models that code only voxels"
            )

    @classmethod
    def list_settings(cls) -> list[str]:
        """Return the names of the settings."""
        return [setting.name for setting in fields(cls) if setting.init]

    @classmethod
    def select_settings(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the entries of `values`, such as parsed arguments, whose keys are settings."""
        return {name: values[name] for name in cls.list_settings() if name in values}

    @property
    def is_geometry_lossy(self) -> bool:
        has_lossy_model = self.loaded_model is not None and not self.loaded_model.codec.exact
        return self.step is not None or self.bpp is not None or has_lossy_model

    @property
    def is_lossy(self) -> bool:
        """Whether any setting lets the decoded file differ from the input."""
        has_tolerance = self.color_qp is not None or self.max_error is not None
        return not self.keeps_row_order or has_tolerance or bool(self.drop)

    @property
    def keeps_row_order(self) -> bool:
        return not (self.reorder or self.geometry_only or self.is_geometry_lossy)

    @property
    def supports_whole_clouds(self) -> bool:
        """Whether row order, duplicates and tiles may be coded around the model."""
        model = self.loaded_model
        return model is None or (model.codec.supports_whole_clouds and not self.learned_attributes)

    @property
    def learned_attributes(self) -> Mapping[str, str]:
        """The names and types of the attributes that the model codes itself."""
        return self.loaded_model.codec.learned_attributes if self.loaded_model else {}


def resolve_model(model: StrPath | CodecCheckpoint | None, device: str) -> CodecCheckpoint | None:
    """Load `model` on `device` if it is a name or a path."""
    if not isinstance(model, str | PathLike | CodecCheckpoint | None):
        raise PccError(f"model must be a name, a path or a loaded model, not {model!r}")
    return model if model is None or isinstance(model, CodecCheckpoint) else load_model(model, device=device)
