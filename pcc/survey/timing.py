"""GPS time, coded as a number of pulse periods since the previous point and a remainder."""

import numpy as np

from pcc.jit import jit_no_alloc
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

BLOCK_ROWS = 1 << 12  # rows that share a pulse period
UNIT_PERIOD, MAX_PERIOD = 1 << 16, 1 << 50  # periods have 16 fractional bits
NEW_LINE = -1  # the pulse step of a point that does not continue the scan line
_MAX_INTERVAL = 1 << 44
_SPECTRUM_SIZE = 1 << 16


def estimate_periods(times: np.ndarray) -> np.ndarray:
    """Return the pulse period of each block of `times`. Any period decodes correctly."""
    periods = [UNIT_PERIOD]
    for start in range(0, len(times), BLOCK_ROWS):
        intervals = np.diff(times[start : start + BLOCK_ROWS])
        intervals = intervals[(intervals > 0) & (intervals < MAX_PERIOD >> 17)]
        candidates = [periods[-1], UNIT_PERIOD, *_list_period_candidates(intervals)]
        periods.append(min(candidates, key=lambda period: _estimate_bits(intervals, period)))
    return np.array(periods[1:], np.int64)


def _list_period_candidates(intervals: np.ndarray) -> list[int]:
    """Return a short interval, and the spectral peaks that reveal the period of a thinned survey."""
    if len(intervals) < 16:
        return []
    estimates = [float(np.quantile(intervals, 0.1, method="lower"))]
    short_intervals = intervals[intervals < _SPECTRUM_SIZE // 8]
    if len(short_intervals) >= 16 and np.median(intervals) > 1.5 * estimates[0]:
        spectrum = np.fft.rfft(np.bincount(short_intervals), _SPECTRUM_SIZE).real
        first_bin = int(np.argmax(spectrum < 0)) + 1  # skips the lobe around frequency 0
        peaks = spectrum[first_bin:]
        if len(peaks):
            bins = np.argmax(peaks), np.argmax(peaks >= 0.8 * peaks.max())
            estimates += [_SPECTRUM_SIZE / (first_bin + int(peak_bin)) for peak_bin in bins]
    candidates = []
    for period in estimates:
        for max_count in (2, 8, 64, 1024):
            counts = np.rint(intervals / period)
            is_inlier = (counts > 0) & (counts <= max_count) & (np.abs(intervals / period - counts) < 0.35)
            if np.count_nonzero(is_inlier) >= len(intervals) // 4:
                period = int(intervals[is_inlier].sum()) / counts[is_inlier].sum()
        candidates.append(min(max(round(period * UNIT_PERIOD), UNIT_PERIOD), MAX_PERIOD))
    return candidates


def _estimate_bits(intervals: np.ndarray, period: int) -> int:
    """Return the order-0 cost of `intervals` when, as in the coder, only leading bits are modeled."""
    counts = ((intervals << 16) + period // 2) // period
    bits = 0.0
    for values in (counts - 1, intervals - (counts * period + (1 << 15) >> 16)):
        raw_bits = np.maximum(np.frexp(values)[1] - 2, 0)
        histogram = np.bincount(8 * raw_bits + np.sign(values) * (np.abs(values) >> raw_bits) + 3)
        histogram = histogram[histogram > 0]
        bits += raw_bits.sum() - (histogram * np.log2(histogram / len(values))).sum()
    return round(bits / 32)  # near ties keep the previous period, which costs one byte


@jit_no_alloc
def code_times(
    model: Model,
    times: np.ndarray,
    max_time: int,
    periods: np.ndarray,
    returns: np.ndarray,
    pulse_steps: np.ndarray,
) -> None:
    """Encode or decode `times`, and fill `pulse_steps`.

    Args:
        model: An untrained model.
        times: The padded column.
        max_time: The largest time.
        periods: The pulse period of each block.
        returns: 16 * return number + number of returns, for each row.
        pulse_steps: Receives the number of pulses since the previous row, or NEW_LINE.
    """
    is_best = has_extra_contexts(model)
    mean_count, mean_error, phase = 256, 256, 0  # with 8 fractional bits
    count_history = error_history = repeat_history = 0
    line_pulses, previous_line_pulses, previous_gap, run_length = 0, 1, 0, 0
    for row in range(PADDING, len(times)):
        interval, period = times[row] - times[row - 1], periods[(row - PADDING) // BLOCK_ROWS]
        pair = returns[row] << 8 | returns[row - 1]
        contexts = (4 * pair, 4 * (repeat_history & 255), 4 * min(run_length, 255), 4 * returns[row])
        select_contexts(model, 1, contexts)
        if is_best:
            select_contexts(model, 5, (0, 4 * (repeat_history & 7), 4 * (count_history & 255), 0))
            select_contexts(model, 9, (4 * (pair << 8 | returns[row - 2]), 0, 0, 0))
        is_new = code_symbol(model, int(interval != 0), 1, 0)
        repeat_history, run_length = (2 * repeat_history + is_new) & 0xFFFF, 0 if is_new else run_length + 1
        if not is_new:
            times[row], pulse_steps[row] = times[row - 1], 0
            continue

        progress = min(32 * line_pulses // previous_line_pulses, 40)
        level = compute_log2(mean_count) >> 7
        select_contexts(
            model,
            1,
            (
                4 * (count_history & 0xFFFF) + 1,
                4 * (progress << 8 | level >> 1) + 1,
                4 * pair + 1,
                4 * (level << 8 | count_history & 255) + 1,
            ),
        )
        if is_best:
            remaining = quantize_signed(previous_line_pulses - line_pulses)
            select_contexts(
                model,
                5,
                (
                    4 * count_history + 1,
                    4 * (remaining << 8 | level) + 1,
                    4 * (error_history & 0xFFFF) + 1,
                    1,
                ),
            )
            select_contexts(
                model,
                9,
                (
                    4 * (count_history >> 8 & 0xFFFF) + 1,
                    4 * (count_history & 0xFFFFFF) + 1,
                    4 * (remaining << 8 | get_bit_length(previous_gap)) + 1,
                    4 * level + 1,
                ),
            )
        count = ((min(max(interval, 0), _MAX_INTERVAL) << 16) + period // 2) // period
        count = min(max(code_integer(model, count, 256, mean_count - 256), 0), (1 << 61) // period)

        size = get_bit_length(count)
        expected = (count * period >> 8) + (phase if size < 8 else 0)
        fraction = (expected + 128 & 255) >> 5
        select_contexts(
            model,
            1,
            (
                4 * size + 2,
                4 * (fraction << 8 | error_history & 255) + 2,
                4 * ((error_history & 0xFFFF) << 4 | min(count, 15)) + 2,
                4 * ((min(count, 63) << 8 | get_bit_length(period)) << 3 | fraction) + 2,
            ),
        )
        if is_best:
            select_contexts(
                model,
                5,
                (4 * error_history + 2, 4 * (error_history & 0xFFFFFF) + 2, 4 * pair + 2, 4 * fraction + 2),
            )
            center = times[row - 1] + (expected + 128 >> 8)
            select_contexts(
                model,
                9,
                (
                    4 * ((center & 3) << 3 | fraction) + 2,
                    4 * (quantize_signed(phase >> 4) << 3 | fraction) + 2,
                    4 * (error_history >> 8 & 0xFFFF) + 2,
                    4 * ((count_history & 255) << 16 | size << 8 | error_history & 255) + 2,
                ),
            )
        interval = code_integer(model, interval, expected, mean_error)
        times[row] = min(max(times[row - 1] + interval, 0), max_time)

        error = clamp_magnitude((clamp_magnitude(interval, 50) << 8) - expected, 40)
        is_locked = size < 8 and abs(error) < period >> 9
        phase = (error >> 2) - error if is_locked else 0
        mean_error += min(abs(error), 4 * mean_error + 256) - mean_error >> 4
        error_history = (error_history << 8 | quantize_signed(error + 64 >> 7)) & 0xFFFFFFFF
        count_history = (count_history << 8 | compute_log2(count) >> 7) & 0xFFFFFFFF
        count = min(count, 1 << 30)
        if interval < 0 or count << 8 > 10 * mean_count + 4096:
            pulse_steps[row] = NEW_LINE
            line_pulses, previous_line_pulses, previous_gap = 0, line_pulses + 1, count
        else:
            pulse_steps[row] = min(count, 1 << 20)
            line_pulses += count
        mean_count = max(mean_count + (min(count << 8, 4 * mean_count) - mean_count >> 4), 256)
