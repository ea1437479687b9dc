"""BT.709 luma and chroma for the color metrics."""

import numpy as np

_BT709 = np.array([[0.2126, 0.7152, 0.0722], [-0.1146, -0.3854, 0.5], [0.5, -0.4542, -0.0458]])


def convert_to_yuv(rgb: np.ndarray) -> np.ndarray:
    """Return the (3, N) float32 full-range BT.709 planes, from 0 to 1, of the (N, 3) uint8 `rgb`."""
    planes = np.empty((3, len(rgb)), np.float32)
    for plane, weights, offset in zip(planes, _BT709, (0, 0.5, 0.5), strict=True):
        plane[:] = _compute_weighted_sum(rgb, weights) / 255 + offset
    return planes


def compute_integer_luma(rgb: np.ndarray) -> np.ndarray:
    """Return the (N,) luma of the (N, 3) uint8 `rgb`, from 0 to 255, with halves rounded up."""
    return np.floor(_compute_weighted_sum(rgb, _BT709[0]) + 0.5)


def _compute_weighted_sum(rgb: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """This avoids BLAS, which may round identical rows differently."""
    return weights[0] * rgb[:, 0] + weights[1] * rgb[:, 1] + weights[2] * rgb[:, 2]
