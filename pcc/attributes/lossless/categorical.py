"""A model for channels of at most 256 unordered values, such as classes, flags and ring numbers."""

import numpy as np

from pcc.entropy.mixing import code_mixed_bit, create_context_states
from pcc.jit import jit_inline, jit_no_alloc

MAX_CATEGORY = 255


def get_sequential_neighbors(count: int, lag: int) -> np.ndarray:
    """Return the (count, 4) indices of each row's causal neighbors in row order."""
    return (np.arange(count)[:, None] - [1, 2, lag, 3]).clip(min=0).astype(np.int32)


def code_categories(
    coder: tuple[np.ndarray, np.ndarray],
    values: np.ndarray,
    max_value: int,
    neighbors: np.ndarray,
    previous_categories: np.ndarray,
) -> None:
    """Encode or decode `values` in place. `previous_categories` summarizes the channels coded before."""
    table_size = 1 << min((16 * len(values)).bit_length(), 2 * max_value.bit_length() + 10, 18)
    _code_categories(
        *coder,
        create_context_states(table_size + 256),
        values,
        max_value,
        max_value.bit_length(),
        neighbors,
        previous_categories,
    )


@jit_inline
def _hash_context(context: int, context_type: int, mask: int) -> int:
    return (8 * context + context_type + 1) * 0x2545F4914F6CDD1D >> 40 & mask


@jit_no_alloc
def _code_categories(
    state: np.ndarray,
    buffer: np.ndarray,
    context_states: np.ndarray,
    values: np.ndarray,
    max_value: int,
    bit_depth: int,
    neighbors: np.ndarray,
    previous_categories: np.ndarray,
) -> None:
    """Code each value's bits from the most significant, mixing five contexts of its neighbors."""
    mask, shift = len(context_states) - 257, max(bit_depth - 4, 0)
    for row in range(len(values)):
        neighbor_rows = neighbors[row]
        a, b, c, d = (
            (
                values[neighbor_rows[0]],
                values[neighbor_rows[1]],
                values[neighbor_rows[2]],
                values[neighbor_rows[3]],
            )
            if row
            else (0, 0, 0, 0)
        )
        value_range = min(max(a, b, c, d) - min(a, b, c, d) >> shift, 3)
        context_offsets = (
            _hash_context(a, 0, mask),
            _hash_context(4 * (3 * a + 2 * b + 2 * c + d >> 3) + value_range, 1, mask),
            _hash_context(((a >> shift) * 256 + (b >> shift)) * 256 + (c >> shift), 2, mask),
            _hash_context(
                ((a >> shift) * 256 + previous_categories[row]) * 2
                + (previous_categories[row] == previous_categories[neighbor_rows[0]]),
                3,
                mask,
            ),
        )
        node, value = 1, values[row]
        for bit_position in range(bit_depth - 1, -1, -1):
            votes = 0  # a ternary digit for each neighbor: its prefix differs, or its next bit
            for neighbor_value in (a, b, c, d):
                votes = 3 * votes + (
                    1 + (neighbor_value >> bit_position & 1)
                    if (neighbor_value | 1 << bit_depth) >> bit_position + 1 == node
                    else 0
                )
            context_indices = (
                context_offsets[0] + node,
                context_offsets[1] + node,
                context_offsets[2] + node,
                context_offsets[3] + node,
                _hash_context(8 * votes + bit_position, 4, mask),
            )
            node = 2 * node + code_mixed_bit(
                state, buffer, context_states, context_indices, value >> bit_position & 1
            )
        values[row] = min(node - (1 << bit_depth), max_value)
