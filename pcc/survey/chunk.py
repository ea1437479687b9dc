"""One independently coded run of points in acquisition order: its parameters, and the order of its passes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from pcc.bitstream.primitives import ByteReader, encode_length_prefixed, encode_signed_varints, encode_varints
from pcc.entropy import binary
from pcc.errors import StreamError
from pcc.survey.fields import FieldCoder
from pcc.survey.geometry import code_heights, code_positions
from pcc.survey.model import MAX_DECISIONS, PADDING, Model, create_model
from pcc.survey.neighbors import MAX_CELL_BITS, choose_cell_bits, find_neighbors, list_previous_rows
from pcc.survey.timing import BLOCK_ROWS, MAX_PERIOD, UNIT_PERIOD, code_times, estimate_periods

# The columns of a survey. Any number of other fields follows them.
X, Y, Z, TIME, RETURN_NUMBER, RETURN_COUNT, FIRST_FIELD = range(7)
MAX_RETURN = 15
_CATEGORIES, _NUMBERS, _REPEATED_NUMBERS = range(3)  # the models of a field
_PREVIOUS_ROWS, _SPATIAL, _HORIZONTAL = range(3)  # its neighborhoods
_MAX_CATEGORY_COUNT, _MAX_ALPHABET_SIZE = 16, 256
_SAMPLE_STRIDE, _GRADIENT_ROWS = 7, 16


@dataclass(frozen=True)
class ChunkSettings:
    """What the chunks of a tile share."""

    max_values: list[int]  # of each column
    is_best: bool
    has_pulse_times: bool  # whether each pulse has its own time


def encode_chunk(columns: list[np.ndarray], settings: ChunkSettings) -> bytes:
    """Encode int64 `columns` of equal length, each in [0, its maximum]."""
    table = np.zeros((len(columns), PADDING + len(columns[0])), np.int64)
    table[:, PADDING:] = columns
    coder = _ChunkCoder(table, settings, None)
    coder.code_columns()
    return b"".join(coder.output)


def decode_chunk(data: bytes, row_count: int, settings: ChunkSettings) -> np.ndarray:
    """Return the (column count, `row_count`) values that `encode_chunk` encoded in `data`."""
    table = np.zeros((len(settings.max_values), PADDING + row_count), np.int64)
    _ChunkCoder(table, settings, ByteReader(data)).code_columns()
    return table[:, PADDING:]


class _ChunkCoder:
    """Runs the passes over `table`. It decodes from `reader`, or encodes to `output` if that is None."""

    def __init__(self, table: np.ndarray, settings: ChunkSettings, reader: ByteReader | None) -> None:
        self.table, self.settings, self.reader = table, settings, reader
        self.output: list[bytes] = []

    def code_columns(self) -> None:
        table, settings = self.table, self.settings
        xyz, max_values, row_count = table[:TIME], settings.max_values, table.shape[1]
        returns, zeros = table[RETURN_NUMBER] << 4 | table[RETURN_COUNT], np.zeros(row_count, np.int64)
        if max_values[RETURN_NUMBER] or max_values[RETURN_COUNT]:
            field_coder = FieldCoder(np.zeros_like(xyz), zeros)
            self._code_categories(field_coder, returns, 255, list_previous_rows(row_count))
            table[RETURN_NUMBER], table[RETURN_COUNT] = returns >> 4, returns & 15

        pulse_steps = zeros.copy()
        if max_values[TIME]:
            periods = self._code_periods()
            with self._open_model() as model:
                code_times(model, table[TIME], max_values[TIME], periods, returns, pulse_steps)
        if not settings.has_pulse_times:
            pulse_steps[1:] = table[RETURN_NUMBER, 1:] <= table[RETURN_NUMBER, :-1]
        with self._open_model() as model:
            code_heights(model, xyz[Z], max_values[Z], returns, pulse_steps)
        with self._open_model() as model:
            code_positions(
                model, xyz, np.array(max_values[:TIME]), returns, pulse_steps, settings.has_pulse_times
            )

        cell_bits = self._code_parameter(0 if self.reader else choose_cell_bits(xyz), MAX_CELL_BITS)
        get_neighbors = cache(partial(self._find_neighbors, cell_bits))
        field_coder = FieldCoder(xyz, returns)
        for values, max_value in zip(table[FIRST_FIELD:], max_values[FIRST_FIELD:], strict=True):
            if not max_value:
                continue
            mode = (
                0 if self.reader else _choose_mode(values, xyz, [get_neighbors(index) for index in range(3)])
            )
            field_model, neighborhood = divmod(self._code_parameter(mode, 8), 3)
            neighbors = get_neighbors(neighborhood)
            if field_model == _CATEGORIES:
                self._code_categories(field_coder, values, max_value, neighbors)
            else:
                with self._open_model() as model:
                    field_coder.code_numbers(
                        model, values, max_value, neighbors, field_model == _REPEATED_NUMBERS
                    )

    def _find_neighbors(self, cell_bits: int, neighborhood: int) -> np.ndarray:
        if neighborhood == _PREVIOUS_ROWS:
            return list_previous_rows(self.table.shape[1])
        return find_neighbors(self.table[:TIME], cell_bits, neighborhood == _SPATIAL, self.settings.is_best)

    @contextmanager
    def _open_model(self) -> Iterator[Model]:
        """Yield an untrained model over the next arithmetic code."""
        if self.reader:
            coder = binary.create_decoder(self.reader.read_length_prefixed())
            yield create_model(coder, self.settings.is_best)
            binary.check_truncation(*coder)
        else:
            coder = binary.create_encoder(self.table.shape[1] * (2 * MAX_DECISIONS + 16))
            yield create_model(coder, self.settings.is_best)
            self.output.append(encode_length_prefixed(binary.finish_stream(*coder)))

    def _code_parameter(self, value: int, max_value: int) -> int:
        if not self.reader:
            self.output.append(encode_varints([value]))
        elif (value := self.reader.read_varint()) > max_value:
            raise StreamError(f"the stream is corrupt: a survey parameter is {value}, above {max_value}")
        return value

    def _code_periods(self) -> np.ndarray:
        times = self.table[TIME, PADDING:]
        if not self.reader:
            periods = estimate_periods(times)
            self.output.append(encode_signed_varints(np.diff(periods, prepend=0)))
            return periods
        periods = np.cumsum([self.reader.read_signed_varint() for _ in range(0, len(times), BLOCK_ROWS)])
        if periods.min() < UNIT_PERIOD or periods.max() > MAX_PERIOD:
            raise StreamError("the stream is corrupt: a pulse period is out of range")
        return periods

    def _code_categories(
        self, field_coder: FieldCoder, values: np.ndarray, max_value: int, neighbors: np.ndarray
    ) -> None:
        """Code the distinct values, the most frequent first, and then each row's index among them."""
        symbols = np.zeros_like(values)
        if self.reader:
            alphabet = np.zeros(self._code_parameter(0, _MAX_ALPHABET_SIZE - 1) + 1, np.int64)
        else:
            distinct, counts = np.unique(values[PADDING:], return_counts=True)
            order = np.argsort(-counts, kind="stable")
            alphabet, symbols[PADDING:] = (
                distinct[order],
                np.argsort(order)[np.searchsorted(distinct, values[PADDING:])],
            )
            self._code_parameter(len(alphabet) - 1, _MAX_ALPHABET_SIZE - 1)
        alphabet = np.array([self._code_parameter(value, max_value) for value in alphabet.tolist()], np.int64)
        if len(alphabet) > 1:
            with self._open_model() as model:
                field_coder.code_categories(model, symbols, len(alphabet) - 1, neighbors)
        values[PADDING:] = alphabet[symbols[PADDING:]]


