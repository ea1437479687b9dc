"""The context of a node in a sparse cloud: its k nearest neighbors, and adaptive occupancy counters.

With a sensor at the origin, each node is reflected into the first 45 degrees of azimuth, so that one model
serves all directions.
"""

import itertools
from typing import NamedTuple

import numpy as np

from pcc.codecs.causal_octree.node_positions import (
    BYTE,
    CELL_CENTER,
    CENTROID,
    RANGE,
    SLOPE,
    UNIT_BITS,
    X,
    Y,
    Z,
    compute_offsets,
    compute_polar_offsets,
    locate_children,
)
from pcc.geometry.morton import OCTANTS, WINDOW, WINDOW_CENTER
from pcc.geometry.octree import CHILD_COUNTS
from pcc.jit import count_leading_zeros, jit_inline, jit_internal
from pcc.jit.simd.int16 import FIXED_ONE, unpack_signed_bits

IDENTITY_FRAME = 8  # the frame of a cloud with no sensor
# A frame maps (x, y, z) to (up, radial, lateral). Its index is (x < 0) + 2 (y < 0) + 4 (|y| > |x|).
_FRAMES = np.array(
    [[[0, 0, 1], *[[x, 0, 0], [0, y, 0]][::order]] for order, y, x in itertools.product((1, -1), repeat=3)]
    + [np.eye(3, dtype=int).tolist()]
)
_HANDEDNESS = np.array([1, -1, -1, 1, -1, 1, 1, -1, 1])
_FRAME_CELLS = (WINDOW @ _FRAMES.transpose(0, 2, 1) + 1) @ [1, 3, 9]
_octants = ((2 * OCTANTS - 1) @ _FRAMES.transpose(0, 2, 1) > 0) @ [1, 2, 4]
TO_FRAME = ((np.arange(256)[:, None] >> np.arange(8) & 1) @ (1 << _octants).T).T.astype(np.uint8)
FROM_FRAME = np.argsort(TO_FRAME, axis=1).astype(np.uint8)

_WINDOW_INPUTS, _SLOT_INPUTS, _HISTOGRAM_BINS, _COUNTER_INPUTS, _NODE_INPUTS, _LEVEL_INPUTS = (
    8 * WINDOW_CENTER + 27,
    6,
    12,
    4,
    4,
    3,
)
_LOW_CHILDREN = np.array([0x55, 0x33, 0x0F])  # along each axis
# A polar counter is shared by ranges that agree in this many leading bits, in each frame (1) or in all (0).
_POLAR_COUNTERS = np.array([(4, 0), (3, 1), (5, 1), (1, 1), (6, 0)])
MAX_COUNTER_COUNT = len(_POLAR_COUNTERS)

# A signed logarithm of lengths. It is linear between powers of two, and therefore within a cell.
_MAX_LENGTH = 1 << 14
_lengths = np.arange(-_MAX_LENGTH, _MAX_LENGTH + 1)
_mantissas, _exponents = np.frexp(np.abs(_lengths) + 16)
_LOG_LENGTHS = (np.sign(_lengths) * np.floor(128 * (_exponents - 6 + 2 * _mantissas))).astype(np.int16)

