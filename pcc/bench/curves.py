"""Expands a suite's curves into rate points, and builds the codec of a rate point."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from pcc.anchors.command import Command
from pcc.anchors.draco import Draco
from pcc.anchors.gpcc import Gpcc
from pcc.anchors.spindle import Spindle
from pcc.bench.bundle import MODEL_FILE
from pcc.codecs.checkpoint import CodecCheckpoint
from pcc.coder import CloudCodec, ModelCoder
from pcc.errors import PccError, prefix_errors
from pcc.io import find_files

Settings = dict[str, Any]
ModelLoader = Callable[[str], CodecCheckpoint]
ANCHORS: dict[str, type[CloudCodec]] = {anchor.name: anchor for anchor in (Draco, Gpcc, Spindle, Command)}


@dataclass(frozen=True)
class RatePoint:
    """One point of a curve: the curve's name, the point's label, and settings that contain no list."""

    curve: str
    rate: str
    settings: Settings


class _OctreeDepth(BaseModel):
    depth: int | None = Field(default=None, gt=0, le=32)


class _ModelSettings(BaseModel):
    """The settings that bench interprets before it passes the others to `EncoderConfig`."""

    model: str | None = None
    colour: bool = False  # lossless, unless there is a `color_qp`
    options: dict[str, Any] | None = None
    decode_options: dict[str, Any] | None = None


def build_coder(
    settings: Settings, load_model: ModelLoader, compute_step: Callable[[int], float]
) -> CloudCodec:
    """Build the codec of one rate point.

    Args:
        settings: The fields of the `anchor`, or else those of `EncoderConfig`, and optionally a `depth`.
        load_model: Loads a model by name or path.
        compute_step: Converts a `depth` to a quantization step under the suite's convention.
    """
    arguments = {name: value for name, value in settings.items() if name not in ("anchor", "depth")}
    try:
        if depth := _OctreeDepth(depth=settings.get("depth")).depth:
            if arguments.get("step"):
                raise PccError("step and depth are mutually exclusive")
            arguments["step"] = compute_step(depth)
        if "anchor" in settings:
            if settings["anchor"] not in ANCHORS:
                raise PccError(f"unknown anchor {settings['anchor']!r}; the anchors are {', '.join(ANCHORS)}")
            return ANCHORS[settings["anchor"]](**arguments)
        model_settings = _ModelSettings(**arguments)
    except ValidationError as error:
        detail = error.errors()[0]
        cause = "there is no such setting" if detail["type"] == "extra_forbidden" else detail["msg"]
        raise PccError(f"{detail['loc'][0]}: {cause}") from error
    arguments.pop("colour", None)
    arguments |= {"geometry_only": False} if model_settings.colour else {}
    arguments["model"] = load_model(model_settings.model) if model_settings.model else None
    return ModelCoder(**arguments)


def expand_rate_points(name: str, curve: Settings, load_model: ModelLoader) -> list[RatePoint]:
    """Expand and validate a curve. Rate point i takes the i-th value of every list in its settings.

    Args:
        name: The name of the curve.
        curve: Its settings.
        load_model: Loads a model by name or path.
    """
    with prefix_errors(f"curve {name}"):
        lists = dict(_find_lists(curve))
        if len(lengths := {len(values) for values in lists.values()}) > 1 or 0 in lengths:
            raise PccError(f"the lists {', '.join(lists)} need one value for each rate point")
        point_settings = [_index_lists(curve, index) for index in range(max(lengths, default=1))]
        for settings in point_settings:
            build_coder(settings, load_model, float)  # an invalid setting stops the run before any work
    labels = [
        ", ".join(_format_label(key, values[index], load_model) for key, values in lists.items()) or "single"
        for index in range(len(point_settings))
    ]
    label_counts = Counter(labels)
    return [
        RatePoint(name, label if label_counts[label] == 1 else f"{label} #{index + 1}", settings)
        for index, (label, settings) in enumerate(zip(labels, point_settings, strict=True))
    ]


def build_model_curves(
    locations: list[str], settings: Settings, load_model: ModelLoader
) -> dict[str, Settings]:
    """Build the curves of `models=`: one per codec and location, or one per model if `settings` has a list.

    Args:
        locations: Pretrained names, model files, or directories of training runs.
        settings: The suite's `model_settings`, which every such curve gets.
        load_model: Loads a model by name or path.
    """
    curves: dict[str, Settings] = {}
    for location in locations:
        names_by_codec = defaultdict(list)
        for name in _find_models(location):
            names_by_codec[load_model(name).codec_name].append(name)
        for codec, names in names_by_codec.items():
            if _find_lists(settings):
                for name in names:
                    curves[_choose_curve_name(codec, name, curves)] = settings | {"model": name}
            else:
                names.sort(key=lambda name: -load_model(name).notes.get("weight", 0))
                curves[_choose_curve_name(codec, location, curves)] = settings | {"model": names}
    return curves


def _find_models(location: str) -> list[str]:
    """A run directory also contains superseded models, which are skipped."""
    if not Path(location).is_dir():
        return [location]
    paths = find_files(Path(location), [".safetensors"])
    return [str(path) for path in [path for path in paths if path.name == MODEL_FILE] or paths]


def _choose_curve_name(codec: str, location: str, existing_curves: dict[str, Settings]) -> str:
    """Use the shortest suffix of the path that makes the name unique."""
    path = Path(location).resolve()
    components = (path.parent if path.name == MODEL_FILE else path).parts
    min_count = 2 if components[-1].isdigit() else 1  # a job number of a multirun says too little
    names = [f"{codec} ({'/'.join(components[-count:])})" for count in range(min_count, len(components) + 1)]
    return next((name for name in names if name not in existing_curves), names[-1])


def _format_label(key: str, value: Any, load_model: ModelLoader) -> str:
    return (
        str(load_model(value).notes.get("rate") or Path(value).stem) if key == "model" else f"{key} {value}"
    )


def _find_lists(settings: Settings) -> list[tuple[str, list[Any]]]:
    nested = [pair for value in settings.values() if isinstance(value, dict) for pair in _find_lists(value)]
    return [(key, value) for key, value in settings.items() if isinstance(value, list)] + nested


def _index_lists(value: Any, index: int) -> Any:
    if isinstance(value, dict):
        return {key: _index_lists(item, index) for key, item in value.items()}
    return value[index] if isinstance(value, list) else value
