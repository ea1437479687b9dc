"""Conversion between RGB and rows of four float32 values: BT.709 Y, U and V, and a padding lane."""

import numpy as np

from pcc.jit import jit_no_alloc

# Gray is offset from zero, so that differences of colors are never subnormal.
VALUE_OFFSET = 384
# Decoded values are clamped, even in a corrupt stream.
MIN_VALUE, MAX_VALUE = VALUE_OFFSET - 256, VALUE_OFFSET + 256
_RED, _BLUE = 0.2126, 0.0722
_GREEN = 1 - _RED - _BLUE


def compute_mean_yuv(rgb: np.ndarray, point_starts: np.ndarray) -> np.ndarray:
    """Return the (nodes, 4) mean color of the rows of `rgb` between consecutive `point_starts`."""
    means = np.full((len(point_starts) - 1, 4), VALUE_OFFSET, np.float32)
    _accumulate_means(rgb, point_starts, means)
    return means


@jit_no_alloc
def _accumulate_means(rgb: np.ndarray, point_starts: np.ndarray, means: np.ndarray) -> None:
    for node in range(len(means)):
        red = green = blue = 0.0
        for row in range(point_starts[node], point_starts[node + 1]):
            red, green, blue = red + rgb[row, 0], green + rgb[row, 1], blue + rgb[row, 2]
        luma, count = _RED * red + _GREEN * green + _BLUE * blue, point_starts[node + 1] - point_starts[node]
        means[node, 0] += luma / count - 128
        means[node, 1] += (blue - luma) / (count * (2 - 2 * _BLUE))
        means[node, 2] += (red - luma) / (count * (2 - 2 * _RED))


def convert_to_rgb(colors: np.ndarray) -> np.ndarray:
    """Return the (N, 3) uint8 RGB values of (N, 4) YUV `colors`."""
    luma, u, v = (channel - VALUE_OFFSET for channel in colors.T[:3])
    red, blue = luma + (2 - 2 * _RED) * v, luma + (2 - 2 * _BLUE) * u
    green = (luma - _RED * red - _BLUE * blue) / _GREEN
    return np.column_stack(
        [(np.rint(values) + 128).clip(0, 255).astype(np.uint8) for values in (red, green, blue)]
    )
