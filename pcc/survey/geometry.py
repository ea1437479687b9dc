"""Coordinates in acquisition order: z from the earlier returns, then x and y from the pulse's ray.

A point's horizontal displacement is the scanner's motion, which is proportional to the number of pulses, plus
its change in height times the slope of the ray. Displacements and errors have 8 fractional bits.
"""

import numpy as np

from pcc.jit import jit_inline, jit_internal, jit_no_alloc
from pcc.survey.model import (
    PADDING,
    Model,
    clamp_magnitude,
    code_integer,
    code_symbol,
    compute_log2,
    get_bit_length,
    has_extra_contexts,
    quantize_signed,
    select_contexts,
)
from pcc.survey.regression import create_features, create_regressions, predict_target, update_regression
from pcc.survey.timing import NEW_LINE

MAX_COORDINATE = (1 << 32) - 1
_MAX_INFERRED_STEP = 16
_HEIGHT_CLASS_COUNT, _MOTION_CLASS_COUNT = 17, 5
_SAME_PULSE, _NEXT_PULSE, _LATER_PULSE, _LINE_START, _AFTER_LINE_START = range(_MOTION_CLASS_COUNT)
# The rows of the tracker, whose columns are x, y, z and the pulse count. The first three are displacement
# sums over the last pulse and over about 4 and 16 pulses, and the next three are their extrapolations.
_WINDOW_COUNT, _TRAVEL = 3, 3
_SLOPE, _SLOPE_LAG, _ERROR, _OLDER_ERROR, _NOISE, _RESIDUAL, _LINE_ORIGIN, _LINE_SHIFT = range(6, 14)


def code_heights(
    model: Model, heights: np.ndarray, max_height: int, returns: np.ndarray, pulse_steps: np.ndarray
) -> None:
    """Encode or decode the padded column `heights`. The other arguments are those of `code_times`."""
    regressions = create_regressions(_HEIGHT_CLASS_COUNT)
    class_statistics = np.zeros((_HEIGHT_CLASS_COUNT, 2), np.int64)
    _code_heights(
        model, heights, max_height, returns, pulse_steps, regressions, create_features(), class_statistics
    )


def code_positions(
    model: Model,
    xyz: np.ndarray,
    max_values: np.ndarray,
    returns: np.ndarray,
    pulse_steps: np.ndarray,
    has_pulse_times: bool,
) -> None:
    """Encode or decode x and y.

    Args:
        model: An untrained model.
        xyz: The (3, N) padded coordinates, whose z is known.
        max_values: The largest coordinate on each axis.
        returns: 16 * return number + number of returns, for each row.
        pulse_steps: The number of pulses since the previous row, or NEW_LINE.
        has_pulse_times: If false, `pulse_steps` only marks new pulses, and their steps are coded here.
    """
    regressions, tracker = create_regressions(2 * _MOTION_CLASS_COUNT), np.zeros((14, 4), np.int64)
    _code_positions(
        model, xyz, max_values, returns, pulse_steps, has_pulse_times, regressions, create_features(), tracker
    )


@jit_inline
def _subtract_coordinates(first: int, second: int) -> int:
    return clamp_magnitude(first - second, 22) << 8