def _choose_mode(values: np.ndarray, xyz: np.ndarray, neighborhoods: list[np.ndarray]) -> int:
    """Return 3 * model + neighborhood for a field, from its differences to each nearest neighbor."""
    sample = slice(PADDING, None, _SAMPLE_STRIDE)
    differences = [values[sample] - values[neighbors[sample, 0]] for neighbors in neighborhoods]
    costs = [int(np.frexp(difference)[1].sum()) for difference in differences]
    costs[_PREVIOUS_ROWS] = min(costs[_PREVIOUS_ROWS], _estimate_gradient_cost(values, xyz))
    # A search takes time, so it must gain something, and most fields share the spatial one.
    costs[_SPATIAL] += len(differences[0]) // 256
    costs[_HORIZONTAL] += len(differences[0]) // 16
    neighborhood = costs.index(min(costs))
    if len(np.unique(values[PADDING:])) <= _MAX_CATEGORY_COUNT:
        return 3 * _CATEGORIES + neighborhood
    has_repeats = 4 * np.count_nonzero(differences[neighborhood]) < 3 * len(differences[neighborhood])
    return 3 * (_REPEATED_NUMBERS if has_repeats else _NUMBERS) + neighborhood


def _estimate_gradient_cost(values: np.ndarray, xyz: np.ndarray) -> int:
    """Return the cost, as in `_choose_mode`, of predicting each short run of rows from x and y."""
    starts = np.arange(PADDING + 1, len(values) - 2 * _GRADIENT_ROWS, _SAMPLE_STRIDE * _GRADIENT_ROWS)
    if not len(starts):
        return 64 * len(values)
    rows = starts[:, None] + np.arange(2 * _GRADIENT_ROWS)
    changes = [(column[rows] - column[rows - 1]).astype(np.float64) for column in (values, xyz[X], xyz[Y])]
    # The gradient is fitted to the first half of a run, and tested on the second.
    fit_values, fit_x, fit_y = (change[:, :_GRADIENT_ROWS] for change in changes)
    pairs = (fit_x, fit_x), (fit_x, fit_y), (fit_y, fit_y), (fit_x, fit_values), (fit_y, fit_values)
    xx, xy, yy, xv, yv = ((first * second).sum(axis=1, keepdims=True) for first, second in pairs)
    xx, yy = 1.001 * xx + 1, 1.001 * yy + 1
    predictions = ((xv * yy - yv * xy) * changes[1] + (yv * xx - xv * xy) * changes[2]) / (xx * yy - xy * xy)
    return int(np.frexp(np.rint(changes[0] - predictions)[:, _GRADIENT_ROWS:])[1].sum())
