"""The fields other than time and position, predicted from neighbors and from the fields before them."""

import numpy as np

from pcc.jit import jit_inline, jit_no_alloc
from pcc.survey.model import (
    PADDING,
    Model,
    clamp_magnitude,
    code_flag,
    code_integer,
    code_symbol,
    compute_log2,
    get_bit_length,
    has_extra_contexts,
    quantize_signed,
    select_contexts,
)
from pcc.survey.regression import create_features, create_regressions, predict_target, update_regression

_CLASS_COUNT = 8
_LONG_RUN = 48  # equal values after which the small model first codes whether the run continues


class FieldCoder:
    """Encodes or decodes the fields of a chunk in turn, and keeps what each tells about the next.

    Args:
        xyz: The (3, N) padded coordinates.
        returns: 16 * return number + number of returns, for each row.
    """

    def __init__(self, xyz: np.ndarray, returns: np.ndarray) -> None:
        self._xyz, self._returns = xyz, returns
        self._labels = np.zeros_like(returns)  # a hash of the categorical fields so far
        self._reference, self._reference_bits = np.zeros_like(returns), 0  # the last numeric field
        self._residuals = [np.zeros_like(returns), np.zeros_like(returns)]  # of the last two, the newer first

    def code_categories(
        self, model: Model, symbols: np.ndarray, max_symbol: int, neighbors: np.ndarray
    ) -> None:
        """Code the padded column `symbols`, whose values in [0, `max_symbol`] have no order."""
        _code_categories(
            model, symbols, max_symbol, neighbors, self._xyz, self._returns, self._labels, self._reference
        )

    def code_numbers(
        self, model: Model, values: np.ndarray, max_value: int, neighbors: np.ndarray, has_repeats: bool
    ) -> None:
        """Code the padded column `values`. With `has_repeats`, a flag marks copies of the nearest value."""
        residuals = np.zeros_like(values)
        excess_bits = self._reference_bits - max_value.bit_length()
        _code_numbers(
            model,
            values,
            max_value,
            has_repeats,
            neighbors,
            self._xyz,
            self._returns,
            self._labels,
            (self._reference, *self._residuals, residuals),
            min(max(excess_bits, -8), 40) if abs(excess_bits) > 1 else 0,
            create_regressions(_CLASS_COUNT),
            create_features(),
            np.zeros((_CLASS_COUNT, 2), np.int64),
        )
        self._reference, self._reference_bits = values, max_value.bit_length()
        self._residuals = [residuals, self._residuals[0]]


@jit_inline
def _quantize_distance(xyz: np.ndarray, row: int, neighbor: int) -> int:
    return get_bit_length(abs(xyz[0, row] - xyz[0, neighbor]) + abs(xyz[1, row] - xyz[1, neighbor]))


@jit_inline
def _subtract_values(first: int, second: int) -> int:
    return clamp_magnitude(first - second, 30) << 8


@jit_no_alloc
def _code_categories(
    model: Model,
    symbols: np.ndarray,
    max_symbol: int,
    neighbors: np.ndarray,
    xyz: np.ndarray,
    returns: np.ndarray,
    labels: np.ndarray,
    reference: np.ndarray,
) -> None:
    is_best, ground, run_length = has_extra_contexts(model), 0, 0
    for row in range(PADDING, len(symbols)):
        near, far, height = neighbors[row, 0], neighbors[row, 1], xyz[2, row]
        previous, nearest, label = symbols[row - 1], symbols[near], labels[row]
        nearest_two = nearest << 8 | symbols[far]
        nearest_three = nearest_two << 8 | symbols[neighbors[row, 2]]
        rise = quantize_signed(height - xyz[2, near])
        ground = min(height, ground + (height - ground + 31 >> 5))
        if run_length >= _LONG_RUN and not is_best:
            context = rise >> 2 << 2 | 2 * (returns[row] == 0) | (nearest == previous)
            if not code_flag(
                model, int(symbols[row] != previous), context, 3 * get_bit_length(run_length) >> 2
            ):
                symbols[row], run_length = previous, run_length + 1
                continue
        clearance = compute_log2(height - ground) >> 7
        select_contexts(
            model,
            1,
            (
                nearest_three,
                (rise << 8 | nearest) << 1 | (label == labels[near]),
                (label << 8 | previous) << 2 | 2 * (run_length >= _LONG_RUN) | (label == labels[row - 1]),
                (clearance << 8 | returns[row]) << 8 | previous * (clearance == 0),
            ),
        )
        if is_best:
            distance, far_rise = _quantize_distance(xyz, row, near), quantize_signed(height - xyz[2, far])
            previous_three = (previous << 8 | symbols[row - 2]) << 8 | symbols[row - 3]
            select_contexts(
                model,
                5,
                (
                    nearest_three << 8 | symbols[neighbors[row, 3]],
                    distance << 16 | nearest_two,
                    far_rise << 8 | symbols[far],
                    quantize_signed(height - xyz[2, row - 1]) << 8 | previous,
                ),
            )
            select_contexts(
                model,
                9,
                (
                    previous_three,
                    compute_log2(reference[row]) >> 6 << 8 | nearest,
                    (returns[row] << 8 | returns[near]) << 8 | nearest,
                    (compute_log2(run_length) >> 7) << 8 | previous,
                ),
            )
        symbols[row] = code_symbol(model, symbols[row], max_symbol, previous << 8 | nearest)
        run_length = run_length + 1 if symbols[row] == previous else 0
    for row in range(PADDING, len(symbols)):
        labels[row] = (labels[row] * 37 + symbols[row]) & 0xFFFFFF


