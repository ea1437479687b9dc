"""Alexiou and Ebrahimi, "Towards a Point Cloud Structural Similarity Metric", ICME Workshops 2020."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from pcc.errors import PccError
from pcc.geometry.kdtree import map_chunks_parallel
from pcc.metrics.colors import compute_integer_luma
from pcc.metrics.distance import DirectedDistance
from pcc.metrics.surface import Surface

_NEIGHBOR_COUNT = 12


def _compute_variance(values: np.ndarray) -> np.ndarray:
    return values.var(axis=0, ddof=min(1, len(values) - 1))


def _compute_quartile_dispersion(values: np.ndarray) -> np.ndarray:
    lower, upper = np.quantile(values, [0.25, 0.75], axis=0, method="hazen")
    return (upper - lower) / (upper + lower)


# Each reduces (neighbor_count, N) values to (N,) features.
ESTIMATORS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "COV": lambda values: np.sqrt(_compute_variance(values)) / values.mean(axis=0),
    "VAR": _compute_variance,
    "STD": lambda values: np.sqrt(_compute_variance(values)),
    "Mean": lambda values: values.mean(axis=0),
    "MeanAD": lambda values: np.abs(values - values.mean(axis=0)).mean(axis=0),
    "MedianAD": lambda values: np.median(np.abs(values - np.median(values, axis=0)), axis=0),
    "QCD": _compute_quartile_dispersion,
}


def pointssim(
    forward: DirectedDistance,
    backward: DirectedDistance,
    estimator: str = "COV",
    of: Literal["colour", "geometry"] = "colour",
) -> float:
    """Return the lower PointSSIM of the two directions.

    Args:
        forward: The search from the reference into the decoded cloud: `Comparison.forward`.
        backward: The opposite search: `Comparison.backward`.
        estimator: The dispersion estimator, a key of ESTIMATORS.
        of: The attribute to compare.
    """
    if estimator not in ESTIMATORS or of not in ("colour", "geometry"):
        raise PccError(
            f"PointSSIM's `of` must be 'colour' or 'geometry', "
            f"and its estimator one of {', '.join(ESTIMATORS)}"
        )
    reference, decoded = (
        _compute_features(direction.source, ESTIMATORS[estimator], of) for direction in (forward, backward)
    )
    return min(
        _compute_similarity(reference, decoded[forward.ties.nearest]),
        _compute_similarity(decoded, reference[backward.ties.nearest]),
    )


def _compute_features(
    surface: Surface, estimator: Callable[[np.ndarray], np.ndarray], attribute: str
) -> np.ndarray:
    table = surface.neighbors[:, :_NEIGHBOR_COUNT]
    luma = compute_integer_luma(surface.get_colors(rounding=0.5)) if attribute == "colour" else None

    def reduce_chunk(chunk: slice) -> np.ndarray:
        rows = table[chunk].T
        if luma is None:
            values = np.linalg.norm(surface.xyz[rows[min(1, len(rows) - 1) :]] - surface.xyz[chunk], axis=2)
        else:
            values = luma.take(rows)
        with np.errstate(invalid="ignore"):
            return estimator(values)

    return np.concatenate(map_chunks_parallel(reduce_chunk, len(table), 1 << 13))


def _compute_similarity(source: np.ndarray, target: np.ndarray) -> float:
    """An all-black neighborhood has no COV. Such points are skipped, unless no point would remain."""
    is_defined = ~np.isnan(source + target)
    source, target = (
        (source[is_defined], target[is_defined])
        if is_defined.any()
        else (np.nan_to_num(source), np.nan_to_num(target))
    )
    return float(np.mean(1 - np.abs(source - target) / (np.maximum(source, target) + 2.0**-52)))
