"""The file's row order, as a walk through the points in acquisition order.

Files are sorted by octree level, by block or by a space-filling curve, so consecutive rows lie on a few scan
lines. A list of cursors remembers the last point taken from each of them.
"""

import numpy as np

from pcc.entropy import binary
from pcc.errors import StreamError
from pcc.jit import jit_no_alloc
from pcc.survey.model import (
    MAX_DECISIONS,
    Model,
    code_integer,
    code_symbol,
    create_model,
    get_bit_length,
    quantize_signed,
    select_contexts,
)

_CURSOR_COUNT = 16
_MAX_CURSOR_DISTANCE = 255  # in ranks
_MAX_LINE_DISTANCE = 24  # a longer move keeps the old cursor too
_NEXT, _FAR, _FIRST_CURSOR = range(3)  # the symbols


def encode_permutation(ranks: np.ndarray, is_best: bool) -> bytes:
    """Encode `ranks`, the int64 index in acquisition order of each row. The identity takes no bytes."""
    if (np.diff(ranks) == 1).all():
        return b""
    coder = binary.create_encoder(len(ranks) * MAX_DECISIONS)
    _code_ranks(create_model(coder, is_best), ranks, True, *_create_cursors(len(ranks)))
    return binary.finish_stream(*coder)


def decode_permutation(data: bytes, row_count: int, is_best: bool) -> np.ndarray | None:
    """Return the ranks that `encode_permutation` encoded in `data`, or None for the identity."""
    if not data:
        return None
    coder, ranks = binary.create_decoder(data), np.zeros(row_count, np.int64)
    if not _code_ranks(create_model(coder, is_best), ranks, False, *_create_cursors(row_count)):
        raise StreamError("the stream is corrupt: its row order is not a permutation")
    binary.check_truncation(*coder)
    return ranks


def _create_cursors(row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the cursors, each a rank and its last move, and a flag for each rank that is still unused."""
    return np.full((_CURSOR_COUNT, 2), -1, np.int64), np.ones(row_count, np.uint8)


@jit_no_alloc
def _code_ranks(
    model: Model, ranks: np.ndarray, is_encoding: bool, cursors: np.ndarray, is_unused: np.ndarray
) -> bool:
    """Return whether the ranks are a permutation. A move from a cursor counts only the unused ranks."""
    symbol_history = move_history = mean_move = mean_far_move = 0
    for row in range(len(ranks)):
        rank, symbol, cursor, move = ranks[row], _FAR, 0, 0
        if is_encoding:
            move, min_cost = rank - cursors[0, 0], 1 << 30
            for candidate in range(_CURSOR_COUNT):
                distance = abs(rank - cursors[candidate, 0])
                cost = distance * (3 + candidate if candidate else 1)
                if (
                    distance <= (_MAX_LINE_DISTANCE if candidate else _MAX_CURSOR_DISTANCE)
                    and cost < min_cost
                ):
                    symbol, cursor, min_cost = _FIRST_CURSOR + candidate, candidate, cost
            if symbol != _FAR:
                direction, move = 1 if rank > cursors[cursor, 0] else -1, 0
                for index in range(rank, cursors[cursor, 0], -direction):
                    move += direction * is_unused[index]
                if cursor == 0 and move == 1:
                    symbol = _NEXT
        vacancy = 0  # which of the ranks around the newest cursor are unused
        for index in range(cursors[0, 0] - 2, cursors[0, 0] + 4):
            vacancy = 2 * vacancy + (is_unused[index] if 0 <= index < len(ranks) else 0)
        move_size = get_bit_length(mean_move >> 5)
        for slot in range(1, len(model[3]), 4):
            depth = slot + 7 >> 2
            histories = symbol_history & (1 << 5 * depth) - 1, move_history & (1 << 7 * depth) - 1
            select_contexts(model, slot, (~histories[0], ~histories[1], ~vacancy, ~move_size))
        symbol = code_symbol(model, symbol, _FIRST_CURSOR + _CURSOR_COUNT - 1, symbol_history & 31)
        cursor = max(symbol - _FIRST_CURSOR, 0)
        if symbol == _NEXT:
            move = 1
        else:
            tag, last_move = min(symbol, _FIRST_CURSOR + 1), quantize_signed(cursors[cursor, 1])
            vacancy = 0
            for index in range(cursors[cursor, 0] - 2, cursors[cursor, 0] + 3):
                vacancy = 2 * vacancy + (is_unused[index] if 0 <= index < len(ranks) else 0)
            for slot in range(1, len(model[3]), 4):
                history = move_history & (1 << 7 * (slot + 3 >> 2)) - 1
                contexts = (
                    4 * history + tag,
                    4 * last_move + tag,
                    4 * vacancy + tag,
                    32 * move_size + symbol,
                )
                select_contexts(model, slot, contexts)
            move = code_integer(model, move, 0, mean_far_move if symbol == _FAR else mean_move)

        rank = cursors[cursor, 0]
        if symbol == _FAR:
            rank += move
        else:
            direction, remaining = 1 if move > 0 else -1, abs(move)
            for _ in range(_MAX_CURSOR_DISTANCE):
                rank += direction
                if not 0 <= rank < len(ranks):
                    return False
                remaining -= is_unused[rank]
                if remaining <= 0:
                    break
            if remaining:
                return False
        if not (0 <= rank < len(ranks) and is_unused[rank]):
            return False
        ranks[row], is_unused[rank] = rank, 0

        if symbol == _FAR:
            mean_far_move += (abs(move) << 8) - mean_far_move >> 3
        else:
            mean_move += (abs(move) << 8) - mean_move >> 3
        if abs(rank - cursors[cursor, 0]) > _MAX_LINE_DISTANCE:
            cursor = _CURSOR_COUNT - 1
        for index in range(cursor, 0, -1):
            cursors[index, 0], cursors[index, 1] = cursors[index - 1, 0], cursors[index - 1, 1]
        cursors[0, 0], cursors[0, 1] = rank, move
        symbol_history = (symbol_history << 5 | symbol) & (1 << 30) - 1
        move_history = (move_history << 7 | quantize_signed(move)) & (1 << 42) - 1
    return True
