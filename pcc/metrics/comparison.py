"""The comparison of two clouds under every metric."""

import math
from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np

from pcc.cloud import Names, parse_names
from pcc.errors import PccError, require_positive
from pcc.metrics.distance import DirectedDistance, transfer_normals
from pcc.metrics.lost import compute_lost_surface, find_lost_points
from pcc.metrics.p2d import compute_p2d
from pcc.metrics.pcm_rr import compute_pcm_rr
from pcc.metrics.pcqm import compute_pcqm, estimate_pcqm_pair_count
from pcc.metrics.pointssim import pointssim
from pcc.metrics.surface import Surface
from pcc.utils.threads import map_parallel

METRICS = ("d1", "d2", "hausdorff")
COLOR_METRICS = ("yuv", "pcqm", "pointssim", "p2d", "pcm_rr")
ALL_METRICS = (*METRICS, "lost", *COLOR_METRICS)
ROLES = ("reference", "decoded cloud")
_MAX_DEFAULT_PCQM_PAIRS = 3e9


class Comparison:
    """A pair of clouds. The neighbor searches run once in each direction, and all metrics share them.

    Args:
        reference: The original cloud: a PointCloud, an (N, 3) array or a Surface.
        decoded: The distorted cloud, in any of the same forms.
    """

    def __init__(self, reference: Any, decoded: Any) -> None:
        self.reference, decoded = map_parallel(_build_surface, [reference, decoded])
        self.decoded = decoded.match_color_depth(self.reference)
        self.forward = DirectedDistance(self.reference, self.decoded)
        self.backward = DirectedDistance(self.decoded, self.reference)

    @property
    def d1(self) -> tuple[np.ndarray, np.ndarray]:
        """The squared point-to-point errors of the rows of `reference.xyz`, and of `decoded.xyz`."""
        return self.forward.ties.squared_distances, self.backward.ties.squared_distances

    @cached_property
    def d2(self) -> tuple[np.ndarray, np.ndarray]:
        """The squared point-to-plane errors of the rows of `reference.xyz`, and of `decoded.xyz`."""
        return self.forward.compute_d2(
            transfer_normals(self.forward, self.backward)
        ), self.backward.compute_d2(self.reference.normals)

    def lost(self, radius: float | None = None) -> np.ndarray:
        """Return the mask of the rows of `reference.xyz` that have no decoded point within a radius.

        Args:
            radius: The radius, in the clouds' units. By default it is derived from the point spacing.
        """
        return find_lost_points(self.forward, self.backward, radius)[0]

    def scores(
        self,
        peak: float | None = None,
        metrics: Names = METRICS,
        *,
        lost_radius: float | None = None,
        pcqm_radius: float | None = None,
    ) -> dict[str, Any]:
        """Return the scores by name. A symmetric metric reports the worse of its two directions.

        Args:
            peak: The PSNR peak. The default is `reference.peak`.
            metrics: Names from ALL_METRICS, as a list or a comma-separated string.
            lost_radius: The radius for the metric `lost`, in the clouds' units.
            pcqm_radius: PCQM's radius, as a fraction of the reference's size. The default is 0.004.

        Raises:
            PccError: A name is unknown, or a color metric is requested for a cloud without color.
        """
        metrics = parse_metric_names(metrics)
        for role, surface in zip(ROLES, (self.reference, self.decoded), strict=True):
            require_color(role, surface, metrics)
        peak = self.reference.peak if peak is None else require_positive("the peak", peak)
        scores = {"peak": peak, **self._compute_geometry_scores(peak, metrics)}
        if "lost" in metrics:
            scores |= compute_lost_surface(self.forward, self.backward, lost_radius)
        if "yuv" in metrics:
            errors = np.maximum(
                *map_parallel(DirectedDistance.compute_yuv_errors, [self.forward, self.backward])
            )
            for channel, error in zip("yuv", errors.tolist(), strict=True):
                scores |= {f"{channel}_mse": error, f"{channel}_psnr": _convert_to_decibels(1, error)}
        if "p2d" in metrics:  # before PCQM, which reuses a prefix of the same neighbor table
            scores |= compute_p2d(self.forward, self.backward)
        if "pcqm" in metrics:
            scores |= compute_pcqm(self.forward, pcqm_radius)
        self.forward.release_neighbors()
        if "pointssim" in metrics:
            scores["pointssim"] = pointssim(self.forward, self.backward)
            scores["pointssim_var"] = pointssim(self.forward, self.backward, "VAR")
        if "pcm_rr" in metrics:
            scores["pcm_rr"] = compute_pcm_rr(self.reference, self.decoded)
        return scores

    def _compute_geometry_scores(self, peak: float, metrics: list[str]) -> dict[str, Any]:
        scores: dict[str, Any] = {}
        for name in ("d1", "d2"):
            if name in metrics:
                scores[f"{name}_mse"] = error = max(float(errors.mean()) for errors in getattr(self, name))
                scores[f"{name}_psnr"] = compute_psnr(error, peak)
            if "hausdorff" in metrics and (name == "d1" or name in metrics):
                error = max(float(errors.max()) for errors in getattr(self, name))
                scores |= {f"{name}_hausdorff_sq": error, f"{name}_hausdorff_psnr": compute_psnr(error, peak)}
        if "d2" in metrics:
            scores["normals_estimated"] = not self.reference.has_normals
        return scores


