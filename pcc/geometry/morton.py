"""Morton order, the row order of every voxel set. x is the lowest bit, so octant = x + 2y + 4z."""

import numpy as np

from pcc.jit import jit_alloc

_KEY_BITS = 21  # bits of each axis that fit one int64 key

OCTANTS = np.array([(i & 1, i >> 1 & 1, i >> 2) for i in range(8)])
WINDOW = np.array([(i % 3 - 1, i // 3 % 3 - 1, i // 9 - 1) for i in range(27)])  # x varies fastest
WINDOW_CENTER = 13

# Voxel k of the window around octant j is octant WINDOW_OCTANT[j, k] of voxel WINDOW_PARENT[j, k] of
# the parent's window. Each level's neighbors thus follow from the parent level, without a search.
_child_offsets = OCTANTS[:, None] + WINDOW
WINDOW_PARENT = ((_child_offsets >> 1) + 1) @ np.array([1, 3, 9])
WINDOW_OCTANT = (_child_offsets & 1) @ np.array([1, 2, 4])


@jit_alloc
def _encode_keys(xyz: np.ndarray, shift: int) -> np.ndarray:
    keys = np.zeros(len(xyz), np.int64)
    for row in range(len(xyz)):
        for axis in range(3):
            bits = (xyz[row, axis] >> shift) & 0x1FFFFF
            bits = (bits | bits << 32) & 0x1F00000000FFFF
            bits = (bits | bits << 16) & 0x1F0000FF0000FF
            bits = (bits | bits << 8) & 0x100F00F00F00F00F
            bits = (bits | bits << 4) & 0x10C30C30C30C30C3
            bits = (bits | bits << 2) & 0x1249249249249249
            keys[row] |= bits << axis
    return keys


def argsort_morton(xyz: np.ndarray) -> np.ndarray:
    """Return the stable permutation that sorts `xyz`, (N, 3) int64 in [0, 2^42), into Morton order."""
    if xyz.max(initial=0) >> _KEY_BITS:
        return np.lexsort((_encode_keys(xyz, 0), _encode_keys(xyz, _KEY_BITS)))
    return argsort_stable(_encode_keys(xyz, 0))


def argsort_stable(keys: np.ndarray) -> np.ndarray:
    """Return the stable argsort of non-negative int64 `keys`.

    If the keys have enough spare bits, each is packed with its row, so that a faster unstable sort suffices.
    """
    row_bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + row_bits > 63:
        return np.argsort(keys, kind="stable")
    packed_keys = keys << row_bits | np.arange(len(keys))
    packed_keys.sort()
    return packed_keys & (1 << row_bits) - 1


def morton_unique(xyz: np.ndarray, overwrite: bool = False) -> np.ndarray:
    """Return the distinct rows of `xyz` as int64, in Morton order.

    Args:
        xyz: (N, 3) integers in [0, 2^42).
        overwrite: Allow the result to reuse the memory of `xyz`.
    """
    xyz = np.ascontiguousarray(xyz, dtype=np.int64)
    if (bits := int(xyz.max(initial=0)).bit_length()) > _KEY_BITS:
        xyz = xyz.take(argsort_morton(xyz), axis=0)
        return xyz.compress(mark_run_starts(xyz), axis=0)
    keys = _encode_keys(xyz, 0).astype(np.int32 if bits <= 10 else np.int64, copy=False)
    keys.sort()  # several times faster than sorting the rows by key
    output = xyz if overwrite else np.empty_like(xyz)
    return output[: _decode_unique_keys(keys, output)]


@jit_alloc
def _decode_unique_keys(keys: np.ndarray, xyz: np.ndarray) -> int:
    count = min(len(keys), 1)
    for row in range(1, len(keys)):
        keys[np.uint64(count)] = key = keys[row]
        count += key != keys[np.uint64(count - 1)]
    for row in range(count):
        for axis in range(3):
            bits = keys[row] >> axis & 0x1249249249249249
            bits = (bits | bits >> 2) & 0x10C30C30C30C30C3
            bits = (bits | bits >> 4) & 0x100F00F00F00F00F
            bits = (bits | bits >> 8) & 0x1F0000FF0000FF
            bits = (bits | bits >> 16) & 0x1F00000000FFFF
            xyz[row, axis] = (bits | bits >> 32) & 0x1FFFFF
    return count


def mark_run_starts(xyz: np.ndarray) -> np.ndarray:
    """Return the (N,) mask of the rows of `xyz` that differ from the previous row."""
    starts = np.ones(len(xyz), bool)
    differs = xyz[1:] != xyz[:-1]
    starts[1:] = differs[:, 0] | differs[:, 1] | differs[:, 2]
    return starts


def compute_bounds(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and maximum of each column. NumPy's axis=0 reduction is ten times slower."""
    return np.array([column.min() for column in xyz.T]), np.array([column.max() for column in xyz.T])
