"""Learned point cloud compression."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pcc.errors import FormatError, ModelError, PccError, StreamError, TrainingError
from pcc.utils.dependencies import require_framework

if TYPE_CHECKING:
    from pcc.api import decode, encode, upsample
    from pcc.bitstream.container import info
    from pcc.cloud import PointCloud
    from pcc.codecs.checkpoint import load_model
    from pcc.io import read, write
    from pcc.metrics import compare
    from pcc.pipeline.config import EncoderConfig
    from pcc.pipeline.encoder import Encoder

# Loaded on first use, so that `pcc --help` imports neither NumPy nor torch.
_LAZY_IMPORTS = {
    "Encoder": "pcc.pipeline.encoder",
    "EncoderConfig": "pcc.pipeline.config",
    "PointCloud": "pcc.cloud",
    "compare": "pcc.metrics",
    "decode": "pcc.api",
    "encode": "pcc.api",
    "info": "pcc.bitstream.container",
    "load_model": "pcc.codecs.checkpoint",
    "read": "pcc.io",
    "upsample": "pcc.api",
    "write": "pcc.io",
}

__all__ = [
    "Encoder", "EncoderConfig", "FormatError", "ModelError", "PccError", "PointCloud", "StreamError",
    "TrainingError", "compare", "decode", "encode", "info", "load_model", "read", "upsample", "write",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _LAZY_IMPORTS:
        raise AttributeError(f"module 'pcc' has no attribute {name!r}")
    with require_framework():
        return getattr(import_module(_LAZY_IMPORTS[name]), name)
