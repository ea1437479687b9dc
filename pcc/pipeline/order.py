"""Codes the row order of a file, given its points in Morton order.

Sorted files differ in how their sort key interleaves the bits of x, y and z: by axis, by blocks or as a
Morton code. The encoder fits such a key, and codes the permutation that remains after sorting by it.
"""

import numpy as np

from pcc.attributes.lossless.channels import decode_sequence, encode_sequence
from pcc.bitstream.primitives import ByteReader, encode_length_prefixed
from pcc.errors import StreamError
from pcc.geometry.morton import argsort_stable
from pcc.jit import count_leading_zeros, jit_no_alloc

_MAX_KEY_BITS = 62
_BIT_POSITION_COUNT = 35  # 32 bits of a voxel, a carry from its origin, and 0 for no difference


def encode_order(voxel_coordinates: np.ndarray, origin: tuple[int, ...], rows: np.ndarray) -> bytes:
    """Return the `order` section. The voxels are in file order, and `rows` is their Morton order."""
    voxel_coordinates = _align_to_origin(voxel_coordinates, origin)
    sort_key = _fit_sort_key(voxel_coordinates)
    sorted_rows = rows[argsort_stable(_compute_keys(voxel_coordinates, sort_key)[rows])]
    if (sorted_rows[1:] > sorted_rows[:-1]).all():
        return encode_length_prefixed(sort_key)
    ranks = np.empty_like(sorted_rows)
    ranks[sorted_rows] = np.arange(len(ranks))
    _convert_lehmer_code(ranks, _create_fenwick_tree(len(ranks)), False)
    return encode_length_prefixed(sort_key) + encode_sequence(ranks, len(ranks) - 1)


def decode_order(voxel_coordinates: np.ndarray, origin: tuple[int, ...], data: bytes) -> np.ndarray:
    """Return, for each row of the file, its index in the Morton-ordered `voxel_coordinates`."""
    reader = ByteReader(data)
    if len(sort_key := reader.read_length_prefixed()) > _MAX_KEY_BITS or max(sort_key, default=0) >= 6 * (
        _BIT_POSITION_COUNT - 1
    ):
        raise StreamError("the stream is corrupt: its order section has an invalid sort key")
    sorted_rows = argsort_stable(_compute_keys(_align_to_origin(voxel_coordinates, origin), sort_key))
    if not reader.remaining:
        return sorted_rows
    ranks = decode_sequence(reader, len(voxel_coordinates), len(voxel_coordinates) - 1)
    _convert_lehmer_code(ranks, _create_fenwick_tree(len(ranks)), True)
    return sorted_rows[ranks]


def _create_fenwick_tree(count: int) -> np.ndarray:
    """Return a Fenwick tree of `count` ones: entry i sums as many items as the lowest set bit of i."""
    index = np.arange(count + 1, dtype=np.int32)
    return index & -index


@jit_no_alloc
def _convert_lehmer_code(ranks: np.ndarray, unused_counts: np.ndarray, is_inverse: bool) -> None:
    """Convert a permutation to its Lehmer code in place, or back. An ascending run becomes a constant."""
    for row in range(len(ranks)):
        index, smaller_count, target = (
            0,
            0,
            min(ranks[row], len(ranks) - 1 - row) if is_inverse else ranks[row],
        )
        for bit in range(63 - count_leading_zeros(len(ranks)), -1, -1):
            next_index = index + (1 << bit)
            if next_index <= len(ranks):
                if (smaller_count + unused_counts[next_index] if is_inverse else next_index) <= target:
                    index, smaller_count = next_index, smaller_count + unused_counts[next_index]
                else:
                    unused_counts[next_index] -= 1
        ranks[row] = index if is_inverse else smaller_count


def _align_to_origin(voxel_coordinates: np.ndarray, origin: tuple[int, ...]) -> np.ndarray:
    """Shift the voxels so that blocks start at multiples of their size in the file's coordinates."""
    period = 1 << int(voxel_coordinates.max()).bit_length()
    return voxel_coordinates + np.array([start % period for start in origin])


def _fit_sort_key(voxel_coordinates: np.ndarray) -> bytes:
    """Return the sort key's bits from the highest, each as 6 * bit position + 2 * axis + is_descending.

    Two consecutive rows are ordered by the first key bit in which they differ. Each step greedily takes the
    bit whose still unordered pairs agree most on its direction.
    """
    counts = np.zeros((2 * _BIT_POSITION_COUNT,) * 3, np.int32)
    _count_differences(voxel_coordinates, counts)
    difference_types = np.argwhere(counts)
    pair_counts, remaining_bits, sort_key = (
        counts[tuple(difference_types.T)],
        [int(voxel_coordinates.max()).bit_length()] * 3,
        bytearray(),
    )
    while any(remaining_bits) and len(sort_key) < _MAX_KEY_BITS and len(pair_counts):
        votes = {
            axis: [
                int(pair_counts[difference_types[:, axis] == 2 * bit_position + is_descending].sum())
                for is_descending in (0, 1)
            ]
            for axis, bit_position in enumerate(remaining_bits)
            if bit_position
        }
        axis = min(votes, key=lambda axis: min(votes[axis]) / max(sum(votes[axis]), 1))
        is_unordered = difference_types[:, axis] >> 1 != remaining_bits[axis]
        difference_types, pair_counts = difference_types[is_unordered], pair_counts[is_unordered]
        remaining_bits[axis] -= 1
        sort_key.append(6 * remaining_bits[axis] + 2 * axis + (votes[axis][1] > votes[axis][0]))
    return bytes(sort_key)


@jit_no_alloc
def _count_differences(voxel_coordinates: np.ndarray, counts: np.ndarray) -> None:
    """Count consecutive pairs by, for each axis, 2 * the bit length of their XOR + is_descending."""
    for row in range(1, len(voxel_coordinates)):
        current, previous = voxel_coordinates[row], voxel_coordinates[row - 1]
        counts[
            2 * (64 - count_leading_zeros(current[0] ^ previous[0])) + (current[0] < previous[0]),
            2 * (64 - count_leading_zeros(current[1] ^ previous[1])) + (current[1] < previous[1]),
            2 * (64 - count_leading_zeros(current[2] ^ previous[2])) + (current[2] < previous[2]),
        ] += 1


def _compute_keys(voxel_coordinates: np.ndarray, sort_key: bytes) -> np.ndarray:
    tables = np.zeros((3, 5, 256), np.int64)  # the key bits of each byte of each axis
    for key_position, code in enumerate(reversed(sort_key)):
        bit_position, axis, is_descending = code // 6, code % 6 // 2, code % 2
        tables[axis, bit_position // 8] |= (
            np.arange(256) >> bit_position % 8 & 1 ^ is_descending
        ) << key_position
    _look_up_keys(voxel_coordinates, tables, keys := np.zeros(len(voxel_coordinates), np.int64))
    return keys


@jit_no_alloc
def _look_up_keys(voxel_coordinates: np.ndarray, tables: np.ndarray, keys: np.ndarray) -> None:
    for row in range(len(voxel_coordinates)):
        key = 0
        for axis in range(3):
            for byte in range(5):
                key |= tables[axis, byte, np.uint8(voxel_coordinates[row, axis] >> 8 * byte)]
        keys[row] = key