@jit_no_alloc
def _code_heights(
    model: Model,
    heights: np.ndarray,
    max_height: int,
    returns: np.ndarray,
    pulse_steps: np.ndarray,
    regressions: np.ndarray,
    features: np.ndarray,
    class_statistics: np.ndarray,
) -> None:
    is_best = has_extra_contexts(model)
    feature_count = 12 if is_best else 7
    last = older_last = oldest_last = first = older_first = ground = canopy = 0
    error = older_error = mean_error = 0
    for row in range(PADDING, len(heights)):
        previous, step, pulse_returns = heights[row - 1], pulse_steps[row], returns[row]
        is_first, is_last = pulse_returns < 16, pulse_returns >> 4 >= pulse_returns & 15
        follows_last = returns[row - 1] >> 4 >= returns[row - 1] & 15
        height_class = 16 if step == NEW_LINE else 8 * (step == 0) + 4 * is_first + 2 * is_last + follows_last
        features[0] = _subtract_coordinates(last, previous)
        features[1] = _subtract_coordinates(first, previous)
        features[2] = _subtract_coordinates(older_last, last)
        features[3] = _subtract_coordinates(older_first, first)
        features[4] = _subtract_coordinates(ground, previous)
        features[5] = _subtract_coordinates(oldest_last, older_last)
        features[6] = class_statistics[height_class, 0]
        if is_best:
            features[7] = _subtract_coordinates(heights[row - 2], previous)
            features[8] = _subtract_coordinates(heights[row - 3], previous)
            features[9] = _subtract_coordinates(heights[row - 4], previous)
            features[10] = _subtract_coordinates(canopy, previous)
            features[11] = clamp_magnitude(features[2], 12) * min(max(step, 0), 8)
        prediction = predict_target(regressions, height_class, features, feature_count)
        expected_error = (abs(error) + mean_error + class_statistics[height_class, 1]) // 3
        clearance = quantize_signed(previous + (prediction >> 8) - ground)
        error_size, older_size = get_bit_length(error >> 8), get_bit_length(older_error >> 8)
        select_contexts(
            model,
            1,
            (
                (pulse_returns << 8 | returns[row - 1]) << 1 | (step == 0),
                height_class << 8 | clearance,
                (error_size << 8 | older_size) << 1 | (pulse_returns == 0),
                (get_bit_length(step) << 8 | compute_log2(mean_error) >> 8) << 1 | (step == 0),
            ),
        )
        if is_best:
            next_returns = returns[min(row + 1, len(heights) - 1)]
            select_contexts(
                model,
                5,
                (
                    height_class << 8 | quantize_signed(features[0] - prediction >> 8),
                    height_class << 8 | quantize_signed(features[1] - prediction >> 8),
                    height_class << 8 | quantize_signed(features[2] >> 8),
                    pulse_returns << 8 | next_returns,
                ),
            )
            select_contexts(
                model,
                9,
                (
                    height_class << 8 | compute_log2(prediction >> 8) >> 6,
                    quantize_signed(error >> 8) << 8 | quantize_signed(older_error >> 8),
                    (compute_log2(previous - ground) >> 6) << 8 | height_class,
                    quantize_signed(features[10] - prediction >> 8) << 8 | height_class,
                ),
            )
        height = previous + code_integer(model, heights[row] - previous, prediction, expected_error)
        heights[row] = height = min(max(height, 0), max_height)

        target = _subtract_coordinates(height, previous)
        older_error, error = error, target - prediction
        error_scale = abs(error) + (expected_error >> 2) + 256
        update_regression(regressions, height_class, features, feature_count, target, error_scale, is_best)
        mean_error += abs(error) - mean_error >> 3
        class_statistics[height_class, 0] += target - class_statistics[height_class, 0] >> 4
        class_statistics[height_class, 1] += abs(error) - class_statistics[height_class, 1] >> 3
        if is_last:
            oldest_last, older_last, last = older_last, last, height
            ground = min(height, ground + (height - ground + 15 >> 4))
        if is_first:
            older_first, first = first, height
            canopy = max(height, canopy + (height - canopy >> 3))


@jit_inline
def _apply_slope(tracker: np.ndarray, axis: int, height_change: int) -> int:
    return clamp_magnitude(tracker[_SLOPE, axis] * height_change >> 16, 31)


