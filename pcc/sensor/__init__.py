"""Recovery of the integers that a spinning LiDAR measured. See README.md in this directory.

Names are imported on first use, so that `has_sweep_structure` can decline a cloud without loading any kernel.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pcc.sensor.derived_columns import decode_derived_column, encode_derived_column
    from pcc.sensor.fitting import SweepFit, fit_sweep, fit_sweep_approximately
    from pcc.sensor.forward import measure_rays, reconstruct_points
    from pcc.sensor.indices import ESCAPE, FITTED, NO_RETURN, RingLayout, SweepIndices
    from pcc.sensor.model import SensorModel
    from pcc.sensor.residuals import decode_residuals, encode_residuals
    from pcc.sensor.rings import has_sweep_structure
    from pcc.sensor.serialization import decode_model, encode_model

_NAMES_BY_MODULE = {
    "derived_columns": ("decode_derived_column", "encode_derived_column"),
    "fitting": ("SweepFit", "fit_sweep", "fit_sweep_approximately"),
    "forward": ("measure_rays", "reconstruct_points"),
    "indices": ("ESCAPE", "FITTED", "NO_RETURN", "RingLayout", "SweepIndices"),
    "model": ("SensorModel",),
    "residuals": ("decode_residuals", "encode_residuals"),
    "rings": ("has_sweep_structure",),
    "serialization": ("decode_model", "encode_model"),
}

__all__ = [
    "ESCAPE", "FITTED", "NO_RETURN", "RingLayout", "SensorModel", "SweepFit", "SweepIndices",
    "decode_derived_column", "decode_model", "decode_residuals", "encode_derived_column", "encode_model",
    "encode_residuals", "fit_sweep", "fit_sweep_approximately", "has_sweep_structure", "measure_rays",
    "reconstruct_points",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