def _build_surface(points: Any) -> Surface:
    surface = points if isinstance(points, Surface) else Surface(points)
    _ = surface.tree
    return surface


def parse_metric_names(metrics: Names) -> list[str]:
    """Return `metrics` as a list of lowercase names. Raise PccError for an unknown name."""
    names = [name.lower() for name in parse_names(metrics)]
    if unknown_names := [name for name in names if name not in ALL_METRICS]:
        raise PccError(f"unknown metric {unknown_names[0]!r}; the metrics are {', '.join(ALL_METRICS)}")
    return names


def select_default_metrics(comparison: Comparison, pcqm_radius: float | None) -> tuple[list[str], list[str]]:
    """Return the metrics that apply to a pair and run quickly, and notes on those that are omitted.

    Args:
        comparison: The pair of clouds.
        pcqm_radius: PCQM's radius, which determines its run time.
    """
    reference, decoded = comparison.reference, comparison.decoded
    geometry_metrics = [name for name in ALL_METRICS if name not in COLOR_METRICS]
    if not (reference.has_color or decoded.has_color):
        return geometry_metrics, []
    try:
        for role, surface in zip(ROLES, (reference, decoded), strict=True):
            require_color(role, surface, ALL_METRICS)
    except PccError as error:
        return geometry_metrics, [f"Only geometry is scored: {error}."]
    if estimate_pcqm_pair_count(reference, pcqm_radius) <= _MAX_DEFAULT_PCQM_PAIRS:
        return list(ALL_METRICS), []
    note = "PCQM is slow on a cloud this dense, so it is computed only with --metrics pcqm."
    return [name for name in ALL_METRICS if name != "pcqm"], [note]


def require_color(role: str, surface: Surface, metrics: Collection[str]) -> None:
    """Raise PccError if one of `metrics` needs color and that of `surface` is missing or invalid.

    Args:
        role: The cloud's name in the message, from ROLES.
        surface: The cloud to check.
        metrics: The requested metric names.
    """
    if color_metrics := [name for name in COLOR_METRICS if name in metrics]:
        if not surface.has_color:
            raise PccError(f"the {role} has no color, which is required for {', '.join(color_metrics)}")
        _ = surface.unmerged_colors


def compute_psnr(squared_error: float, peak: float) -> float:
    """Return MPEG's geometry PSNR in decibels: 10 log10(3 peak^2 / squared_error)."""
    return _convert_to_decibels(3 * peak * peak, squared_error)


def _convert_to_decibels(signal: float, noise: float) -> float:
    if noise == 0:
        return math.inf
    return 10 * math.log10(signal / noise) if signal else -math.inf


def compare(
    reference: Any, decoded: Any, *, peak: float | None = None, metrics: Names = METRICS, **radii: Any
) -> dict[str, Any]:
    """Score a decoded cloud against its reference, and return the scores by name.

    Args:
        reference: The original cloud: a PointCloud, an (N, 3) array or a Surface.
        decoded: The distorted cloud, in any of the same forms.
        peak: The PSNR peak. By default it is derived from the reference's extent.
        metrics: Names from ALL_METRICS, as a list or a comma-separated string.
        **radii: `lost_radius` and `pcqm_radius`, as in `Comparison.scores`.
    """
    return Comparison(reference, decoded).scores(peak, metrics, **radii)