@jit_internal
def _infer_pulse_step(tracker: np.ndarray, xyz: np.ndarray, row: int) -> int:
    """Return the number of pulses that explains the displacement of `row`, or 0 if none does."""
    height_change, pulse_count = _subtract_coordinates(xyz[2, row], xyz[2, row - 1]), tracker[2, 3] + 1
    projection, speed_squared, distance_squared = 0, 1, 0
    for axis in range(2):
        velocity = ((tracker[2, axis] - _apply_slope(tracker, axis, tracker[2, 2])) << 4) // pulse_count
        displacement = _subtract_coordinates(xyz[axis, row], xyz[axis, row - 1])
        displacement = displacement - _apply_slope(tracker, axis, height_change) >> 4
        velocity = clamp_magnitude(velocity, 24)
        projection += velocity * displacement
        speed_squared += velocity * velocity
        distance_squared += displacement * displacement
    step = max((projection + speed_squared // 2) // speed_squared, 1)
    if step > _MAX_INFERRED_STEP:
        return 0
    miss_squared = distance_squared - 2 * step * projection + step * step * speed_squared
    if miss_squared > 16 * speed_squared + 4096 + (height_change >> 6) ** 2:
        return 0
    return step if 8 * miss_squared < speed_squared else 1


@jit_no_alloc
def _code_positions(
    model: Model,
    xyz: np.ndarray,
    max_values: np.ndarray,
    returns: np.ndarray,
    pulse_steps: np.ndarray,
    has_pulse_times: bool,
    regressions: np.ndarray,
    features: np.ndarray,
    tracker: np.ndarray,
) -> None:
    is_best = has_extra_contexts(model)
    feature_count = 11 if is_best else 7
    line_length = step_history = slope_information = covariance = x_variance = 0
    for row in range(PADDING, xyz.shape[1]):
        step, height_change = pulse_steps[row], _subtract_coordinates(xyz[2, row], xyz[2, row - 1])
        if step and not has_pulse_times:
            pair, height_size = returns[row] << 8 | returns[row - 1], get_bit_length(height_change)
            for slot in range(1, len(model[3]), 4):
                history = step_history & (1 << 4 * slot + 4) - 1
                select_contexts(model, slot, (4 * history + 2, 4 * pair + 2, 4 * height_size + 2, 2))
            # Symbol 0 is the next pulse, and symbol 1 is a new line.
            step = _infer_pulse_step(tracker, xyz, row)
            symbol = code_symbol(model, step if step > 1 else 1 - step, _MAX_INFERRED_STEP, 0)
            step = symbol if symbol > 1 else 1 - 2 * symbol
            step_history = (step_history << 4 | min(symbol, 15)) & (1 << 48) - 1
        if step <= 0:
            motion_class = _LINE_START if step else _SAME_PULSE
        else:
            motion_class = (
                _AFTER_LINE_START if line_length < 2 else _NEXT_PULSE if step == 1 else _LATER_PULSE
            )
        for window in range(_WINDOW_COUNT):
            ratio = min((step << 28) // max(tracker[window, 3], 1), 1 << 25) if step > 0 else 0
            for axis in range(3):
                tracker[_TRAVEL + window, axis] = clamp_magnitude(tracker[window, axis] * ratio >> 20, 30)
        range_change = height_change - tracker[_TRAVEL + 1, 2]
        range_size, step_size = compute_log2(range_change >> 8) >> 7, compute_log2(step) >> 7
        step_fraction = (step << 16) // ((step << 8) + (tracker[1, 3] >> 2) + 1) if step > 0 else 0

        x_residual = 0
        for axis in range(2):
            previous = xyz[axis, row - 1]
            ray_shift = _apply_slope(tracker, axis, range_change)
            base = tracker[_TRAVEL + 1, axis] + ray_shift
            if step == NEW_LINE:
                features[0] = _subtract_coordinates(tracker[_LINE_ORIGIN, axis], previous)
                features[1] = tracker[_LINE_SHIFT, axis]
                features[2] = _apply_slope(
                    tracker, axis, _subtract_coordinates(xyz[2, row - 1], tracker[_LINE_ORIGIN, 2])
                )
            else:
                for feature in range(2):
                    window = _TRAVEL + 2 * feature
                    shift = _apply_slope(tracker, axis, height_change - tracker[window, 2])
                    features[feature] = tracker[window, axis] + shift - base
                # The slope changes along the line, by the inverse of the flying height.
                lag = tracker[_SLOPE_LAG, axis] + (tracker[_TRAVEL + 1, axis] >> 8)
                features[2] = clamp_magnitude(range_change * lag >> 17, 32)
            features[3] = tracker[_ERROR, axis]
            features[4] = tracker[_OLDER_ERROR, axis]
            features[5] = clamp_magnitude(x_residual * covariance // (x_variance + 64), 32) if axis else 0
            features[6] = features[0] * step_fraction >> 8
            if is_best:
                features[7] = ray_shift >> 4
                features[8] = tracker[_RESIDUAL, axis]
                features[9] = features[1] * step_fraction >> 8
                features[10] = x_residual if axis else tracker[_RESIDUAL, 1]
            regression = 2 * motion_class + axis
            prediction = base + predict_target(regressions, regression, features, feature_count)
            noise = tracker[_NOISE, axis]
            other_size = compute_log2((x_residual if axis else tracker[_RESIDUAL, 1]) >> 6) >> 7
            noise_size, tag = compute_log2(noise >> 5) >> 7, 4 * motion_class << 8 | axis
            select_contexts(
                model,
                1,
                (
                    range_size << 16 | tag,
                    (other_size << 8 | noise_size >> 1) << 16 | tag,
                    (step_size << 8 | noise_size >> 1) << 16 | tag,
                    (get_bit_length(features[0] >> 7) << 8 | min(line_length, 4)) << 16 | tag,
                ),
            )
            if is_best:
                fraction = (prediction + 128 & 255) >> 5
                select_contexts(
                    model,
                    5,
                    (
                        (quantize_signed(tracker[_RESIDUAL, axis] >> 6) << 8 | fraction >> 2) << 16 | tag,
                        (quantize_signed(x_residual >> 6) << 8 | fraction >> 2) << 16 | tag,
                        (range_size >> 1 << 8 | noise_size) << 16 | tag,
                        (returns[row] << 8 | returns[row - 1]) << 16 | tag,
                    ),
                )
                select_contexts(
                    model,
                    9,
                    (
                        (min(noise_size, 10) << 8 | fraction) << 16 | tag,
                        get_bit_length(features[2] >> 6) << 16 | tag,
                        (step_size << 8 | compute_log2(pulse_steps[row - 1]) >> 8) << 16 | tag,
                        get_bit_length(features[1] >> 6) << 16 | tag,
                    ),
                )
            coordinate = previous + code_integer(model, xyz[axis, row] - previous, prediction, noise)
            xyz[axis, row] = coordinate = min(max(coordinate, 0), max_values[axis])

            displacement = _subtract_coordinates(coordinate, previous)
            residual = clamp_magnitude(displacement - prediction, 30)
            error_scale = abs(residual) + noise + 64
            update_regression(
                regressions, regression, features, feature_count, displacement - base, error_scale, is_best
            )
            lag = tracker[_SLOPE_LAG, axis] + (displacement - _apply_slope(tracker, axis, height_change) >> 8)
            tracker[_SLOPE_LAG, axis] = clamp_magnitude(lag, 24)
            tracker[_OLDER_ERROR, axis] = tracker[_ERROR, axis]
            if step == NEW_LINE:
                tracker[_ERROR, axis] = tracker[_OLDER_ERROR, axis] = tracker[_RESIDUAL, axis] = 0
            else:
                tracker[_ERROR, axis] = clamp_magnitude(displacement - base, 30)
                tracker[_RESIDUAL, axis] = residual
                tracker[_NOISE, axis] += min(abs(residual), 8 * noise + 512) - noise >> 3
            if axis:
                inverse = (1 << 40) // (abs(x_residual) + abs(residual) + 256)
                x_unit, y_unit = x_residual * inverse >> 33, residual * inverse >> 33
                covariance += x_unit * y_unit - (covariance >> 4)
                x_variance += x_unit * x_unit - (x_variance >> 4)
            x_residual = residual

        if step != NEW_LINE:
            slope_information = _update_slopes(tracker, range_change >> 4, slope_information)
        _update_windows(tracker, xyz, row, step, line_length)
        line_length = 0 if step == NEW_LINE else line_length + (step > 0)


@jit_inline
def _update_slopes(tracker: np.ndarray, range_change: int, information: int) -> int:
    """Take one step of recursive least squares on the ray's slopes, and return the new `information`."""
    information += range_change * range_change - (information >> 5)
    noise = tracker[_NOISE, 0] + tracker[_NOISE, 1] >> 4
    error = abs(tracker[_ERROR, 0]) + abs(tracker[_ERROR, 1]) >> 4
    gain = (range_change << 28) // (information + 32 * noise * noise + error * error + 16384)
    for axis in range(2):
        slope = tracker[_SLOPE, axis] + (tracker[_ERROR, axis] * gain + (1 << 15) >> 16)
        tracker[_SLOPE, axis] = clamp_magnitude(slope, 22)
        tracker[_SLOPE_LAG, axis] -= tracker[_SLOPE_LAG, axis] * (range_change * gain) + (1 << 27) >> 28
    return information


@jit_inline
def _update_windows(tracker: np.ndarray, xyz: np.ndarray, row: int, step: int, line_length: int) -> None:
    """Add the displacement of `row` to the sums that estimate the scanner's motion."""
    for column in range(4):
        if column < 3:
            change = _subtract_coordinates(xyz[column, row], xyz[column, row - 1])
        else:
            change = abs(step) << 8
        if step == NEW_LINE and column < 3:
            tracker[_LINE_SHIFT, column] = _subtract_coordinates(
                xyz[column, row], tracker[_LINE_ORIGIN, column]
            )
            tracker[_LINE_ORIGIN, column] = xyz[column, row]
        if step == NEW_LINE and line_length:
            continue
        for window in range(_WINDOW_COUNT):
            total = tracker[window, column]
            if step:  # the first pulse of a line restarts the sums, since the direction may have changed
                total -= total >> 2 * window if line_length else total
            tracker[window, column] = clamp_magnitude(total + change, 36)
