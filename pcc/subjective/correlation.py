"""The agreement of a metric with mean opinion scores (MOS), following ITU-T P.1401."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.optimize import least_squares
from scipy.special import expit

from pcc.errors import PccError
from pcc.evaluation.results import Row
from pcc.utils.csv_input import parse_number

_SCALE_WIDTH = 4  # the scale is 1 to 5


@dataclass(frozen=True)
class CorrelationMethod:
    """The choices on which published evaluations differ.

    Attributes:
        fit: "free" fits four parameters. "pinned" fixes the asymptotes at the lowest and highest MOS.
        rmse: "corrected" divides by N minus the parameter count, and "plain" by N. "normalised" is the plain
            RMSE on a scale of 0 to 1.
        outlier_width: An outlier's error exceeds this many half-widths of its confidence interval.
    """

    fit: str = "free"
    rmse: str = "corrected"
    outlier_width: float = 1

    @property
    def parameter_count(self) -> int:
        return 4 if self.fit == "free" else 2


def fit_logistic(
    values: np.ndarray, mos: np.ndarray, method: CorrelationMethod
) -> Callable[[np.ndarray], np.ndarray]:
    """Return the least-squares logistic function from the (N,) metric `values` to the (N,) `mos`."""
    if len(values) <= method.parameter_count:
        raise PccError(
            f"a fit needs at least {method.parameter_count + 1} finite values, and there are {len(values)}"
        )
    if np.ptp(values) == 0 or np.ptp(mos) == 0:
        raise PccError("the values or their MOS are all the same")
    mean, deviation, asymptotes = values.mean(), values.std(), (mos.min(), mos.max())

    def evaluate_logistic(parameters: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        midpoint, slope, low, high = (*parameters, *asymptotes)[:4]
        return low + (high - low) * expit(slope * ((inputs - mean) / deviation - midpoint))

    midpoints = (np.quantile(values, (0.25, 0.5, 0.75)) - mean) / deviation
    initial_guesses = [
        (midpoint, slope, *asymptotes)[: method.parameter_count]
        for midpoint in midpoints
        for slope in (-2, 2)
    ]
    fits = (
        least_squares(
            lambda parameters: evaluate_logistic(parameters, values) - mos, initial_guess, method="lm"
        )
        for initial_guess in initial_guesses
    )
    best_parameters = min(fits, key=lambda fit: fit.cost).x
    return lambda inputs: evaluate_logistic(best_parameters, inputs)


def predict_mos(
    values: np.ndarray, mos: np.ndarray, method: CorrelationMethod, folds: np.ndarray | None = None
) -> np.ndarray:
    """Return the MOS that a logistic fit predicts.

    Args:
        values: The (N,) metric values.
        mos: The (N,) measured scores.
        method: The form of the fit.
        folds: A label for each row. If given, each label's rows are predicted from a fit to the others.
    """
    if folds is None:
        return fit_logistic(values, mos, method)(values)
    predicted = np.empty(len(values))
    for fold in np.unique(folds):
        is_held_out = folds == fold
        predicted[is_held_out] = fit_logistic(values[~is_held_out], mos[~is_held_out], method)(
            values[is_held_out]
        )
    return predicted


def compute_agreement(
    table: np.ndarray, method: CorrelationMethod, parameter_count: float
) -> dict[str, float]:
    """Return the PCC, SROCC, RMSE and outlier ratio, with 95% confidence intervals.

    Args:
        table: (4, N): the predictions, the values to rank by, the MOS and its half-widths.
        method: The definitions of the RMSE and of an outlier.
        parameter_count: The number of parameters that were fitted to these rows.
    """
    predicted, ranked, mos, half_widths = table
    count, errors = len(mos), np.abs(predicted - mos)
    pcc = pcc_low = pcc_high = srocc = math.nan
    if count > 3 and np.ptp(predicted) > 1e-9 and np.ptp(mos) > 0:
        pearson = stats.pearsonr(predicted, mos)
        pcc, (pcc_low, pcc_high) = pearson.statistic, pearson.confidence_interval()
        srocc = stats.spearmanr(ranked, mos).statistic
    degrees_of_freedom = count - parameter_count * (method.rmse == "corrected")
    rmse = math.sqrt(errors @ errors / degrees_of_freedom) / (
        _SCALE_WIDTH if method.rmse == "normalised" else 1
    )
    rmse_low, rmse_high = rmse * np.sqrt(
        degrees_of_freedom / stats.chi2.ppf((0.975, 0.025), degrees_of_freedom)
    )
    outlier_ratio = np.mean(errors > method.outlier_width * half_widths)
    outlier_half_width = 1.96 * math.sqrt(outlier_ratio * (1 - outlier_ratio) / count)
    statistics = {
        "pcc": pcc, "pcc_low": pcc_low, "pcc_high": pcc_high, "srocc": srocc,
        "rmse": rmse, "rmse_low": rmse_low, "rmse_high": rmse_high,
        "outliers": outlier_ratio,
        "outliers_low": max(outlier_ratio - outlier_half_width, 0),
        "outliers_high": min(outlier_ratio + outlier_half_width, 1),
    }  # fmt: skip
    return {"n": count} | {name: float(value) for name, value in statistics.items()}


def compute_correlations(
    rows: Sequence[Row],
    metric: str,
    method: CorrelationMethod,
    groups: Sequence[str] = (),
    hold_out: str | None = None,
) -> list[Row]:
    """Return the agreement statistics over all rows with a finite metric value, and over each group.

    Groups are evaluated under the common fit. A separate fit would have about five points for four
    parameters, and would overfit.

    Args:
        rows: Rows with the columns `mos`, `mos_ci` and `metric`.
        metric: The name of the metric's column.
        method: The evaluation method.
        groups: The columns to group by.
        hold_out: The column whose values define the cross-validation folds.
    """
    rows = [row for row in rows if row[metric] != "" and math.isfinite(parse_number(row, metric))]
    values, mos, half_widths = (
        np.array([parse_number(row, name) for row in rows]) for name in (metric, "mos", "mos_ci")
    )
    if not np.isfinite(mos + half_widths).all() or (half_widths < 0).any():
        raise PccError("each MOS must be finite, and each half-width finite and not negative")
    folds = np.array([row[hold_out] for row in rows]) if hold_out else None
    predicted, subsets = predict_mos(values, mos, method, folds), {("all", ""): np.ones(len(rows), bool)}
    for group in groups:
        labels = np.array([row[group] for row in rows])
        subsets |= {(group, str(label)): labels == label for label in np.unique(labels)}
    # Where a steep fit saturates, its predictions tie in floating point although the values differ.
    is_increasing = predicted[values.argmax()] >= predicted[values.argmin()]
    ranked = predicted if hold_out else values if is_increasing else -values
    table, parameter_count = (
        np.array([predicted, ranked, mos, half_widths]),
        0 if hold_out else method.parameter_count,
    )
    return [
        {"metric": metric, "by": group, "group": label}
        | compute_agreement(table[:, mask], method, parameter_count * mask.mean())
        for (group, label), mask in subsets.items()
    ]
