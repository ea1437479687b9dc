"""The names and values of E57's point fields."""

from typing import Any

import numpy as np

from pcc.io.color import COLOR_CHANNELS

CUSTOM_PREFIX = "pcc"  # the extension that holds attributes without a standard field
NAMESPACES = {"nor": "http://www.libe57.org/E57_NOR_surface_normals.txt", CUSTOM_PREFIX: "urn:pcc:attributes"}
SPHERICAL_FIELDS = ["sphericalRange", "sphericalAzimuth", "sphericalElevation"]
_FIELD_NAMES = {
    **{axis: f"cartesian{axis.upper()}" for axis in "xyz"},
    **{f"n{axis}": f"nor:normal{axis.upper()}" for axis in "xyz"},
    **{channel: f"color{channel.title()}" for channel in COLOR_CHANNELS},
    **{name: name for name in (*SPHERICAL_FIELDS, "cartesianInvalidState", "sphericalInvalidState")},
    **{name: name for name in ("rowIndex", "columnIndex", "returnIndex", "returnCount", "timeStamp")},
    **{name: name for name in ("intensity", "isIntensityInvalid", "isColorInvalid", "isTimeStampInvalid")},
}
_COLUMN_NAMES = {field_name: name for name, field_name in _FIELD_NAMES.items()}


def get_column_name(field_name: str) -> str:
    return _COLUMN_NAMES.get(field_name) or field_name.removeprefix(f"{CUSTOM_PREFIX}:")


def get_field_name(column_name: str) -> str:
    return _FIELD_NAMES.get(column_name, f"{CUSTOM_PREFIX}:{column_name}")


def get_value_field(column_name: str, field: list[Any]) -> list[Any]:
    """Return `field`, without its scale for intensity and color. Their raw integers compress far better."""
    is_unitless = column_name in ("intensity", *COLOR_CHANNELS)
    return ["integer", *field[1:4]] if is_unitless and field[0] == "scaled" else field


def scale_values(raw_values: np.ndarray, field: list[Any]) -> np.ndarray:
    """Return the values that the `raw_values` of a prototype's `field` denote."""
    return raw_values * float(field[4]) + float(field[5]) if field[0] == "scaled" else raw_values


def find_raw_values(values: np.ndarray, field: list[Any]) -> np.ndarray | None:
    """Return the raw values that denote exactly `values` in a prototype's `field`, or else None."""
    type_name, _, minimum, maximum, *_ = field
    with np.errstate(all="ignore"):
        unscaled = np.rint((values.astype("f8") - field[5]) / field[4]) if type_name == "scaled" else values
        raw_values = unscaled.astype(type_name if type_name.startswith("float") else "i8", copy=False)
        is_exact = np.array_equal(scale_values(raw_values, field), values, equal_nan=True)
        is_out_of_range = ((raw_values < minimum) | (raw_values > maximum)).any()
    return raw_values if is_exact and not is_out_of_range else None
