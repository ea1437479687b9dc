"""Conversion of the checkpoints that PCGCv2's authors published."""

import re
from pathlib import Path

import torch
from torch import Tensor

from pcc.codecs.checkpoint import CodecCheckpoint
from pcc.codecs.pcgc.codec import Pcgc
from pcc.errors import ModelError, prefix_errors

_RENAMES = [
    (r"^encoder\.conv3", "to_latents"),
    (r"\.conv(\d)_cls\.", r".\1.classifier."),
    (r"^(encoder|decoder)\.(conv|down|up)(\d)\.", r"\1.\3.\2."),
    (r"\.block(\d)\.", r".\1.units."),
    (r"\.conv0_(\d)\.", r".wide.\1."),
    (r"\.conv1_(\d)\.", r".narrow.\1."),
    (r"\.kernel$", ".weight"),
    (r"^entropy_bottleneck\._", "prior."),
]
_ALIASES = {f"entropy_bottleneck.{name}" for name in ("matrix", "bias", "factor")}


def import_pcgcv2(path: Path) -> CodecCheckpoint:
    """Convert the published `.pth` checkpoint at `path`. No code in the file is executed."""
    with prefix_errors(path):
        codec = Pcgc()
        tensors = {name: buffer.numpy() for name, buffer in codec.named_buffers()}
        for name, tensor in _read_published_tensors(path).items():
            if name in _ALIASES:
                continue
            for pattern, replacement in _RENAMES:
                name = re.sub(pattern, replacement, name)
            if name.endswith(".bias"):
                tensor = tensor.flatten()
            elif name.endswith(".weight") and tensor.ndim == 2:
                tensor = tensor[None]
            tensors[name] = tensor.numpy()
        codec.load_tensors(tensors)
    rate = re.match(r"r\d", path.name)
    return CodecCheckpoint(
        Pcgc.name, {}, codec.export(), {"rate": rate[0] if rate else path.stem, "imported_from": path.name}
    )


def _read_published_tensors(path: Path) -> dict[str, Tensor]:
    """Read either published layout: one `model` entry, or the older one with an entry per module."""
    with path.open("rb") as file:
        try:
            state = torch.load(file, map_location="cpu", weights_only=True)
            if "model" in state:
                return {name: tensor.detach() for name, tensor in state["model"].items()}
            module_names = ("encoder", "decoder", "entropy_bottleneck")
            return {
                f"{module_name}.{name}": tensor.detach()
                for module_name in module_names
                for name, tensor in state[module_name].items()
            }
        except Exception as error:  # unpickling has no error type of its own
            raise ModelError("not a PCGCv2 checkpoint of plain tensors") from error
