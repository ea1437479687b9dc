"""An approximate search for each point's nearest earlier points, in a hashed horizontal grid."""

import numpy as np

from pcc.jit import jit_inline, jit_no_alloc
from pcc.survey.model import PADDING, clamp_magnitude

MAX_CELL_BITS = 32
_ROW_BITS = 21  # a sort key is a squared distance, followed by the number of rows back
_POINTS_PER_CELL = 4


def choose_cell_bits(xyz: np.ndarray) -> int:
    """Return log2 of the smallest cell size at which the (3, N) `xyz` has a few points in each cell."""
    low, high = 0, MAX_CELL_BITS
    while low < high:
        middle = (low + high) // 2
        cells = np.sort(xyz[0] >> middle << 31 ^ xyz[1] >> middle)
        if _POINTS_PER_CELL * np.count_nonzero(np.diff(cells)) <= len(cells) * 1.5:
            high = middle
        else:
            low = middle + 1
    return low


def list_previous_rows(row_count: int) -> np.ndarray:
    """Return the (row_count, 4) neighbors that are each row's predecessors. Padding rows are not valid."""
    return np.arange(row_count, dtype=np.int32)[:, None] - np.arange(1, PADDING + 1, dtype=np.int32)


def find_neighbors(xyz: np.ndarray, cell_bits: int, uses_height: bool, is_best: bool) -> np.ndarray:
    """Return the (N, 4) rows of each point's nearest earlier points, the nearest first.

    Args:
        xyz: The (3, N) padded coordinates, with N below 2^21.
        cell_bits: log2 of the grid's cell size.
        uses_height: Whether distances include z. Color from an orthophoto depends on x and y alone.
        is_best: Whether to examine more points in each cell.
    """
    row_count = xyz.shape[1]
    neighbors = np.zeros((row_count, 4), np.int32)
    cell_heads, links = np.zeros(1 << row_count.bit_length(), np.int32), np.zeros(row_count, np.int32)
    _search_grid(xyz, cell_bits, int(uses_height), 16 if is_best else 3, cell_heads, links, neighbors)
    return neighbors


@jit_inline
def _hash_cell(x: int, y: int, cell_count: int) -> int:
    return np.uint32(x + y * 40507 & cell_count - 1)  # type: ignore[return-value]


@jit_inline
def _insert_candidate(
    keys: tuple[int, int, int, int], xyz: np.ndarray, row: int, candidate: int, height_weight: int
) -> tuple[int, int, int, int]:
    x = clamp_magnitude(xyz[0, row] - xyz[0, candidate], 19)
    y = clamp_magnitude(xyz[1, row] - xyz[1, candidate], 19)
    z = clamp_magnitude(xyz[2, row] - xyz[2, candidate], 19) * height_weight
    key = x * x + y * y + z * z << _ROW_BITS | row - candidate
    return (
        min(key, keys[0]),
        min(max(key, keys[0]), keys[1]),
        min(max(key, keys[1]), keys[2]),
        min(max(key, keys[2]), keys[3]),
    )


@jit_no_alloc
def _search_grid(
    xyz: np.ndarray,
    cell_bits: int,
    height_weight: int,
    max_depth: int,
    cell_heads: np.ndarray,
    links: np.ndarray,
    neighbors: np.ndarray,
) -> None:
    for row in range(PADDING, xyz.shape[1]):
        keys = (1 << 62, 1 << 62, 1 << 62, 1 << 62)
        for candidate in range(row - PADDING, row):
            keys = _insert_candidate(keys, xyz, row, candidate, height_weight)
        x, y = (xyz[0, row] * 2 >> cell_bits) - 1 >> 1, (xyz[1, row] * 2 >> cell_bits) - 1 >> 1
        for corner in range(4):
            candidate = cell_heads[_hash_cell(x + (corner & 1), y + (corner >> 1), len(cell_heads))]
            for _ in range(max_depth):
                if not candidate:
                    break
                keys = _insert_candidate(keys, xyz, row, candidate, height_weight)
                candidate = links[candidate]
        for rank in range(4):
            neighbors[row, rank] = row - (keys[rank] & (1 << _ROW_BITS) - 1)
        oldest = row - PADDING  # the newer rows are candidates in any case
        cell = _hash_cell(xyz[0, oldest] >> cell_bits, xyz[1, oldest] >> cell_bits, len(cell_heads))
        links[oldest], cell_heads[cell] = cell_heads[cell], oldest
