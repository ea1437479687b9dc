"""Lossy coding of color of any bit depth and range, by mapping it to the 8 bits that RAHT codes."""

import numpy as np

from pcc.attributes.lossless.channels import MortonOrderedPoints
from pcc.bitstream.primitives import (
    ByteReader,
    deflate_bytes,
    encode_float64,
    encode_length_prefixed,
    inflate_bytes,
)
from pcc.errors import StreamError

_STANDARD_SCALES = (255, 65535, 1)  # a scale's code is its index
_CUSTOM_SCALE = len(_STANDARD_SCALES)
_MAX_MAGNITUDE = 1e300  # a difference of larger values could overflow
_MAX_OUTLIER_FRACTION, _MIN_OUTLIER_COUNT = 0.001, 8  # of the points, at each end of the range


def encode_lossy_color(channels: list[np.ndarray], points: MortonOrderedPoints, qp: int) -> bytes:
    """Return the `colour` section for the red, green and blue `channels`.

    The values' range is mapped to 8 bits. Values that are not finite, and a few that lie far outside
    the others' range, are stored losslessly, so that they do not cost the others their precision.
    """
    from pcc.attributes import raht

    rgb = np.column_stack(channels).take(points.rows, axis=0)
    if rgb.dtype == np.uint8:
        return bytes([0, rgb.max()]) + raht.encode_color(points.voxel_coordinates, rgb, qp)
    is_float = rgb.dtype.kind == "f"
    rgb = rgb.astype(np.float64)
    is_outlier = _find_outliers(rgb, is_float)
    inliers = rgb[~is_outlier] if is_outlier.any() else rgb
    offset, maximum = float(inliers.min(initial=0)), float(inliers.max(initial=0))
    scale = _choose_scale(maximum - offset, is_float, bool((inliers == np.rint(inliers)).all()))
    if is_outlier.any():
        rgb[is_outlier] = inliers.mean() if inliers.size else 0
    max_level = min(int(np.ceil((maximum - offset) / scale * 255)), 255)
    if offset == 0 and scale in _STANDARD_SCALES and not is_outlier.any():
        header = bytes([_STANDARD_SCALES.index(scale), max_level])
    else:
        header = bytes([_CUSTOM_SCALE, max_level]) + encode_float64(offset) + encode_float64(scale)
        for channel, mask in zip(channels, is_outlier.T, strict=True):
            values = channel[points.rows[mask]].astype(channel.dtype.newbyteorder("<"))
            header += encode_length_prefixed(
                deflate_bytes(np.packbits(mask).tobytes() + values.tobytes()) if len(values) else b""
            )
    return header + raht.encode_color(
        points.voxel_coordinates, np.rint((rgb - offset) / scale * 255).astype(np.uint8), qp
    )


def decode_lossy_color(
    section: bytes, points: MortonOrderedPoints, dtypes: list[np.dtype]
) -> list[np.ndarray]:
    """Return the red, green and blue channels, of the types `dtypes`."""
    from pcc.attributes import raht

    scale_code, max_level = (reader := ByteReader(section)).read_bytes(2)
    if scale_code > _CUSTOM_SCALE:
        raise StreamError(f"the stream's color has an unknown scale code: {scale_code}")
    if scale_code == _CUSTOM_SCALE:
        offset, scale, patches = (
            reader.read_float64(),
            reader.read_float64(),
            [reader.read_length_prefixed() for _ in dtypes],
        )
        if not (abs(offset) <= _MAX_MAGNITUDE and 0 < scale <= 2 * _MAX_MAGNITUDE):
            raise StreamError(f"the stream's color has an offset of {offset} and a scale of {scale}")
    else:
        offset, scale, patches = 0, _STANDARD_SCALES[scale_code], [b""] * len(dtypes)
    rgb = raht.decode_color(points.voxel_coordinates, reader.read_remaining())
    levels = offset + np.arange(256).clip(max=max_level) * (scale / 255)
    channels = []
    for indices, dtype, patch in zip(rgb.T, dtypes, patches, strict=True):
        channel = np.empty(len(points), dtype)
        channel[points.rows] = _convert_levels(levels, dtype).take(indices)
        if patch:
            _restore_outliers(channel, points.rows, patch)
        channels.append(channel)
    return channels


def _find_outliers(rgb: np.ndarray, is_float: bool) -> np.ndarray:
    """Return a mask of the values that are not finite, or that would more than double the range."""
    is_outlier = ~(np.abs(rgb) <= _MAX_MAGNITUDE)
    red, green, blue = (np.where(is_outlier, 0, rgb) if is_outlier.any() else rgb).T
    rank = min(max(int(_MAX_OUTLIER_FRACTION * len(rgb)), _MIN_OUTLIER_COUNT), (len(rgb) - 1) // 4)
    low = min(np.partition(np.minimum(np.minimum(red, green), blue), rank)[rank], 0)
    high = max(np.partition(np.maximum(np.maximum(red, green), blue), -1 - rank)[-1 - rank], 0)
    span = _choose_scale(float(high - low), is_float, False)
    return is_outlier | (rgb < low - span) | (rgb > low + 2 * span)


def _choose_scale(span: float, is_float: bool, is_integer_valued: bool) -> float:
    """Return the range that 8 bits cover: a standard scale that `span` nearly fills, or else `span`."""
    if is_float and (span == 0 or 1 / 16 < span <= 1):
        return 1
    if span <= 255 and (not is_float or is_integer_valued or span > 127):
        return 255
    return 65535 if 32767 < span <= 65535 else span


def _convert_levels(levels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "f":
        return levels.clip(np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)
    limits = np.iinfo(dtype)
    return np.array([min(max(round(level), limits.min), limits.max) for level in levels.tolist()], dtype)


def _restore_outliers(channel: np.ndarray, rows: np.ndarray, patch: bytes) -> None:
    mask_bytes = -(-len(channel) // 8)
    reader = ByteReader(inflate_bytes(patch, mask_bytes + channel.nbytes))
    mask = np.unpackbits(np.frombuffer(reader.read_bytes(mask_bytes), np.uint8), count=len(channel)).view(
        bool
    )
    values = reader.read_bytes(int(mask.sum()) * channel.itemsize)
    channel[rows[mask]] = np.frombuffer(values, channel.dtype.newbyteorder("<"))
