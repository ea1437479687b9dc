"""The defaults under which release 0.1 wrote its bench directories, for resuming and crosschecking them."""

import logging
from typing import Any

import numpy as np

from pcc.geometry.grid import is_integral
from pcc.metrics import Surface

log = logging.getLogger(__name__)

VERSION_KEY = "format_version"  # in suite.yaml; release 0.1 wrote none
LEGACY_VERSION, CURRENT_VERSION = 1, 2


def is_legacy_suite(stored_suite: dict[str, Any]) -> bool:
    """Return whether `stored_suite` was written by release 0.1, or by a run that continued such a run."""
    return stored_suite.get(VERSION_KEY, LEGACY_VERSION) == LEGACY_VERSION


def compute_legacy_peak(surface: Surface) -> float:
    """Return the default peak of release 0.1, which also covered the offset of `surface` from the origin."""
    if not is_integral(surface.xyz):
        return surface.longest_side
    return float(2 ** max(int(max(surface.longest_side, np.abs(surface.xyz).max())).bit_length(), 1) - 1)


def restore_gpcc_presets(curves: dict[str, Any], stored_suite: dict[str, Any]) -> dict[str, Any]:
    """Return `curves` with each `preset: smallest` replaced by the fixed preset that the stored run used.

    Args:
        curves: The curves of the requested suite, by name.
        stored_suite: The suite.yaml of the run to continue.
    """
    restored_curves = dict(curves)
    for name, stored_curve in (stored_suite.get("curves") or {}).items():
        curve, stored_curve = curves.get(name), stored_curve or {}
        if not (isinstance(curve, dict) and curve.get("preset") == "smallest"):
            continue
        if stored_curve.get("anchor") == "gpcc" and stored_curve.get("preset") != "smallest":
            restored_curves[name] = {key: value for key, value in curve.items() if key != "preset"}
            restored_curves[name] |= {"preset": stored_curve["preset"]} if "preset" in stored_curve else {}
            log.info("curve %s keeps the G-PCC preset of the earlier run; --force selects the smallest", name)
    return restored_curves
