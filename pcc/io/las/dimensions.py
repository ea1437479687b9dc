"""The dimensions of a LAS point record: laspy's standard ones, and those of Extra Bytes records."""

from itertools import chain, count
from typing import Any

import numpy as np

from pcc.cloud import PointCloud
from pcc.errors import FormatError
from pcc.io.columns import AXES
from pcc.io.data_loss import fits_dtype
from pcc.metadata.las_records import (
    EXTRA_BYTES,
    RECORD_LISTS,
    find_payloads,
    get_record_key,
    list_records,
    quote_bytes,
    remove_records,
)
from pcc.utils.format_errors import INVALID_METADATA, translate_errors

EXACT_PREFIX = "exact_"  # names the extra dimension for values that their standard field cannot hold
RESIDUAL_PREFIX = "residual_"  # names the attribute for the steps of X, Y or Z that float64 cannot resolve
RESERVED_NAMES = ("X", "Y", "Z", "bit_fields", "raw_classification", "classification_flags")
MAX_NAME_BYTES = 32
DESCRIPTOR_TYPE = np.dtype(
    [
        ("reserved", "V2"),
        ("data_type", "u1"),
        ("options", "u1"),
        ("name", "S32"),
        ("unused", "V4"),
        (
            "no_data",
            "u1",
            24,
        ),  # this and the next two hold three 64-bit numbers of the dimension's dtype kind
        ("minimum", "u1", 24),
        ("maximum", "u1", 24),
        ("scales", "<f8", 3),
        ("offsets", "<f8", 3),
        ("description", "S32"),
    ]
)
_TYPE_CODES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")  # data types 1 to 10
_OPTION_BITS = {"no_data": 1, "minimum": 2, "maximum": 4, "scales": 8, "offsets": 16}
_UNDESCRIBED_NAME = "ExtraBytes"


def get_point_format(format_id: int) -> Any:
    import laspy

    if format_id not in range(11):
        raise FormatError(f"point format {format_id} is not one of LAS's formats 0 to 10")
    return laspy.PointFormat(format_id)


def fits_field(field: Any, values: np.ndarray) -> bool:
    """Whether a standard dimension, given as laspy's DimensionInfo, holds `values` exactly."""
    if values.ndim != 1 or not fits_dtype(field.dtype or "u1", values):
        return False
    return bool(field.num_bits >= 8 or values.max(initial=0) <= field.max)


def parse_extra_dimensions(las: dict[str, Any]) -> tuple[dict[str, np.dtype], dict[str, np.ndarray]]:
    """Return the type of each extra dimension in record order, and the descriptor of those that have one.

    The descriptors of all Extra Bytes records count, up to the first that is invalid or exceeds the point
    record. The remaining bytes are one dimension. A name that is already in use gets a numeric suffix.
    """
    types: dict[str, np.dtype] = {}
    descriptors = {}
    if not (remaining := las.get("extra_point_bytes", 0)):
        return {}, {}
    used_names = {*AXES, *RESERVED_NAMES, *get_point_format(las["point_format"]).dimension_names}

    def add_dimension(name: str, dtype: np.dtype) -> str:
        candidates = chain([name], (f"{name}_{number}" for number in count(2)))
        name = next(name for name in candidates if name not in used_names and name not in types)
        types[name] = dtype
        return name

    for descriptor in chain.from_iterable(map(_split_payload, find_payloads(list_records(las), EXTRA_BYTES))):
        dtype = _get_dtype(descriptor)
        if dtype is None or dtype.itemsize > remaining:
            break
        name = "".join(c if c.isprintable() else "_" for c in _decode_string(descriptor["name"]))
        descriptors[add_dimension(name or _UNDESCRIBED_NAME, dtype)] = descriptor
        remaining -= dtype.itemsize
    if remaining:
        add_dimension(_UNDESCRIBED_NAME, create_dtype("u1", remaining))
    return types, descriptors


def describe_dimension(descriptor: np.ndarray) -> dict[str, Any]:
    """Return the entry of metadata["las"]["extra_dimensions"] for a descriptor."""
    description = _decode_string(descriptor["description"])
    entry: dict[str, Any] = {"description": description} if description else {}
    scales, offsets, no_data = (_get_option(descriptor, name) for name in ("scales", "offsets", "no_data"))
    if scales is not None or offsets is not None:
        width = _get_width(descriptor)
        entry["scales"] = [1.0] * width if scales is None else np.nan_to_num(scales).tolist()
        entry["offsets"] = [0.0] * width if offsets is None else np.nan_to_num(offsets).tolist()
    if no_data is not None:
        entry["no_data"] = list(map(repr, no_data.tolist()))  # JSON has no NaN
    return entry


def list_scaled_attributes(cloud: PointCloud) -> list[str]:
    """Return the attributes whose raw values have another meaning without their LAS header."""
    with translate_errors(INVALID_METADATA):
        return [
            name
            for name, entry in cloud.metadata.get("las", {}).get("extra_dimensions", {}).items()
            if name in cloud.attributes
            and (set(entry.get("scales", [])) - {1} or any(entry.get("offsets", [])))
        ]


