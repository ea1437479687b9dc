"""Model files: safetensors, with the codec's id and settings as JSON metadata."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from pcc.codecs.base import Codec, Runtime
from pcc.codecs.registry import import_codec_class, list_weightless_codecs
from pcc.errors import ModelError, prefix_errors
from pcc.utils.dependencies import require_framework
from pcc.utils.migration import migrate_training_stats
from pcc.utils.paths import StrPath, get_resource_directory, write_atomically

VERSION = 1
# By a pattern of the model's name. checkpoints/README.md gives the training data from which they follow.
_LICENSES = {
    "range_image-(fast|best)|lut_sr": "Apache-2.0",
    "(pcgc|adlpcc|geo_cnn|causal_octree-surface)-.+": "CC-BY-4.0",
    "(range_image-kitti|sibling_octree|causal_octree-(lidar|scan))-.+": "CC-BY-NC-SA-3.0",
}
_FINGERPRINT_BYTES = 6


@dataclass
class CodecCheckpoint:
    """A codec id with its settings and weights: the contents of a model file."""

    codec_name: str
    settings: dict[str, Any]  # the keyword arguments of the codec's class
    tensors: dict[str, np.ndarray] = field(repr=False)
    notes: dict[str, Any] = field(default_factory=dict)  # metadata: the rate point and training statistics
    runtime: Runtime = field(default_factory=Runtime)

    @cached_property
    @require_framework()
    def codec(self) -> Codec:
        """The codec, constructed on first access and prepared for coding."""
        try:
            codec = import_codec_class(self.codec_name)(**self.settings)
        except (TypeError, ValueError) as error:
            raise ModelError(f"the settings do not fit the {self.codec_name} codec: {error}") from error
        codec.prepare(self.tensors, self.runtime)
        return codec

    @cached_property
    def fingerprint(self) -> bytes:
        """A hash of the codec id, settings and tensors, which together determine how a stream decodes."""
        if not self.tensors:
            return b""
        layout = [(name, array.dtype.str, array.shape) for name, array in sorted(self.tensors.items())]
        digest = hashlib.sha256(json.dumps([self.codec_name, self.settings, layout], sort_keys=True).encode())
        for name, _, _ in layout:
            digest.update(self.tensors[name].tobytes())
        return digest.digest()[:_FINGERPRINT_BYTES]

    def save(self, path: StrPath) -> None:
        """Write the model file to `path` atomically."""
        header = {
            "version": VERSION,
            "codec": self.codec_name,
            "settings": self.settings,
            "fingerprint": self.fingerprint.hex(),
            "notes": self.notes,
        }
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(save(self.tensors, {"pcc": json.dumps(header)}))


def load_model(
    name: StrPath, *, device: str = "cpu", sparse: str = "auto", coder: str = "constriction"
) -> CodecCheckpoint:
    """Load a model. No code in the file is executed.

    Args:
        name: A name that `pcc models` lists, or the path of a model file.
        device: The torch device on which a torch codec runs.
        sparse: The sparse convolution back end.
        coder: The entropy coder back end, "constriction" or "torchac".

    Raises:
        ModelError: The model does not exist, or its file is corrupt or has an unsupported version.
    """
    runtime = Runtime(device, sparse, coder)
    path = (pretrained := list_pretrained_files()).get(str(name), Path(name))
    if name not in pretrained and name in list_weightless_codecs():
        return CodecCheckpoint(str(name), {}, {}, runtime=runtime)
    with prefix_errors(name):
        if (path / "model.safetensors").is_file():
            raise ModelError("this is a run directory; name the model.safetensors in it")
        if not path.is_file():
            raise ModelError("no such model file, and no pretrained model of that name (see `pcc models`)")
        header = read_header(path)
        try:
            with safe_open(path, "numpy") as file:
                tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        except (SafetensorError, TypeError) as error:
            raise ModelError(f"cannot read the tensors: {error}") from error
        model = CodecCheckpoint(header["codec"], header["settings"], tensors, header["notes"], runtime)
        if model.fingerprint.hex() != header["fingerprint"]:
            raise ModelError("the model file is corrupt: its weights do not match its fingerprint")
    return model


def read_header(path: Path) -> dict[str, Any]:
    """Return the `codec`, `settings`, `fingerprint` and `notes` of the model file at `path`."""
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["pcc"])
        if header["version"] != VERSION:
            raise ModelError(
                f"the model has format version {header['version']}, and this pcc reads {VERSION}"
            )
        field_types = {"codec": str, "settings": dict, "fingerprint": str, "notes": dict}
        header = {key: field_type(header[key]) for key, field_type in field_types.items()}
        if "training" in (notes := header["notes"]):
            notes["training"] = migrate_training_stats(notes["training"])
        return header
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ModelError("not a pcc model file (`pcc import` converts published checkpoints)") from error


def list_pretrained_files() -> dict[str, Path]:
    """Return the path of each pretrained model, by the model's name."""
    return {path.stem: path for path in sorted(get_resource_directory("checkpoints").glob("*.safetensors"))}


@cache
def index_pretrained_names() -> dict[tuple[str, str], str]:
    """Return the name of each pretrained model, by its codec id and hexadecimal fingerprint."""
    headers = {name: read_header(path) for name, path in list_pretrained_files().items()}
    return {(header["codec"], header["fingerprint"]): name for name, header in headers.items()}


def get_license(name: str) -> str | None:
    """Return the SPDX id of the terms of the pretrained model `name`, or None if it is not one."""
    return next((spdx_id for pattern, spdx_id in _LICENSES.items() if re.fullmatch(pattern, name)), None)


def list_models() -> list[dict[str, Any]]:
    """Return the name, codec id, fingerprint, license and notes of each model that has a name."""
    models: list[dict[str, Any]] = [
        {"name": name, "codec": name, "fingerprint": "", "license": get_license(name)}
        for name in list_weightless_codecs()
    ]
    for name, path in list_pretrained_files().items():
        header = read_header(path)
        models.append(
            {
                "name": name,
                "codec": header["codec"],
                "fingerprint": header["fingerprint"],
                "license": get_license(name),
                **header["notes"],
            }
        )
    return models