@jit_no_alloc
def _code_numbers(
    model: Model,
    values: np.ndarray,
    max_value: int,
    has_repeats: bool,
    neighbors: np.ndarray,
    xyz: np.ndarray,
    returns: np.ndarray,
    labels: np.ndarray,
    columns: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    reference_shift: int,
    regressions: np.ndarray,
    features: np.ndarray,
    class_statistics: np.ndarray,
) -> None:
    reference, reference_residuals, older_residuals, residuals = columns
    is_best = has_extra_contexts(model)
    feature_count = 15 if is_best else 8
    left_shift, right_shift = max(-reference_shift, 0), max(reference_shift, 0)
    run_length = previous_run_length = mean_error = x_gradient = y_gradient = energy = 0
    for row in range(PADDING, len(values)):
        near, far, pulse_returns = neighbors[row, 0], neighbors[row, 1], returns[row]
        base, distance = values[near], _quantize_distance(xyz, row, near)
        reference_change = _subtract_values(reference[row], reference[near])
        features[0] = _subtract_values(values[far], base)
        features[1] = _subtract_values(values[neighbors[row, 2]], base)
        features[2] = _subtract_values(values[neighbors[row, 3]], base)
        spread = (abs(features[0]) + abs(features[1]) + abs(features[2])) // 3
        if has_repeats:
            run_size = compute_log2(run_length) >> 7
            agreement = 4 * (features[0] == 0) + 2 * (features[1] == 0) + (features[2] == 0)
            for slot in range(1, len(model[3]), 4):
                select_contexts(
                    model,
                    slot,
                    (
                        ~(distance << 8 | agreement),
                        ~(get_bit_length(reference_change) << 1 | (older_residuals[row] == 0)),
                        ~(run_size << 8 | get_bit_length(previous_run_length)),
                        ~(get_bit_length(spread) << 1 | (labels[row] == labels[near])),
                    ),
                )
            if not code_symbol(model, int(values[row] != base), 1, 0):
                values[row], run_length = base, run_length + 1
                continue
            run_length, previous_run_length = 0, run_length

        value_class = (
            4 * (returns[near] == 0) + 2 * (pulse_returns < 16) + (pulse_returns >> 4 >= pulse_returns & 15)
        )
        reference_residual = reference_residuals[row] >> right_shift << left_shift
        features[3] = _subtract_values(class_statistics[value_class, 0] >> 4, base)
        features[4] = clamp_magnitude(reference_residual, 38)
        features[5] = older_residuals[row] if reference_shift == 0 else 0
        features[6] = _subtract_values(values[row - 1], base)
        # A scan angle is linear in the position, with a gradient that differs between flight lines.
        x_change = clamp_magnitude(xyz[0, row] - xyz[0, near], 20)
        y_change = clamp_magnitude(xyz[1, row] - xyz[1, near], 20)
        features[7] = gradient_prediction = x_gradient * x_change + y_gradient * y_change >> 12
        if is_best:
            features[8] = class_statistics[value_class, 1]
            features[9] = clamp_magnitude(xyz[2, row] - xyz[2, near], 24) << 4
            features[10] = clamp_magnitude(reference_change >> right_shift << left_shift, 38)
            features[11] = _subtract_values(values[row - 2], base)
            features[12] = residuals[near]
            features[13] = residuals[row - 1]
            features[14] = (features[0] + features[1]) * (distance - _quantize_distance(xyz, row, far)) >> 7
        prediction = predict_target(regressions, value_class, features, feature_count)
        local_error = abs(residuals[near]) + abs(residuals[far]) >> 1
        expected_error = local_error + spread + mean_error + class_statistics[value_class, 1] >> 2
        predicted_value = base + (prediction >> 8)
        reference_size, error_size = (
            compute_log2(reference_residuals[row] >> 7) >> 7,
            get_bit_length(expected_error),
        )
        select_contexts(
            model,
            1,
            (
                pulse_returns << 8 | returns[near],
                reference_size << 8 | error_size,
                distance << 8 | get_bit_length(spread),
                compute_log2(predicted_value) >> 6 << 8 | value_class & 3,
            ),
        )
        if is_best:
            select_contexts(
                model,
                5,
                (
                    labels[row] << 8 | value_class,
                    quantize_signed(prediction >> 7) << 8 | (reference_change == 0) << 7 | min(distance, 7),
                    get_bit_length(local_error) << 8 | get_bit_length(mean_error),
                    get_bit_length(older_residuals[row] >> 7) << 8 | reference_size,
                ),
            )
            select_contexts(
                model,
                9,
                (
                    compute_log2(reference[row]) >> 6 << 8 | value_class & 3,
                    quantize_signed(xyz[2, row] - xyz[2, near]) << 8 | value_class,
                    predicted_value >> max(get_bit_length(max_value) - 8, 0),
                    quantize_signed(features[0] - prediction >> 8) << 8 | quantize_signed(prediction >> 8),
                ),
            )
        value = base + code_integer(model, values[row] - base, prediction, expected_error)
        values[row] = value = min(max(value, 0), max_value)

        target = _subtract_values(value, base)
        residuals[row] = residual = clamp_magnitude(target - prediction, 38)
        error_scale = (abs(residual) >> 1) + expected_error + 128
        update_regression(regressions, value_class, features, feature_count, target, error_scale, is_best)
        distance_squared = x_change * x_change + y_change * y_change
        energy += distance_squared - (energy >> 1)
        step = (clamp_magnitude(target - gradient_prediction, 30) << 24) // (energy + 64)
        x_gradient = clamp_magnitude(x_gradient + (step * x_change >> 12), 28)
        y_gradient = clamp_magnitude(y_gradient + (step * y_change >> 12), 28)
        mean_error += abs(residual) - mean_error >> 3
        class_statistics[value_class, 0] += value - (class_statistics[value_class, 0] >> 4)
        class_statistics[value_class, 1] += abs(residual) - class_statistics[value_class, 1] >> 4
