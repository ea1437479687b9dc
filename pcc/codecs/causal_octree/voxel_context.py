"""The context of a node on a dense surface: the occupancy of nearby cells and of their coded children.

A level is partitioned into bricks of 8^3 cells. Each stores its surroundings as rows of bits, so a window
takes a few shifts, and no per-node neighbor table is built.
"""

from typing import NamedTuple

import numpy as np

from pcc.geometry.morton import WINDOW, WINDOW_CENTER
from pcc.jit import jit_alloc, jit_internal, jit_no_alloc
from pcc.jit.simd.int16 import FIXED_ONE, unpack_signed_bits

CAUSAL_CELL_COUNT, ALL_CELL_COUNT = WINDOW_CENTER, 27  # the cells of the 3^3 window whose children are inputs
_LEVEL_INPUTS = 4

_local = np.indices((8, 8, 8))[::-1].reshape(3, -1).T[:, None] + WINDOW
# For each cell of a brick and each of its 27 neighbors: 512 * (the adjacent brick) + the cell within it.
_NEIGHBOR_CELLS = (512 * ((_local >> 3) + 1) @ [1, 3, 9] + (_local & 7) @ [1, 8, 64]).astype(np.uint16)


class VoxelWindow(NamedTuple):
    """The voxel-window context of a level."""

    cell_indices: np.ndarray  # (N,) 512 * brick + x + 8y + 64z
    brick_neighbors: np.ndarray  # (B, 27) brick indices, where B means no brick
    bit_rows: np.ndarray  # (B, 16, 16) bits along x, from 4 cells before the brick on each axis
    child_states: np.ndarray  # by cell: known occupied children in the low byte, known empty in the high byte
    level_features: np.ndarray  # the inputs that are equal for all nodes of the level
    size: int
    context_cell_count: int


