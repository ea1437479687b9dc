"""Arrays that start on a cache line. A vector or a record that straddles two takes twice as long to load."""

import math

import numpy as np
from numpy.typing import DTypeLike

CACHE_LINE_BYTES = 64


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return an uninitialized, C-contiguous array that starts on a cache line.

    Args:
        shape: The shape of the array.
        dtype: The element type.
    """
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(byte_count + CACHE_LINE_BYTES, np.uint8)
    return buffer[-buffer.ctypes.data % CACHE_LINE_BYTES :][:byte_count].view(dtype).reshape(shape)


def allocate_aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return `allocate_aligned(shape, dtype)` filled with zeros."""
    array = allocate_aligned(shape, dtype)
    array.fill(0)
    return array


def copy_aligned(array: np.ndarray) -> np.ndarray:
    """Return a C-contiguous copy of `array` that starts on a cache line."""
    copy = allocate_aligned(array.shape, array.dtype)
    copy[...] = array
    return copy