# A counter stores 16 * ones + zeros.
_ones, _zeros = np.divmod(np.arange(256), 16)
_totals = _ones + _zeros
_COUNTER_FEATURES = np.stack(
    [2 * FIXED_ONE * (_ones - _zeros) // (_totals + 2), FIXED_ONE * _totals // (_totals + 3)], axis=1
)
_halved = [(counts + (_totals >= 15)) >> (_totals >= 15) for counts in (_ones, _zeros)]
_NEXT_COUNTER = (16 * _halved[0] + _halved[1] + np.array([[1], [16]])).astype(np.uint8)


class KnnContext(NamedTuple):
    """The k-nearest-neighbor context of one partition of a level."""

    positions: np.ndarray
    neighbor_lists: np.ndarray  # (lists, N, neighbors): Euclidean, then optionally angular
    counters: np.ndarray  # a hash table
    level_features: np.ndarray  # the inputs that are equal for all nodes of the level
    start: int  # only the occupancy of nodes in [start, stop) is visible
    stop: int
    polar: bool
    feature_neighbor_count: int  # the coded neighbors, and the uncoded ones, of each list that become inputs
    counter_count: int
    input_count: int


def count_knn_inputs(list_count: int, feature_neighbor_count: int, counter_count: int) -> int:
    """Return the network's input width, which is padded to a multiple of 4.

    Args:
        list_count: The neighbor lists of each node, 1 or 2.
        feature_neighbor_count: The coded neighbors, and the uncoded ones, of each list that become inputs.
        counter_count: The adaptive counters of each node.
    """
    list_inputs = (
        list_count * 2 * feature_neighbor_count * _SLOT_INPUTS + (list_count - 1) * 2 * _HISTOGRAM_BINS
    )
    counter_inputs = counter_count * _COUNTER_INPUTS
    return -(-(_WINDOW_INPUTS + list_inputs + counter_inputs + _NODE_INPUTS + _LEVEL_INPUTS) // 4) * 4


def compute_level_features(node_count: int, voxel_count: int) -> np.ndarray:
    """Return a constant, and on two scales the branching from `node_count` nodes to `voxel_count` voxels."""
    branching = min(FIXED_ONE * (voxel_count - node_count) // node_count, _MAX_LENGTH)
    return np.array(
        [FIXED_ONE, _LOG_LENGTHS[_MAX_LENGTH + branching] // 2, min(branching, FIXED_ONE)], np.int16
    )


@jit_inline
def _compand_length(length: int) -> int:
    return _LOG_LENGTHS[np.uint32(min(max(length, -_MAX_LENGTH), _MAX_LENGTH) + _MAX_LENGTH)]


@jit_inline
def get_knn_frame(knn: KnnContext, node: int) -> int:
    """Return the index of the frame into which `node` is reflected."""
    x, y = knn.positions[node, CELL_CENTER, X], knn.positions[node, CELL_CENTER, Y]
    return (x < 0) + 2 * (y < 0) + 4 * (abs(y) > abs(x)) if knn.polar else IDENTITY_FRAME


@jit_inline
def _locate_counters(
    knn: KnnContext, node: int, frame: int, counter_index: int
) -> tuple[int, np.uint32, np.uint32]:
    """Return an axis, and the hash slots of the counters for the node's low and high children along it.

    Polar counters are keyed by elevation, and learn the sensor's rings. The others are keyed by
    coordinate, and learn floors, walls and lattices.
    """
    if knn.polar:
        distance, z = knn.positions[node, CELL_CENTER, RANGE], knn.positions[node, CELL_CENTER, Z]
        dropped_bits = max(
            63 - count_leading_zeros(np.int64(distance)) - _POLAR_COUNTERS[counter_index, 0], 0
        )
        band = distance >> dropped_bits << dropped_bits
        # The height at which the node's ray crosses the near edge of the range band, in quarters of a cell.
        low = (
            (knn.positions[node, CELL_CENTER, SLOPE] * band >> UNIT_BITS) - 4 >> 2 if dropped_bits else z >> 2
        )
        axis, key, step = 2, 8 * band + frame * _POLAR_COUNTERS[counter_index, 1], 2
    else:
        axis, key, step = counter_index % 3, 0, 1
        low = knn.positions[node, CELL_CENTER, axis] >> 3
        if counter_index >= 3:  # z again, within columns of 8 and 32 cells
            shift, axis, low = 2 * counter_index + 1, 2, knn.positions[node, CELL_CENTER, Z] >> 3
            key = (knn.positions[node, CELL_CENTER, X] >> shift << 24) + (
                knn.positions[node, CELL_CENTER, Y] >> shift
            )
    slot, mask = ((8 * key + counter_index) * 0x2545F4914F6CDD1D >> 32) + low, len(knn.counters) - 1
    return axis, np.uint32(slot & mask), np.uint32(slot + step & mask)


@jit_inline
def _write_neighbor_features(
    knn: KnnContext, node: int, frame: int, list_index: int, row: np.ndarray, start: int
) -> None:
    """Unused features are written past the end of the row, which avoids unpredictable branches."""
    positions, feature_neighbor_count = knn.positions, knn.feature_neighbor_count
    coded_count, discard_offset = 0, knn.input_count
    for slot in range(knn.neighbor_lists.shape[2]):
        if knn.neighbor_lists[list_index, node, slot] < 0:
            break
        neighbor = np.uint32(knn.neighbor_lists[list_index, node, slot])
        # Another substream may be writing this byte, in which case it is multiplied by 0.
        byte = np.uint8(
            positions[neighbor, CENTROID, BYTE] * ((knn.start <= neighbor) & (neighbor < knn.stop))
        )
        is_coded = np.uint8(byte != 0)
        if list_index == 0:
            a, b, c = compute_offsets(positions, node, neighbor, CELL_CENTER)
            is_adjacent = max(abs(a), abs(b), abs(c)) <= 16
            cell = _FRAME_CELLS[frame, np.uint8(WINDOW_CENTER + is_adjacent * (a + 3 * b + 9 * c >> 4))]
            children_offset = _select_branchless(cell < WINDOW_CENTER, 8 * cell, discard_offset)
            unpack_signed_bits(row, children_offset, TO_FRAME[frame, byte], 0)
            cell_offset = _select_branchless(is_adjacent, 8 * WINDOW_CENTER + cell, discard_offset)
            row[np.uint32(cell_offset)] = FIXED_ONE
        a, b, c = compute_offsets(positions, node, neighbor, is_coded)
        fourth_feature = c if knn.polar else abs(a) + abs(b) + abs(c)
        if knn.polar:
            a, b, c = compute_polar_offsets(positions, node, neighbor, is_coded)
            b *= _HANDEDNESS[frame]
        rank = _select_branchless(byte != 0, coded_count, slot - coded_count)
        coded_count += is_coded  # type: ignore[assignment]  # Numba widens it
        slot_offset = start + _SLOT_INPUTS * (2 * rank + is_coded)
        features = row[
            np.uint32(_select_branchless(rank < feature_neighbor_count, slot_offset, discard_offset)) :
        ]
        features[0], features[1], features[2], features[3] = (
            _compand_length(a),
            _compand_length(b),
            _compand_length(c),
            _compand_length(fourth_feature),
        )
        features[4], features[5] = FIXED_ONE, (CHILD_COUNTS[byte] - is_coded) * (FIXED_ONE // 2)
        height = c + 2 * _HISTOGRAM_BINS - 2
        if list_index and 0 <= height < 4 * _HISTOGRAM_BINS - 4:  # a histogram of the rays' heights
            histograms_offset = start + 2 * feature_neighbor_count * _SLOT_INPUTS
            bins = row[histograms_offset + _HISTOGRAM_BINS * is_coded + (height >> 2) :]
            bins[0] += (4 - (height & 3)) * (FIXED_ONE // 16)
            bins[1] += (height & 3) * (FIXED_ONE // 16)


@jit_inline
def _select_branchless(condition: bool, if_true: int, if_false: int) -> int:
    return if_false + (if_true - if_false & -np.int64(condition))  # type: ignore[return-value]


@jit_internal
def compute_knn_features(knn: KnnContext, nodes: np.ndarray, output: np.ndarray) -> None:
    """Write the network inputs of `nodes` to consecutive rows of `output`, and overwrite 8 more values."""
    positions, list_inputs = knn.positions, 2 * knn.feature_neighbor_count * _SLOT_INPUTS
    for index in range(len(nodes)):
        node, row = np.uint32(nodes[index]), output[index * knn.input_count :]
        for start in range(0, knn.input_count, 8):
            unpack_signed_bits(row, start, 0, 0)
        frame, start = np.uint8(get_knn_frame(knn, node)), _WINDOW_INPUTS + list_inputs
        _write_neighbor_features(knn, node, frame, 0, row, _WINDOW_INPUTS)
        if len(knn.neighbor_lists) > 1:
            _write_neighbor_features(knn, node, frame, 1, row, start)
            start += list_inputs + 2 * _HISTOGRAM_BINS
        for counter_index in range(knn.counter_count):
            _, low, high = _locate_counters(knn, node, frame, counter_index)
            for counter in (knn.counters[low], knn.counters[high]):
                row[start], row[start + 1] = _COUNTER_FEATURES[counter, 0], _COUNTER_FEATURES[counter, 1]
                start += 2
        if knn.polar:
            x, y = abs(positions[node, CELL_CENTER, X]), abs(positions[node, CELL_CENTER, Y])
            row[start] = _compand_length(positions[node, CELL_CENTER, RANGE] >> 5) - 2 * FIXED_ONE
            row[start + 1] = min(
                max(positions[node, CELL_CENTER, SLOPE] >> UNIT_BITS - 11, -4 * FIXED_ONE), 4 * FIXED_ONE
            )
            row[start + 2] = np.int64(2.0 * FIXED_ONE * min(x, y) / max(x, y, 1)) - FIXED_ONE
            row[start + 3] = _compand_length(positions[node, CELL_CENTER, Z]) >> 1
        for feature in range(_LEVEL_INPUTS):
            row[start + _NODE_INPUTS + feature] = knn.level_features[feature]


@jit_inline
def update_knn_context(knn: KnnContext, node: int, frame: int, byte: int) -> None:
    """Store the occupancy `byte` of `node`, whose frame is `frame`, and update its counters."""
    locate_children(knn.positions, node, byte, knn.polar)
    for counter_index in range(knn.counter_count):
        axis, low, high = _locate_counters(knn, node, frame, counter_index)
        knn.counters[low] = _NEXT_COUNTER[np.uint8(byte & _LOW_CHILDREN[axis] != 0), knn.counters[low]]
        knn.counters[high] = _NEXT_COUNTER[np.uint8(byte & ~_LOW_CHILDREN[axis] != 0), knn.counters[high]]
