"""Adaptive coding of each row's class, laser and azimuth, in row order. One kernel both writes and reads."""

import numpy as np

from pcc.bitstream.primitives import ByteReader, encode_length_prefixed, encode_varints
from pcc.codecs.range_image.rings import count_substreams, wrap_increment
from pcc.codecs.range_image.scan_order import ScanOrder, find_class_stride
from pcc.entropy import binary
from pcc.entropy.binary import code_bit, get_byte_count
from pcc.entropy.mixing import (
    RESIDUAL_STATE_COUNT,
    code_mixed_bit,
    code_residual,
    create_context_states,
    quantize_magnitude,
)
from pcc.errors import StreamError
from pcc.jit import count_leading_zeros, jit_alloc, jit_inline, jit_internal
from pcc.sensor.indices import ESCAPE, FITTED, NO_RETURN, RingLayout
from pcc.utils.threads import map_parallel

_MAX_STEPS_PER_ROW, _EXTRA_STEPS = (
    24,
    1 << 17,
)  # lasers tested in firing order, which bounds the decoding time
_MAX_GAP = 48  # firings without a return; longer gaps are coded as numbers
_MAX_COLUMNS = 1 << 14
# A phase-locked loop predicts how azimuths are rounded. Its phase is in azimuth steps.
_MAX_PHASE, _SPACING_GAIN = 0.47, 0.003
_ROW_BYTES = 8192  # upper bound of one row's bytes
_TABLE = 4096  # contexts in each table of binary decisions


def encode_row_classes(row_class: np.ndarray, layout: RingLayout) -> bytes:
    if not row_class.any():
        return b""
    candidates = [
        layout.laser_count,
        2 * layout.laser_count,
        layout.azimuth_period,
        *(16 << n for n in range(8)),
    ]
    stride, (state, buffer) = (
        find_class_stride(row_class, candidates),
        binary.create_encoder(2 * len(row_class)),
    )
    _code_row_classes(state, buffer, create_context_states(3 * _TABLE), row_class.copy(), stride)
    return encode_varints([stride]) + binary.finish_stream(state, buffer)


def decode_row_classes(data: bytes, row_count: int) -> np.ndarray:
    row_class = np.full(row_count, FITTED, np.uint8)
    if data:
        if not 2 < (stride := (reader := ByteReader(data)).read_varint()) <= max(row_count, 3):
            raise StreamError(f"the row classes declare stride {stride} for {row_count} rows")
        state, buffer = binary.create_decoder(reader.read_remaining())
        _code_row_classes(state, buffer, create_context_states(3 * _TABLE), row_class, stride)
        binary.check_truncation(state, buffer)
    return row_class


def encode_scan(
    laser: np.ndarray,
    azimuth: np.ndarray,
    rows: np.ndarray,
    order: ScanOrder,
    layout: RingLayout,
    max_substreams: int,
) -> bytes | None:
    """Code the fitted points' lasers and azimuths, or return None if their order is too irregular.

    Args:
        laser: The int32 laser index of each fitted point.
        azimuth: The int32 azimuth index of each.
        rows: The int64 row of each in the file. A row that is not fitted predicts a firing without a return.
        order: From `analyze_scan_order`.
        layout: The lasers' geometry.
        max_substreams: Upper bound of the number of runs of rows that are coded independently.
    """
    columns, data = (laser.copy(), _orient_azimuths(azimuth, order, layout), rows), order.to_bytes()
    for run in _split_rows(len(rows), max_substreams):
        state, buffer = binary.create_encoder(2 * (run.stop - run.start) + _ROW_BYTES)
        if not _code_scan(
            state, buffer, [column[run] for column in columns], order, layout, len(buffer) - _ROW_BYTES
        ):
            return None
        data += encode_length_prefixed(binary.finish_stream(state, buffer))
    return data


def decode_scan(
    reader: ByteReader, rows: np.ndarray, layout: RingLayout, max_substreams: int
) -> tuple[np.ndarray, np.ndarray, ScanOrder]:
    """Return the `laser`, `azimuth` and `order` that `encode_scan` was given."""
    order = ScanOrder.read(reader, layout.laser_count, layout.azimuth_period)
    (laser, azimuth), runs = np.zeros((2, len(rows)), np.int32), _split_rows(len(rows), max_substreams)

    def decode_run(run: slice, data: bytes) -> bool:
        return _code_scan(
            *binary.create_decoder(data), [laser[run], azimuth[run], rows[run]], order, layout, len(data) + 3
        )

    if not all(map_parallel(decode_run, runs, [reader.read_length_prefixed() for _ in runs])):
        raise StreamError(f"the lasers and azimuths of {len(rows)} points are corrupt or truncated")
    return laser, _orient_azimuths(azimuth, order, layout), order


