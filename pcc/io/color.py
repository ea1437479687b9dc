"""Finding a cloud's color among its attributes, and converting it to 8-bit RGB."""

import math
from collections.abc import Mapping

import numpy as np

from pcc.cloud import PointCloud
from pcc.errors import PccError

COLOR_CHANNELS = ["red", "green", "blue"]
_CHANNEL_NAMES = [COLOR_CHANNELS, ("r", "g", "b"), ("diffuse_red", "diffuse_green", "diffuse_blue")]
_ARRAY_NAMES = ("rgb", "rgba", "color", "colors", "colour", "colours")


def is_packed_color(name: str, dtype: np.dtype, shape: tuple[int, ...]) -> bool:
    """Return whether an attribute is PCL's packed color: blue, green, red and alpha in one number.

    Args:
        name: The attribute's name.
        dtype: Its type.
        shape: The shape of one point's value.
    """
    return name.lower() in ("rgb", "rgba") and dtype.itemsize == 4 and not shape


def find_color_columns(types: Mapping[str, tuple[np.dtype, tuple[int, ...]]]) -> list[tuple[str, int]]:
    """Return the attribute name and column index of red, green and blue, or an empty list.

    The columns of a packed color are its bytes, least significant first.

    Args:
        types: The dtype and per-point shape of each attribute.
    """
    numeric_types = {
        name: (dtype, shape)
        for name, (dtype, shape) in types.items()
        if dtype.kind in "iuf" and dtype.itemsize <= 8
    }
    scalar_names = {name.lower(): name for name, (_, shape) in numeric_types.items() if math.prod(shape) == 1}
    for names in _CHANNEL_NAMES:
        if all(name in scalar_names for name in names):
            return [(scalar_names[name], 0) for name in names]
    for name, (dtype, shape) in numeric_types.items():
        if is_packed_color(name, dtype, shape):
            return [(name, column) for column in (2, 1, 0)]
        if name.lower() in _ARRAY_NAMES and shape in ((3,), (4,)):
            return [(name, column) for column in range(3)]
    return []


def get_stored_rgb(cloud: PointCloud) -> np.ndarray | None:
    """Return the (N, 3) color of `cloud` in the file's type and range, or None if it has no color."""
    types = {name: (values.dtype, values.shape[1:]) for name, values in cloud.attributes.items()}
    columns = []
    for name, column in find_color_columns(types):
        values = cloud.attributes[name]
        if is_packed_color(name, *types[name]):
            values = (
                np.ascontiguousarray(values, values.dtype.newbyteorder("<")).view(np.uint8).reshape(-1, 4)
            )
        columns.append(values[:, column].ravel() if values.ndim > 1 else values)
    return np.column_stack(columns) if columns else None


def infer_bit_depth(rgb: np.ndarray, headroom: float = 0.0) -> int:
    """Return the smallest of 8, 10, 12, 14 and 16 bits that holds the values, or 1 for fractions.

    No file declares its depth, and many LAS files hold fewer than 16 bits in their 16-bit fields. Floats
    below 2 are fractions. They may overshoot their range a little, as a lossy decoder's output does.

    Args:
        rgb: The (N, 3) color, in its stored type.
        headroom: The fraction by which values may exceed a depth's range, as unclipped lossy output does.

    Raises:
        PccError: A value lies outside 0 to 65535.
    """
    minimum, maximum = float(rgb.min(initial=0)), float(rgb.max(initial=0))
    if not -0.25 < minimum <= maximum <= 65535:
        raise PccError(f"color values must be between 0 and 65535, not {minimum:g} to {maximum:g}")
    if maximum < 2 and rgb.dtype.kind == "f":
        return 1
    bit_depth = next(depth for depth in (8, 10, 12, 14, 16) if maximum < (1 + headroom) * 2**depth)
    # Dark 16-bit color that was widened from 8 bits is as small, and consists of multiples of 256 or 257.
    if (
        maximum >= 256
        and bit_depth < 16
        and any(not (rgb[:64] % factor).any() and not (rgb % factor).any() for factor in (256, 257))
    ):
        return 16
    return bit_depth


def convert_to_rgb8(rgb: np.ndarray, bit_depth: int | None = None) -> np.ndarray:
    """Return the (N, 3) color `rgb` as uint8, scaled from `bit_depth` or else from its inferred depth."""
    if rgb.dtype == np.uint8:
        return rgb
    bit_depth = bit_depth or infer_bit_depth(rgb)
    if bit_depth > 8:  # the high byte inverts both a shift and a rescaling
        return (rgb // 2 ** (bit_depth - 8)).clip(0, 255).astype(np.uint8)
    return np.rint(rgb * (255.0 if bit_depth == 1 else 1.0)).clip(0, 255).astype(np.uint8)


def get_rgb8(cloud: PointCloud) -> np.ndarray | None:
    """Return the (N, 3) uint8 color of `cloud`, or None. The all-zero fields of a LAS file are no color."""
    stored_rgb = get_stored_rgb(cloud)
    return convert_to_rgb8(stored_rgb) if stored_rgb is not None and stored_rgb.any() else None


def create_colored_cloud(xyz: np.ndarray, colors: np.ndarray | None) -> PointCloud:
    """Return a cloud of the points `xyz` with the (N, 3) `colors`, if any, as red, green and blue."""
    return PointCloud(xyz, {} if colors is None else dict(zip(COLOR_CHANNELS, colors.T, strict=True)))
