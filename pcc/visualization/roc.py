"""ROC analysis of distortion maps against marked artifacts, following Čadík et al., SIGGRAPH Asia 2012."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from pcc.errors import PccError

_BOOTSTRAP_COUNT = 500
_THRESHOLD_COUNT = 512  # per class; the AUC is then within 1 / _THRESHOLD_COUNT of its exact value
_BLOCKS_PER_SIDE = 24


@dataclass(frozen=True)
class MapScores:
    rows: list[dict[str, Any]]  # for each map: the AUC and the maximum Matthews correlation
    differences: list[dict[str, Any]]  # of the AUC, for each pair of maps
    curves: dict[str, tuple[np.ndarray, np.ndarray]]  # false and true positive rates


def score_maps(maps: dict[str, np.ndarray], mask: np.ndarray, positions: np.ndarray) -> MapScores:
    """Score each map as a detector of the marked samples.

    Errors of neighboring samples are correlated, so the bootstrap resamples spatial blocks; resampling single
    samples would give far too narrow intervals. Intervals are at 95%, with a Bonferroni correction for the
    differences.

    Args:
        maps: (N,) values by name.
        mask: The (N,) boolean ground truth.
        positions: The (N, 2) pixel or (N, 3) point coordinates.
    """
    if mask.all() or not mask.any():
        raise PccError(f"the mask marks {'all' if mask.any() else 'none'} of the scored samples")
    positions = positions.astype(np.float64) - positions.min(axis=0)
    block_coordinates = (positions * (_BLOCKS_PER_SIDE - 1e-6) / (positions.max() or 1)).astype(np.int64)
    blocks = np.unique(
        block_coordinates @ _BLOCKS_PER_SIDE ** np.arange(block_coordinates.shape[1]), return_inverse=True
    )[1]
    block_count = blocks.max() + 1
    resample_weights = (
        np.random.default_rng(0)
        .multinomial(block_count, np.full(block_count, 1 / block_count), _BOOTSTRAP_COUNT)
        .astype(np.float64)
    )
    rows, curves, areas = list[dict[str, Any]](), {}, {}
    for name, values in maps.items():
        thresholds, table = _count_samples(values, mask, blocks)
        false_rates, true_rates, matthews = _compute_rates(
            np.vstack([table.sum(axis=0), resample_weights @ table])
        )
        area, max_matthews = np.trapezoid(true_rates, false_rates), matthews.max(axis=1)
        curves[name], areas[name] = (false_rates[0], true_rates[0]), area[1:]
        rows.append(
            {"map": name, "auc": float(area[0]), **_compute_interval("auc", area[1:])}
            | {"matthews": float(max_matthews[0]), **_compute_interval("matthews", max_matthews[1:])}
            | {"threshold": float(np.append(np.inf, thresholds[::-1])[matthews[0].argmax()])}
        )
    pairs = list(combinations(rows, 2))
    differences = [
        {"map": first["map"], "minus": second["map"], "auc": first["auc"] - second["auc"]}
        | _compute_interval("auc", areas[first["map"]] - areas[second["map"]], 0.05 / len(pairs))
        for first, second in pairs
    ]
    return MapScores(rows, differences, curves)


def _count_samples(values: np.ndarray, mask: np.ndarray, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return T thresholds and the (blocks, 2 T) histogram of the unmarked, then the marked, samples."""
    quantiles = np.linspace(0, 1, _THRESHOLD_COUNT + 1)
    thresholds = np.unique(
        [np.quantile(values[class_mask], quantiles, method="lower") for class_mask in (mask, ~mask)]
    )
    columns, width = (
        np.searchsorted(thresholds, values, "right") - 1 + len(thresholds) * mask,
        2 * len(thresholds),
    )
    table = np.bincount(blocks * width + columns, minlength=(blocks.max() + 1) * width)
    return thresholds, table.reshape(-1, width).astype(np.float64)


def _compute_rates(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the (D, 1 + T) false and true positive rates and Matthews correlations of (D, 2 T) counts.

    All resamples are processed at once, which scikit-learn cannot do. One that lacks a class is dropped.
    """
    cumulative = np.pad(counts.reshape(len(counts), 2, -1)[..., ::-1], ((0, 0), (0, 0), (1, 0))).cumsum(
        axis=2
    )
    unmarked, marked = cumulative[cumulative[..., -1].all(axis=1)].transpose(1, 0, 2)
    false_rates, true_rates, positive_rates = (
        sums / sums[:, -1:] for sums in (unmarked, marked, unmarked + marked)
    )
    prevalence = marked[:, -1:] / (unmarked + marked)[:, -1:]
    scale = np.sqrt(prevalence * (1 - prevalence) / (positive_rates * (1 - positive_rates)).clip(1e-15))
    return false_rates, true_rates, (true_rates - false_rates) * scale


def _compute_interval(name: str, samples: np.ndarray, alpha: float = 0.05) -> dict[str, float]:
    low, high = np.quantile(samples, (alpha / 2, 1 - alpha / 2)).tolist()
    return {f"{name}_low": low, f"{name}_high": high}
