"""Converting color to the convention of the output format, reversibly.

PLY, XYZ and PTS have 8-bit red, green and blue, PCD has one packed `rgb` or `rgba`, and LAS has 16-bit
fields. Other text formats have three columns of any range.
Values that the converted color does not determine are stored beside it, as `original_red` and so on.
"""

from dataclasses import replace

import numpy as np

from pcc.cloud import PointCloud
from pcc.errors import PccError
from pcc.io.color import (
    COLOR_CHANNELS,
    convert_to_rgb8,
    find_color_columns,
    get_stored_rgb,
    infer_bit_depth,
    is_packed_color,
)
from pcc.io.data_loss import fits_dtype

# The metadata key with the convention that the source file departed from. Output to that format is unchanged.
LAYOUT_KEY = "color_layout"
_CONVENTIONS = {
    **dict.fromkeys([".ply", ".xyz", ".pts", ".ptx", ".asc"], "ply"),
    ".pcd": "pcd",
    **dict.fromkeys([".las", ".laz"], "las"),
    **dict.fromkeys([".csv", ".txt", ".e57"], "table"),
}
_ORIGINALS = [f"original_{name}" for name in COLOR_CHANNELS]
_PADDING_NAMES = {"rgb": "rgb_padding", "rgba": "rgba_padding"}  # for a fourth byte that is not opacity


def mark_color_layout(cloud: PointCloud, suffix: str) -> None:
    """Record in the metadata of a cloud just read that its color departs from its format's convention."""
    if _list_names_to_convert(cloud, convention := _CONVENTIONS.get(suffix)):
        cloud.metadata[LAYOUT_KEY] = convention


def convert_color(cloud: PointCloud, suffix: str) -> PointCloud:
    """Return the cloud with its color in the convention of the format with this suffix.

    The cloud is unchanged if its values are outside every color range, or if the new names are in use.
    """
    convention = _CONVENTIONS.get(suffix)
    if cloud.metadata.get(LAYOUT_KEY) == convention or not (
        names := _list_names_to_convert(cloud, convention)
    ):
        return cloud
    other_attributes = {name: values for name, values in cloud.attributes.items() if name not in names}
    try:
        color = _convert_channels(cloud, other_attributes, convention)
    except PccError:
        return cloud
    color |= _get_fourth_channel(names[0], cloud.attributes[names[0]])
    if color.keys() & other_attributes.keys():
        return cloud
    if convention == "pcd":
        if {"rgb", "rgba"} & other_attributes.keys():
            return cloud
        color = _pack_channels(color, other_attributes)
    attributes: dict[str, np.ndarray] = {}
    for name in cloud.attributes:  # the color keeps its position
        if name in names:
            attributes |= color
        elif name in other_attributes:
            attributes[name] = other_attributes[name]
    return replace(cloud, attributes=attributes)


def _list_names_to_convert(cloud: PointCloud, convention: str | None) -> list[str]:
    types = {name: (values.dtype, values.shape[1:]) for name, values in cloud.attributes.items()}
    if convention is None or not all(isinstance(name, str) for name in types):
        return []
    if not (names := list(dict.fromkeys(name for name, _ in find_color_columns(types)))):
        return []
    is_packed = is_packed_color(names[0], *types[names[0]])
    is_16_bit = names == COLOR_CHANNELS and all(types[name][0] == np.uint16 for name in names)
    needs_conversion = {
        "ply": is_packed or (is_16_bit and "las" in cloud.metadata),
        "table": is_packed,
        "pcd": not is_packed,
        "las": convention == "las" and (not is_16_bit or _has_unscaled_uint16(cloud, names)),
    }
    return names if needs_conversion[convention] else []


def _is_from_las(cloud: PointCloud) -> bool:
    return "las" in cloud.metadata or "las_header" in cloud.metadata


def _has_unscaled_uint16(cloud: PointCloud, names: list[str]) -> bool:
    """Return whether uint16 channels use fewer than 16 bits. LAS color is exempt, and returns unchanged."""
    return (
        not _is_from_las(cloud)
        and infer_bit_depth(np.column_stack([cloud.attributes[n] for n in names])) < 16
    )