def declare_extra_dimensions(
    las: dict[str, Any], types: dict[str, np.dtype]
) -> tuple[dict[str, Any], dict[str, np.dtype]]:
    """Return metadata["las"] with Extra Bytes records for `types`, and `types` in record order.

    The stored records are unchanged if they describe these dimensions. Otherwise one record replaces them,
    with the stored descriptor of each dimension that is unchanged.
    """
    stored_types, stored = parse_extra_dimensions(las)
    entries = las.get("extra_dimensions", {})
    valid_descriptors = {
        name: d for name, d in stored.items() if describe_dimension(d) == entries.get(name, {})
    }
    if types == stored_types and len(valid_descriptors) == len(stored):
        return las, stored_types
    descriptors = []
    for name, dtype in types.items():
        is_reusable = name in valid_descriptors and dtype == stored_types[name]
        descriptor = (
            valid_descriptors[name].copy()
            if is_reusable
            else _create_descriptor(dtype, entries.get(name, {}))
        )
        if len(name.encode()) <= MAX_NAME_BYTES:
            descriptor["name"] = name.encode()
        descriptors.append(descriptor.tobytes())
    las = remove_records(las, EXTRA_BYTES) | {"extra_point_bytes": sum(t.itemsize for t in types.values())}
    if descriptors:
        record = [*EXTRA_BYTES, quote_bytes(b"Extra Bytes Record"), quote_bytes(b"".join(descriptors))]
        las["vlrs"] = [*las.get("vlrs", []), record]
    return las, types


def update_limits(las: dict[str, Any], columns: dict[str, np.ndarray]) -> dict[str, Any]:
    """Return metadata["las"] with the declared limits of its extra dimensions computed from `columns`."""
    names = iter(parse_extra_dimensions(las)[1])

    def update_record(record: list[Any]) -> list[Any]:
        if get_record_key(record) != EXTRA_BYTES:
            return record
        payload = bytearray(find_payloads([record], EXTRA_BYTES)[0])
        for descriptor, name in zip(_split_payload(payload), names, strict=False):
            _set_limits(descriptor, columns[name])
        return [*record[:3], quote_bytes(bytes(payload)), *record[4:]]

    return las | {name: list(map(update_record, las[name])) for name in RECORD_LISTS if name in las}


def create_dtype(code: str, width: int) -> np.dtype:
    return np.dtype((f"<{code}", (width,) * (width > 1)))


def create_record_type(point_format: Any, extra_types: dict[str, np.dtype]) -> np.dtype:
    return np.dtype([*point_format.dtype().descr, *extra_types.items()])


def _set_limits(descriptor: np.ndarray, values: np.ndarray) -> None:
    no_data = _get_option(descriptor, "no_data")
    for name, reduce in (("minimum", np.min), ("maximum", np.max)):
        if (limits := _get_option(descriptor, name)) is not None:
            for index, column in enumerate(values.reshape(len(values), len(limits)).T):
                is_valid = ~np.isnan(column) & (True if no_data is None else column != no_data[index])
                limits[index] = reduce(column[is_valid]) if is_valid.any() else 0


def _create_descriptor(dtype: np.dtype, entry: dict[str, Any]) -> np.ndarray:
    descriptor, width = np.zeros((), DESCRIPTOR_TYPE), dtype.itemsize // dtype.base.itemsize
    descriptor["description"] = entry.get("description", "").encode()
    if width > 3:
        descriptor["options"] = width  # data type 0 is raw bytes, whose options hold their count
        return descriptor
    descriptor["data_type"] = 10 * (width - 1) + _TYPE_CODES.index(dtype.base.str[1:]) + 1
    for name in {"no_data", "scales", "offsets"} & entry.keys():
        descriptor["options"] |= _OPTION_BITS[name]
        target: Any = _get_option(descriptor, name)
        target[:] = np.array(entry[name]).astype(target.dtype)
    return descriptor


def _get_option(descriptor: np.ndarray, name: str) -> np.ndarray | None:
    """Return a view of an optional field, with one number for each element, if the descriptor declares it."""
    dtype = _get_dtype(descriptor)
    if dtype is None or not (descriptor["data_type"] and descriptor["options"] & _OPTION_BITS[name]):
        return None
    dtype_kind = "f" if name in ("scales", "offsets") else dtype.base.kind
    return descriptor[name].view(f"<{dtype_kind}8")[: _get_width(descriptor)]


def _get_width(descriptor: np.ndarray) -> int:
    data_type = int(descriptor["data_type"])
    return (data_type + 9) // 10 if data_type else int(descriptor["options"])


def _get_dtype(descriptor: np.ndarray) -> np.dtype | None:
    data_type, width = int(descriptor["data_type"]), _get_width(descriptor)
    if data_type > 30 or not width:
        return None
    return create_dtype(_TYPE_CODES[(data_type - 1) % 10] if data_type else "u1", width)


def _split_payload(payload: bytes | bytearray) -> list[np.ndarray]:
    descriptors = np.frombuffer(payload, DESCRIPTOR_TYPE, len(payload) // DESCRIPTOR_TYPE.itemsize)
    return [descriptors[index, ...] for index in range(len(descriptors))]


def _decode_string(field: np.ndarray) -> str:
    return field.item().split(b"\0")[0].decode(errors="backslashreplace")
