"""The orthonormal Haar transform of up to eight siblings, weighted by their point counts.

It consists of twelve Givens rotations of eight slots. Slot 0 becomes the DC coefficient. In the index of any
other slot, bit i is set if the coefficient is a difference along axis i.
"""

import numpy as np

from pcc.jit import jit_inline
from pcc.jit.simd.float32 import VECTOR_WIDTH, float32x4, float32x32, store_vector

_PAIRS = np.array([(low, low + axis) for axis in (1, 2, 4) for low in range(8) if not low & axis], np.uint8)
ROTATION_COUNT = len(_PAIRS)


@jit_inline
def compute_givens_rotations(weights: np.ndarray, rotations: np.ndarray) -> None:
    """Fill `rotations` with cosines and sines. The (8,) `weights` stay positive in the occupied slots."""
    for rotation in range(ROTATION_COUNT):
        low, high = weights[_PAIRS[rotation, 0]], weights[_PAIRS[rotation, 1]]
        total = max(low + high, np.float32(1e-9))
        rotations[rotation, 0], rotations[rotation, 1] = np.sqrt(low / total), np.sqrt(high / total)
        # This weight of a difference compacts a constant gradient into one coefficient.
        weights[_PAIRS[rotation, 0]], weights[_PAIRS[rotation, 1]] = low + high, low * high / total


@jit_inline
def apply_forward_transform(rotations: np.ndarray, features: np.ndarray, colors: np.ndarray) -> None:
    """Transform the (8, VECTOR_WIDTH) `features` and the (8, 4) `colors` in place."""
    for rotation in range(ROTATION_COUNT):
        low, high, cosine, sine = (
            _PAIRS[rotation, 0],
            _PAIRS[rotation, 1],
            rotations[rotation, 0],
            rotations[rotation, 1],
        )
        low_features, high_features = (
            float32x32(features, VECTOR_WIDTH * low),
            float32x32(features, VECTOR_WIDTH * high),
        )
        store_vector(features, VECTOR_WIDTH * low, cosine * low_features + sine * high_features)
        store_vector(features, VECTOR_WIDTH * high, cosine * high_features - sine * low_features)
        low_color, high_color = float32x4(colors, 4 * low), float32x4(colors, 4 * high)
        store_vector(colors, 4 * low, cosine * low_color + sine * high_color)
        store_vector(colors, 4 * high, cosine * high_color - sine * low_color)


@jit_inline
def apply_inverse_transform(rotations: np.ndarray, colors: np.ndarray) -> None:
    """Invert the transform of the (8, 4) `colors` in place."""
    for rotation in range(ROTATION_COUNT - 1, -1, -1):
        low, high, cosine, sine = (
            _PAIRS[rotation, 0],
            _PAIRS[rotation, 1],
            rotations[rotation, 0],
            rotations[rotation, 1],
        )
        low_color, high_color = float32x4(colors, 4 * low), float32x4(colors, 4 * high)
        store_vector(colors, 4 * low, cosine * low_color - sine * high_color)
        store_vector(colors, 4 * high, cosine * high_color + sine * low_color)