def _split_rows(row_count: int, max_substreams: int) -> list[slice]:
    count = count_substreams(row_count, max_substreams)
    return [slice(index * row_count // count, (index + 1) * row_count // count) for index in range(count)]


def _orient_azimuths(azimuth: np.ndarray, order: ScanOrder, layout: RingLayout) -> np.ndarray:
    """Return a copy that increases along the rings. The mapping is its own inverse."""
    return azimuth.copy() if order.rotation.direction > 0 else np.int32(layout.azimuth_period - 1) - azimuth


def _code_scan(
    state: np.ndarray,
    buffer: np.ndarray,
    columns: list[np.ndarray],
    order: ScanOrder,
    layout: RingLayout,
    byte_limit: int,
) -> bool:
    """`columns` are the lasers, azimuths and rows. Return False past `byte_limit` or _MAX_STEPS_PER_ROW."""
    coder = state, buffer, create_context_states(6 * _TABLE), create_context_states(2 * RESIDUAL_STATE_COUNT)
    limits = layout.laser_count, layout.azimuth_period, byte_limit
    if len(order.firing_order):
        firing = order.firing_order, order.firing_offsets, order.has_repeats
        return _code_firings(*coder, *columns, *limits, order.rotation.spacing, *firing)
    return _code_rings(*coder, *columns, *limits, order.rotation.spacing)


@jit_internal
def _code_flag(
    state: np.ndarray, buffer: np.ndarray, contexts: np.ndarray, first: int, second: int, third: int, bit: int
) -> int:
    return code_mixed_bit(state, buffer, contexts, (first, second, third), bit)


@jit_inline
def _code_frequent_flag(
    state: np.ndarray, buffer: np.ndarray, counters: np.ndarray, context: int, bit: int
) -> int:
    """Code under one adaptive probability, which is faster than mixing. A counter is 22 bits and a count."""
    counter = counters[np.uint64(context)]
    probability, count = (counter >> 10) + (1 << 21), counter & 1023
    bit = code_bit(state, buffer, bit, min(max(probability >> 6, 4), 65532))
    probability += ((bit << 22) - probability) >> 63 - count_leading_zeros(count + 2)
    counters[np.uint64(context)] = (probability - (1 << 21)) << 10 | min(count + 1, 510)
    return bit


@jit_alloc
def _code_row_classes(
    state: np.ndarray, buffer: np.ndarray, contexts: np.ndarray, row_class: np.ndarray, stride: int
) -> None:
    history, column = 0, 0  # the last four classes, two bits each
    for row in range(len(row_class)):
        earlier = 0
        for distance in (stride, stride - 1, stride + 1, 2 * stride):
            earlier = 4 * earlier + (row_class[row - distance] if row >= distance else 0)
        first, second = 4 * earlier + (history & 3), _TABLE + 4 * history + (earlier >> 6)
        third = 2 * _TABLE + 4 * (column & 255) + (earlier >> 6)
        value = FITTED
        if _code_flag(state, buffer, contexts, first, second, third, int(row_class[row] != FITTED)):
            is_escape = int(row_class[row] == ESCAPE)
            is_escape = _code_flag(
                state, buffer, contexts, first + 1024, second + 1024, third + 1024, is_escape
            )
            value = ESCAPE if is_escape else NO_RETURN
        row_class[row], history = value, (4 * history + value) & 255
        column = column + 1 if column + 1 < stride else 0


@jit_inline
def _classify_skip(skipped_rows: int, steps: int) -> int:
    """Compare the rows that are not fitted since the last point with the firings or lasers passed over."""
    return 0 if skipped_rows == 0 else 1 if steps < skipped_rows else 2 if steps == skipped_rows else 3


@jit_inline
def _add_modulo(azimuth: int, increment: int, period: int) -> int:
    total = azimuth + increment
    return total if 0 <= total < period else total % period


@jit_alloc
def _code_rings(
    state: np.ndarray,
    buffer: np.ndarray,
    contexts: np.ndarray,
    residual_contexts: np.ndarray,
    laser: np.ndarray,
    azimuth: np.ndarray,
    rows: np.ndarray,
    laser_count: int,
    period: int,
    byte_limit: int,
    mean_spacing: float,
) -> bool:
    """Code, for each firing along a ring, whether it has a return, and then the azimuth's rounding.

    A point that starts a ring, repeats an azimuth or follows a long gap is a jump, coded as numbers.
    """
    jump_contexts = residual_contexts[RESIDUAL_STATE_COUNT:]
    columns_per_step = min(1 / mean_spacing, _MAX_COLUMNS / period)
    gaps = np.zeros(
        (4, int(period * columns_per_step) + _MAX_GAP + 4), np.int32
    )  # the last ring to miss a column
    counters, level = np.zeros(512, np.int64), min(quantize_magnitude(mean_spacing / 64), 12)
    ring, current_laser, current_azimuth, history, dropout_rate, jumps = 3, 0, 0, 0, 0, 0
    spacing, phase = mean_spacing, 0.0
    for index in range(len(laser)):
        skipped_rows = rows[index] - rows[index - 1] - 1 if index else 0
        increment = wrap_increment(azimuth[index] - current_azimuth, period)
        firings = 1 if increment < 1.5 * spacing + phase else int((increment - phase) / spacing + 0.5)
        is_jump = int(index == 0 or laser[index] != current_laser or increment <= 0 or firings > _MAX_GAP)
        column, step = int(current_azimuth * columns_per_step) + 1, 0
        while True:
            above = 0
            for offset in range(3):
                above = 2 * above + (
                    gaps[np.uint32((ring - 1) & 3), np.uint32(column + step + offset)] == ring - 1
                )
            for distance in range(2, 4):
                is_missing = (
                    gaps[np.uint32((ring - distance) & 3), np.uint32(column + step + 1)] == ring - distance
                )
                above = 2 * above + is_missing
            is_present, density = (
                int(firings == step + 1 and not is_jump),
                64 - count_leading_zeros(dropout_rate >> 1 | 1),
            )
            if history & 3 == 0 and skipped_rows == 0:
                context = 256 + 16 * (above >> 1) + density
                is_present = _code_frequent_flag(state, buffer, counters, context, is_present)
            else:
                second = _TABLE + 4 * above + (history & 3)
                third = 2 * _TABLE + 256 * _classify_skip(skipped_rows, step) + 16 * min(step, 15) + density
                is_present = _code_flag(state, buffer, contexts, history, second, third, is_present)
            history, step = 2 * history & 255 | 1 - is_present, step + 1
            dropout_rate += ((1 - is_present) * 65535 - dropout_rate) >> 5
            if is_present or step == _MAX_GAP:
                is_jump = 1 - is_present
                break
            gaps[np.uint32(ring & 3), np.uint32(column + step)] = ring
            if step == 1 and _code_flag(
                state,
                buffer,
                contexts,
                3 * _TABLE + (jumps & 15),
                3 * _TABLE + 16 + above,
                4 * _TABLE + history,
                is_jump,
            ):
                is_jump = 1
                break
        jumps = 2 * jumps & 15 | is_jump
        if is_jump:
            new_laser = code_residual(
                state, buffer, jump_contexts, laser[index], laser_count - 1, float(current_laser), 0, jumps, 0
            )
            is_new_ring, margin = int(new_laser != current_laser), period >> 3
            increment = (
                code_residual(
                    state,
                    buffer,
                    jump_contexts,
                    increment + margin,
                    period,
                    float(margin),
                    20,
                    16 + is_new_ring,
                    1 + jumps,
                )
                - margin
            )
            ring, current_laser, phase = ring + is_new_ring, new_laser, 0.0
        else:
            expected = step * spacing + phase
            nearest, fraction = int(expected + 0.5), int(expected * 32) & 31
            context = 32 * min(step - 1, 7) + fraction
            if _code_frequent_flag(state, buffer, counters, context, int(increment != nearest)):
                increment = code_residual(
                    state, buffer, residual_contexts, increment, period, expected, level, fraction, context
                )
                phase = min(max(expected - increment, -_MAX_PHASE), _MAX_PHASE)
                correction = min(max(expected - increment - phase, -0.25), 0.25) * _SPACING_GAIN / step
                spacing = min(max(spacing - correction, 0.9 * mean_spacing), 1.1 * mean_spacing)
            else:
                increment, phase = nearest, expected - nearest
        current_azimuth = _add_modulo(current_azimuth, increment, period)
        laser[index], azimuth[index] = current_laser, current_azimuth
        if get_byte_count(state) > byte_limit:
            return False
    return True


@jit_alloc
def _code_firings(
    state: np.ndarray,
    buffer: np.ndarray,
    contexts: np.ndarray,
    residual_contexts: np.ndarray,
    laser: np.ndarray,
    azimuth: np.ndarray,
    rows: np.ndarray,
    laser_count: int,
    period: int,
    byte_limit: int,
    spacing: float,
    order: np.ndarray,
    offsets: np.ndarray,
    has_repeats: bool,
) -> bool:
    """Code, for each laser of each firing, whether it has a return, and then the azimuth's deviation.

    The deviation is the azimuth minus the laser's offset, relative to the firing's first return.
    """
    firing_contexts, half_period = residual_contexts[RESIDUAL_STATE_COUNT:], period >> 1
    histories, repeats = (
        np.zeros(laser_count + 4, np.int64),
        np.zeros(laser_count + 4, np.int64),
    )  # 2 at each end
    rank, base, deviation, previous_advance, earlier_advance, previous_residual = (
        len(order) - 1,
        0,
        0,
        0,
        0,
        0,
    )
    recent, was_repeat, step_budget = 0, 0, _MAX_STEPS_PER_ROW * len(laser) + _EXTRA_STEPS
    for index in range(len(laser)):
        if has_repeats and index:
            padded = order[rank] + 2
            first = (
                3 * _TABLE
                + 256 * was_repeat
                + 16 * (repeats[padded] & 15)
                + 4 * (repeats[padded - 1] & 3)
                + (repeats[padded + 1] & 3)
            )
            second, third = (
                3 * _TABLE + 1024 + 1024 * was_repeat + rank,
                3 * _TABLE + 512 + 256 * was_repeat + histories[padded],
            )
            is_repeat = int(laser[index] == laser[index - 1] and azimuth[index] == azimuth[index - 1])
            is_repeat = _code_flag(state, buffer, contexts, first, second, third, is_repeat)
            if not was_repeat:
                repeats[padded] = 2 * repeats[padded] & 15 | is_repeat
            was_repeat = is_repeat
            if is_repeat:
                laser[index], azimuth[index] = laser[index - 1], azimuth[index - 1]
                if get_byte_count(state) > byte_limit:
                    return False
                continue
        skipped_rows = rows[index] - rows[index - 1] - 1 if index else 0
        skipped_rows = skipped_rows if skipped_rows < len(order) else skipped_rows % len(order)
        is_new_firing, step = False, 0
        for step in range(len(order)):
            rank += 1
            if rank == len(order):
                rank, is_new_firing = 0, True
            padded = order[rank] + 2
            history, skip = histories[padded], _classify_skip(skipped_rows, step)
            vertical = 16 * (histories[padded - 1] & 3) + 4 * (histories[padded + 1] & 3)
            vertical += 2 * (histories[padded - 2] & 1) + (histories[padded + 2] & 1)
            first, second = (
                4 * history + skip + 1024 * (recent & 1),
                _TABLE + 16 * vertical + 4 * (history & 3) + (recent & 3),
            )
            third = 2 * _TABLE + (4 * rank + skip)
            is_present = code_mixed_bit(
                state, buffer, contexts, (first, second, third), int(order[rank] == laser[index])
            )
            histories[padded], recent = 2 * history & 255 | 1 - is_present, 2 * recent & 3 | 1 - is_present
            if is_present:
                break
        step_budget -= step + 1
        expected = _add_modulo(base, deviation + offsets[rank], period)
        shifted = _add_modulo(
            azimuth[index] - expected, half_period, period
        )  # the residual, plus half_period
        if is_new_firing:
            center = float(half_period - deviation) + np.floor(spacing + 0.5)
            first = min(max(previous_advance, -7), 8) + 7 + 16 * (min(max(earlier_advance, -7), 8) + 7)
            second = (deviation & 31) + 32 * min(rank, 7)
            shifted = code_residual(
                state, buffer, firing_contexts, shifted, period - 1, center, 4, first, second
            )
            earlier_advance, previous_advance = previous_advance, shifted - int(center)
            base, deviation = _add_modulo(base, deviation + shifted - half_period, period), 0
        else:
            first = 4 * _TABLE + 16 * (rank & 255) + (deviation & 15)
            second = 5 * _TABLE + 8 * (rank & 255) + (previous_advance & 7)
            third = 5 * _TABLE + 2048 + 64 * min(step, 7) + 8 * (previous_residual & 7) + (deviation & 7)
            if code_mixed_bit(state, buffer, contexts, (first, second, third), int(shifted != half_period)):
                first, second = (
                    8 * (rank & 31) + (deviation & 7),
                    16 * (previous_residual & 15) + (deviation & 15),
                )
                shifted = code_residual(
                    state,
                    buffer,
                    residual_contexts,
                    shifted,
                    period - 1,
                    float(half_period),
                    0,
                    first,
                    second,
                )
            else:
                shifted = half_period
            previous_residual = shifted - half_period
            deviation += previous_residual
        laser[index], azimuth[index] = order[rank], _add_modulo(expected, shifted - half_period, period)
        if get_byte_count(state) > byte_limit or step_budget < 0:
            return False
    return True
