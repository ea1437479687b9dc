"""A predictive model for a channel in row order, which for a scan is the order of acquisition."""

import numpy as np

from pcc.entropy.mixing import (
    RESIDUAL_STATE_COUNT,
    code_mixed_bit,
    code_residual,
    create_context_states,
    quantize_magnitude,
)
from pcc.jit import jit_inline, jit_no_alloc

MAX_LAG = 4096
_PREDICTOR_COUNT = 9
_REPEAT_CONTEXTS = RESIDUAL_STATE_COUNT  # the index of the first context of the repeat flag
_REPEATED, _TYPICAL = 0, 4  # residual contexts: a repeated value, and a typical residual


def find_best_lag(values: np.ndarray) -> int:
    """Return the distance above 1 to the most similar earlier row, such as an image width or laser count."""
    lags = np.arange(2, min(max(len(values) // 8, 3), MAX_LAG))
    if len(values) < 4:
        return 2
    rows = np.linspace(lags[-1], len(values) - 1, 192).astype(np.int64)
    delta_bits = np.frexp(np.abs(values[rows - lags[:, None]] - values[rows]).astype(np.float32))[1]
    return int(lags[delta_bits.sum(axis=1).argmin()])


class SequentialPredictor:
    """Codes the channels of one block in turn. Each channel's residuals are context for the next."""

    def __init__(self, row_count: int) -> None:
        self.residuals, self.residual_contexts = np.zeros(row_count), np.full(row_count, _TYPICAL, np.uint8)

    def code_channel(
        self,
        coder: tuple[np.ndarray, np.ndarray],
        values: np.ndarray,
        max_value: int,
        lag: int,
        min_value: int = 0,
        ranges: np.ndarray | None = None,
    ) -> None:
        """Encode or decode `values` in place.

        For a coordinate, `values + min_value` is relative to the sensor, and is also predicted in proportion
        to `ranges`, the norm of the axes that are already coded.
        """
        ranges = np.empty(0) if ranges is None else ranges
        context_states, scratch = (
            create_context_states(_REPEAT_CONTEXTS + 3 * 256),
            np.zeros((2, _PREDICTOR_COUNT)),
        )
        _code_sequence(
            *coder,
            context_states,
            values,
            max_value,
            lag,
            float(min_value),
            ranges,
            self.residuals,
            self.residual_contexts,
            scratch,
        )


@jit_inline
def _compute_median(a: float, b: float, c: float) -> float:
    return max(min(a, b), min(max(a, b), c))


@jit_inline
def _compute_slope(values: np.ndarray, min_value: float, ranges: np.ndarray, row: int) -> float:
    return (values[row] + min_value) / ranges[row] if ranges[row] else 0.0


@jit_no_alloc
def _code_sequence(
    state: np.ndarray,
    buffer: np.ndarray,
    context_states: np.ndarray,
    values: np.ndarray,
    max_value: int,
    lag: int,
    min_value: float,
    ranges: np.ndarray,
    residuals: np.ndarray,
    residual_contexts: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Blend simple predictions of the delta from the last value, weighted by their recent errors."""
    predictions, prediction_errors = scratch[0], scratch[1]
    last, repeat_history = 0, 0
    last_delta = older_delta = mean_delta = slope_delta = older_slope_delta = mean_slope_delta = (
        covariance
    ) = variance = 0.0
    fast_level = slow_level = 0.0  # fast and slow moving averages of the log residual magnitude
    for row in range(len(values)):
        lag_row, previous_context = max(row - lag, 0), min(residual_contexts[row], 15)
        lag_value = values[lag_row] if lag_row < row else 0
        diagonal_value = values[lag_row - 1] if lag_row else lag_value
        equality_context = (lag_value == last) + 2 * (lag_value == diagonal_value)
        contexts = (
            _REPEAT_CONTEXTS + (repeat_history & 255),
            _REPEAT_CONTEXTS + 256 + 16 * (repeat_history & 15) + previous_context,
            _REPEAT_CONTEXTS + 512 + 4 * min(int(fast_level), 63) + equality_context,
        )
        is_repeat = code_mixed_bit(state, buffer, context_states, contexts, int(values[row] == last))
        repeat_history = (2 * repeat_history + is_repeat) & 255
        if is_repeat:
            values[row], residuals[row], residual_contexts[row] = last, 0.0, _REPEATED
            continue

        predictions[1], predictions[2], predictions[3] = last_delta, mean_delta, -last_delta
        predictions[4], predictions[5] = lag_value - last, lag_value - diagonal_value
        predictions[6] = mean_delta + residuals[row] * covariance / (variance + 1)
        predictions[7] = predictions[8] = 0.5 * mean_delta
        slope = 0.0
        if len(ranges) and row:
            slope = _compute_slope(values, min_value, ranges, row - 1)
            predictions[7] = ranges[row] * (slope + mean_slope_delta) - min_value - last
            predictions[8] = (
                ranges[row] * _compute_slope(values, min_value, ranges, lag_row) - min_value - last
            )
        total = prediction = 0.0
        for index in range(_PREDICTOR_COUNT):
            weight = 1 / (prediction_errors[index] * prediction_errors[index] + 0.1)
            total += weight * weight
            prediction += weight * weight * predictions[index]
        prediction /= total

        level = int(0.5 * (fast_level + slow_level) + 0.5)
        disagreement = min(
            max(
                quantize_magnitude(abs(predictions[7] - prediction) + abs(prediction - mean_delta))
                - level
                + 14
                >> 1,
                0,
            ),
            15,
        )
        trend = min(max(int(fast_level - slow_level + 8), 0), 15)
        first_context, second_context = 16 * previous_context + min(level >> 1, 15), 16 * disagreement + trend
        value = code_residual(
            state,
            buffer,
            context_states,
            values[row],
            max_value,
            last + prediction,
            level,
            first_context,
            second_context,
        )

        delta = float(value - last)
        residual = delta - prediction
        for index in range(_PREDICTOR_COUNT):
            # Clamp the error, so that one depth discontinuity does not dominate the average.
            prediction_error = min(abs(delta - predictions[index]), 8 * prediction_errors[index] + 4)
            prediction_errors[index] += (prediction_error - prediction_errors[index]) * 0.125
        outlier_weight = 1 / (1 + (residuals[row] * residuals[row]) / (16 * variance + 1))
        covariance += (outlier_weight * residuals[row] * (delta - mean_delta) - covariance) * 0.06
        variance += (outlier_weight * residuals[row] * residuals[row] - variance) * 0.06
        mean_delta += (_compute_median(delta, last_delta, older_delta) - mean_delta) * 0.25
        older_delta, last_delta, residual_level = last_delta, delta, quantize_magnitude(abs(residual))
        values[row] = last = value
        if len(ranges) and row:
            new_slope_delta = _compute_slope(values, min_value, ranges, row) - slope
            mean_slope_delta += (
                _compute_median(new_slope_delta, slope_delta, older_slope_delta) - mean_slope_delta
            ) * 0.25
            older_slope_delta, slope_delta = slope_delta, new_slope_delta
        residuals[row], residual_contexts[row] = (
            residual,
            min(max(_TYPICAL + (residual_level - level >> 1), 1), 15),
        )
        fast_level += (residual_level - fast_level) * 0.3
        slow_level += (residual_level - slow_level) * 0.05