def _convert_channels(
    cloud: PointCloud, other_attributes: dict[str, np.ndarray], convention: str | None
) -> dict[str, np.ndarray]:
    """Return red, green and blue, and any originals. Removes restored originals from `other_attributes`."""
    rgb = get_stored_rgb(cloud)
    assert rgb is not None
    is_widened, is_restored = rgb.dtype == np.uint16, False
    if all(name in other_attributes and other_attributes[name].ndim == 1 for name in _ORIGINALS):
        original = np.column_stack([other_attributes[name] for name in _ORIGINALS])
        convert = _convert_to_16_bits if is_widened else convert_to_rgb8
        # The originals no longer apply once the color has been edited.
        if is_restored := original.dtype.kind in "uif" and np.array_equal(convert(original), rgb):
            rgb = original
            for name in _ORIGINALS:
                del other_attributes[name]
    is_las_color = rgb.dtype == np.uint16 and _is_from_las(cloud)
    is_scaling_reversible = rgb.dtype.kind != "f" and infer_bit_depth(rgb) in (8, 16)
    if convention == "las":
        converted = rgb if is_las_color else _convert_to_16_bits(rgb)
        is_reversible = is_las_color or is_scaling_reversible
    elif (
        convention != "pcd"
        and is_restored
        and (is_widened or rgb.dtype.kind == "f" or not _is_from_las(cloud))
    ):
        converted, is_reversible = rgb, True
    else:
        converted = convert_to_rgb8(rgb)
        is_reversible = is_scaling_reversible and np.array_equal(
            _convert_to_16_bits(converted), rgb if is_las_color else _convert_to_16_bits(rgb)
        )
    originals = {} if is_reversible else dict(zip(_ORIGINALS, rgb.T, strict=True))
    return dict(zip(COLOR_CHANNELS, converted.T, strict=True)) | originals


def _convert_to_16_bits(rgb: np.ndarray) -> np.ndarray:
    """Scale color from its inferred bit depth to the range of uint16."""
    if rgb.dtype == np.uint8:
        return rgb * np.uint16(257)
    factor = 65535 / (2 ** infer_bit_depth(rgb) - 1)
    return np.rint(rgb.astype(np.float64) * factor).clip(0, 65535).astype(np.uint16)


def _get_fourth_channel(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    if values.shape[1:] == (4,):
        return {"alpha": values[:, 3]}
    if not is_packed_color(name, values.dtype, values.shape[1:]):
        return {}
    high_byte = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).view(np.uint8)[3::4]
    if name.lower() == "rgb":
        return {_PADDING_NAMES["rgb"]: high_byte} if high_byte.any() else {}
    # PCL often leaves every alpha 0, with which PLY viewers would draw nothing.
    return {"alpha" if high_byte.any() else _PADDING_NAMES["rgba"]: high_byte}


def _pack_channels(
    color: dict[str, np.ndarray], other_attributes: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Pack as PCL does: `rgb` is float32 and `rgba` is uint32. Removes a packed fourth byte from its dict."""
    channels = [color.pop(name) for name in reversed(COLOR_CHANNELS)]
    packed_name, high_byte = "rgb", np.zeros_like(channels[0])
    for name, target in (("alpha", "rgba"), *((padding, key) for key, padding in _PADDING_NAMES.items())):
        owner = color if name in color else other_attributes
        values = owner.get(name)
        if (
            values is None
            or values.ndim != 1
            or values.dtype.kind not in "iu"
            or not fits_dtype("u1", values)
        ):
            continue
        if name != "alpha" or values.any():  # an alpha of zeros would be unpacked as padding
            packed_name, high_byte = target, owner.pop(name).astype(np.uint8)
            break
    packed = np.column_stack([*channels, high_byte]).view("<f4" if packed_name == "rgb" else "<u4")
    return {packed_name: packed[:, 0]} | color
