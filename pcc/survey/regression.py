"""Online weighted least squares in integer arithmetic.

A regression is one int64 vector: the weights, the update count, and the upper triangle of the normal
equations. Samples are weighted by their inverse squared error, which makes the fit robust to outliers.
"""

import numpy as np

from pcc.jit import jit_inline, jit_internal
from pcc.survey.model import clamp_magnitude

MAX_FEATURE_COUNT = 15
_STRIDE = MAX_FEATURE_COUNT + 1  # a row of the equations ends with its right-hand side
_WEIGHT_BITS = 14
_UPDATE_COUNT = MAX_FEATURE_COUNT  # an index
_RIDGE = 1 << 11
_WARMUP_UPDATES = 256


def create_regressions(count: int) -> np.ndarray:
    """Return `count` regressions whose weights are zero."""
    return np.zeros((count, _STRIDE * _STRIDE), np.int64)


def create_features() -> np.ndarray:
    """Return a buffer for a sample's features, each at most 2^39 in magnitude."""
    return np.zeros(_STRIDE, np.int64)


@jit_inline
def predict_target(regressions: np.ndarray, index: int, features: np.ndarray, feature_count: int) -> int:
    """Return the prediction of regression `index`, in the unit of `features`."""
    total = 0
    for feature in range(feature_count):
        total += regressions[index, feature] * features[feature]
    return clamp_magnitude(total >> _WEIGHT_BITS, 39)


@jit_inline
def update_regression(
    regressions: np.ndarray,
    index: int,
    features: np.ndarray,
    feature_count: int,
    target: int,
    error_scale: int,
    is_best: bool,
) -> None:
    """Add a sample to regression `index`. This overwrites `features`.

    Args:
        regressions: From `create_regressions`.
        index: The regression to update.
        features: The sample's features.
        feature_count: The number of features in use.
        target: The sample's true value, at most 2^39 in magnitude.
        error_scale: The sample's error, which is positive. Its weight is the inverse square of this.
        is_best: Whether to use every sample. Otherwise one in four is used after a warm-up.
    """
    regressions[index, _UPDATE_COUNT] += 1
    update_count = regressions[index, _UPDATE_COUNT]
    if is_best or update_count < _WARMUP_UPDATES or update_count & 3 == 0:
        features[feature_count] = target
        _accumulate_sample(regressions[index], features, feature_count, error_scale, is_best)


@jit_internal
def _accumulate_sample(
    regression: np.ndarray, sample: np.ndarray, feature_count: int, error_scale: int, is_best: bool
) -> None:
    for column in range(feature_count + 1):
        error_scale = max(error_scale, abs(sample[column]) >> 7)
    inverse = (1 << 46) // error_scale
    for column in range(feature_count + 1):
        sample[column] = sample[column] * inverse + (1 << 39) >> 40
    for row in range(feature_count):
        feature = sample[row]
        for column in range(row, feature_count + 1):
            regression[np.uint32(_STRIDE * (row + 1) + column)] += feature * sample[np.uint32(column)]
    update_count = regression[_UPDATE_COUNT]
    if update_count & (255 if is_best else 511) == 0:
        for element in range(_STRIDE, _STRIDE * (feature_count + 1)):
            regression[element] -= regression[element] >> 2
    if update_count < _WARMUP_UPDATES or update_count & (3 if is_best else 31) == 0:
        for row in range(feature_count):  # one Gauss-Seidel iteration
            remainder = regression[_STRIDE * (row + 1) + feature_count] << _WEIGHT_BITS
            for column in range(feature_count):
                if column != row:
                    element = _STRIDE * (min(row, column) + 1) + max(row, column)
                    remainder -= regression[np.uint32(element)] * regression[column]
            diagonal = regression[_STRIDE * (row + 1) + row] + _RIDGE
            regression[row] = clamp_magnitude(remainder // diagonal, _WEIGHT_BITS + 4)