def count_window_inputs(size: int, context_cell_count: int) -> int:
    """Return the network's input width, padded to a multiple of 4. The arguments are as in `build_window`."""
    return -(-(size**3 + 8 * context_cell_count + _LEVEL_INPUTS) // 4) * 4


def build_window(
    xyz: np.ndarray, size: int, context_cell_count: int, height: int, density_class: int = 0
) -> VoxelWindow:
    """Build the context of a level, with no child known yet.

    Args:
        xyz: (N, 3) node coordinates in Morton order.
        size: The side of the window: 3, 5 or 7.
        context_cell_count: CAUSAL_CELL_COUNT or ALL_CELL_COUNT.
        height: The number of levels below the children.
        density_class: For the predictor, the thickness of the surface.
    """
    cell_indices, corners = _compute_cell_indices(xyz)
    brick_neighbors = _find_brick_neighbors(corners)
    level_features = np.zeros(
        count_window_inputs(size, context_cell_count) - size**3 - 8 * context_cell_count, np.int16
    )
    level_features[:_LEVEL_INPUTS] = (
        FIXED_ONE,
        FIXED_ONE * (height == 0),
        FIXED_ONE * (height == 1),
        density_class * FIXED_ONE // 4,
    )
    child_state = np.zeros(512 * (len(brick_neighbors) + 1), np.uint16)
    return VoxelWindow(
        cell_indices,
        brick_neighbors,
        _build_bit_rows(cell_indices, brick_neighbors),
        child_state,
        level_features,
        size,
        context_cell_count,
    )


def restrict_window(window: VoxelWindow, start: int, stop: int) -> VoxelWindow:
    """Return `window` without the children of nodes outside [start, stop), a range of complete bricks."""
    first, last = window.cell_indices[[start, stop - 1]] >> 9
    bricks = window.brick_neighbors
    is_outside = (bricks < first) | (bricks > last)
    return window._replace(brick_neighbors=np.where(is_outside, np.int32(len(bricks)), bricks))


@jit_no_alloc
def compute_window_features(window: VoxelWindow, nodes: np.ndarray, output: np.ndarray) -> None:
    """Write the network inputs of `nodes` to consecutive rows of `output`."""
    size, start = window.size, 0
    margin, mask = 4 - size // 2, (1 << size) - 1
    for node in nodes:
        cell_index = window.cell_indices[np.uint32(node)]
        brick, cell = np.uint32(cell_index >> 9), np.uint32(cell_index & 511)
        x, y, z = (cell_index & 7) + margin, (cell_index >> 3 & 7) + margin, (cell_index >> 6 & 7) + margin
        for plane in range(size):
            for line in range(size):
                bits = window.bit_rows[brick, np.uint8(z + plane), np.uint8(y + line)]
                unpack_signed_bits(output, start, bits >> x & mask, 0)
                start += size
        for neighbor in range(window.context_cell_count):
            target = _NEIGHBOR_CELLS[cell, neighbor]
            child_state = window.child_states[
                np.uint64(512 * window.brick_neighbors[brick, target >> 9] + (target & 511))
            ]
            unpack_signed_bits(output, start, child_state, child_state >> 8)
            start += 8
        for feature in window.level_features:
            output[np.uint32(start)] = feature
            start += 1


@jit_alloc
def _compute_cell_indices(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cell_indices, corners, last = np.empty(len(xyz), np.int64), np.empty((len(xyz), 3), np.int64), -1
    for row in range(len(xyz)):
        x, y, z = xyz[row, 0], xyz[row, 1], xyz[row, 2]
        if row == 0 or (x ^ xyz[row - 1, 0] | y ^ xyz[row - 1, 1] | z ^ xyz[row - 1, 2]) >> 3:
            last += 1
            corners[last, 0], corners[last, 1], corners[last, 2] = x >> 3, y >> 3, z >> 3
        cell_indices[row] = 512 * last + (x & 7) + 8 * (y & 7) + 64 * (z & 7)
    return cell_indices, corners[: last + 1]


@jit_internal
def _find_slot(table: np.ndarray, corners: np.ndarray, x: int, y: int, z: int) -> int:
    """Return the slot of this brick in an open-addressing hash table, or the free slot for it."""
    slot = (x * 0x2545F4914F6CDD1D + y * 0x5851F42D4C957F2D + z * 0x369DEA0F31A53F85) >> 32 & len(table) - 1
    while table[slot] < len(corners):
        row = table[slot]
        if corners[row, 0] == x and corners[row, 1] == y and corners[row, 2] == z:
            break
        slot = slot + 1 & len(table) - 1
    return slot


@jit_alloc
def _find_brick_neighbors(corners: np.ndarray) -> np.ndarray:
    size = 4
    while size < 4 * len(corners):
        size *= 2
    table, brick_neighbors = np.full(size, len(corners), np.int32), np.empty((len(corners), 27), np.int32)
    for row in range(len(corners)):
        table[_find_slot(table, corners, corners[row, 0], corners[row, 1], corners[row, 2])] = row
    for row in range(len(corners)):
        x, y, z = corners[row, 0], corners[row, 1], corners[row, 2]
        for cell in range(27):
            slot = _find_slot(table, corners, x + WINDOW[cell, 0], y + WINDOW[cell, 1], z + WINDOW[cell, 2])
            brick_neighbors[row, cell] = table[slot]
    return brick_neighbors


@jit_alloc
def _build_bit_rows(cell_indices: np.ndarray, brick_neighbors: np.ndarray) -> np.ndarray:
    brick_bits = np.zeros(64 * (len(brick_neighbors) + 1), np.uint8)
    bit_rows = np.empty((len(brick_neighbors), 16, 16), np.uint16)
    for cell_index in cell_indices:
        brick_bits[np.uint64(cell_index >> 3)] |= 1 << (cell_index & 7)
    for brick in range(len(brick_neighbors)):
        for z in range(16):
            for y in range(0, 16, 4):
                cell, first = 9 * (z + 4 >> 3) + 3 * (y + 4 >> 3), 8 * (z + 4 & 7) + (y + 4 & 7)
                left, middle, right = (
                    64 * brick_neighbors[brick, cell],
                    64 * brick_neighbors[brick, cell + 1],
                    64 * brick_neighbors[brick, cell + 2],
                )
                for line in range(4):
                    row_index = first + line
                    bit_rows[brick, z, y + line] = (
                        brick_bits[np.uint64(left + row_index)] >> 4
                        | brick_bits[np.uint64(middle + row_index)] << 4
                        | brick_bits[np.uint64(right + row_index)] << 12
                    )
    return bit_rows
