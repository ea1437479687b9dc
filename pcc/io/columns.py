"""Building a cloud from a file's columns: finding x, y and z, and inferring the names of other columns."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count, takewhile
from typing import Any

import numpy as np

from pcc.cloud import PointCloud
from pcc.errors import FormatError
from pcc.io.color import COLOR_CHANNELS

Columns = dict[str, np.ndarray]
AXES = ["x", "y", "z"]
NORMALS = ["nx", "ny", "nz"]
_MAX_LABEL = 31  # of LAS classes and return numbers, which are not colors
_NORMAL_SAMPLE_SIZE = 1 << 14
_MIN_SORTED_ROWS = 8  # fewer may be in order by chance


def get_fields(rows: np.ndarray) -> Columns:
    """Return each field of the structured array `rows`, by name."""
    return {name: rows[name] for name in rows.dtype.names or ()}


def get_axis_columns(cloud: PointCloud, names: Sequence[str] = AXES) -> Columns:
    """Return the three coordinate columns of `cloud` under `names`."""
    return dict(zip(names, cloud.xyz.T, strict=True))


def is_numeric(dtype: np.dtype) -> bool:
    return dtype.base.kind in "biuf" and dtype.base.itemsize <= 8


def has_axes(names: Iterable[str]) -> bool:
    return {name.lower() for name in names} >= set(AXES)


def find_axis_names(names: Iterable[str]) -> list[str]:
    """Return the spellings of x, y and z in `names`. Lower case has priority."""
    spellings = {name.lower(): name for name in sorted(names)}
    if missing := [axis for axis in AXES if axis not in spellings]:
        raise FormatError(f"the points have no {', '.join(missing)} column of numbers")
    return [spellings[axis] for axis in AXES]


def require_distinct_names(names: Sequence[str]) -> None:
    if repeated := [name for name, occurrences in Counter(names).items() if occurrences > 1]:
        raise FormatError(f"two columns are named {repeated[0]!r}")


def create_record_dtype(entries: Sequence[tuple[Any, ...]]) -> np.dtype:
    """Return the structured dtype of `entries`, whose names must be distinct and include the axes."""
    names = [entry[0] for entry in entries]
    require_distinct_names(names)
    find_axis_names(names)
    return np.dtype(list(entries))


def require_column_names(names: list[str]) -> list[str]:
    """Validate and return the `columns` argument. A single name selects an HDF5 dataset."""
    require_distinct_names(names)
    if len(names) != 1 and not has_axes(names):
        raise FormatError(f"--columns must include x, y and z, not only {','.join(names)!r}")
    return names


def require_column_count(names: list[str], width: int) -> list[str]:
    if len(names) != width:
        raise FormatError(f"the file has {width} columns, and --columns names {len(names)}")
    return names


def assemble_cloud(chunks: Iterable[Columns], row_count: int, regroup: bool = True) -> PointCloud:
    """Copy columns into a cloud in native byte order.

    Args:
        chunks: One or more consecutive chunks of rows, each with the same columns.
        row_count: The total number of rows.
        regroup: Whether columns named `a[0]`, `a[1]`... become one attribute `a`.
    """
    start = 0
    targets: Columns = {}
    for chunk in chunks:
        if not targets:
            axes = find_axis_names(chunk)
            if any(chunk[axis].ndim != 1 or chunk[axis].dtype.kind == "b" for axis in axes):
                raise FormatError("x, y and z must each be one number per point")
            xyz = np.empty(
                (row_count, 3), np.result_type(*(chunk[axis].dtype for axis in axes)).newbyteorder("=")
            )
            attributes = {
                name: np.empty((row_count, *values.shape[1:]), values.dtype.newbyteorder("="))
                for name, values in chunk.items()
                if name not in axes
            }
            targets = dict(zip(axes, xyz.T, strict=True)) | attributes
        stop = start + len(chunk[axes[0]])
        for name, target in targets.items():
            target[start:stop] = chunk[name]
        start = stop
    if start != row_count:
        raise FormatError(f"the file ends after {start} of {row_count} points")
    return PointCloud(xyz, _regroup_columns(attributes) if regroup else attributes)


def split_attribute(name: str, values: np.ndarray) -> Columns:
    """Split (N, k) `values` into the columns name[0], name[1]..., which `assemble_cloud` regroups."""
    if values.ndim == 1 or values.shape[1] == 1:
        return {name: values.reshape(len(values))}
    return {f"{name}[{index}]": column for index, column in enumerate(values.T)}


def _regroup_columns(columns: Columns) -> Columns:
    grouped, merged_names = {}, set()
    for name in columns:
        if (match := re.fullmatch(r"(.+)\[0\]", name)) and match[1] not in columns:
            part_names = list(takewhile(columns.__contains__, (f"{match[1]}[{index}]" for index in count())))
            if (
                len(part_names) > 1
                and len({(columns[part].dtype, columns[part].shape) for part in part_names}) == 1
            ):
                grouped[name] = match[1], np.stack([columns[part] for part in part_names], axis=1)
                merged_names.update(part_names[1:])
    return dict(
        grouped.get(name, (name, values)) for name, values in columns.items() if name not in merged_names
    )


def infer_column_names(columns: Sequence[np.ndarray], is_pts: bool = False) -> list[str]:
    """Return x, y and z, then standard names where the values are unambiguous, or else field_3 and so on.

    Args:
        columns: The unnamed columns, in file order.
        is_pts: Whether the fixed column order of PTS applies.
    """
    names_by_index = dict(enumerate(AXES))
    if is_pts and len(columns) in (4, 7, 10):
        names_by_index[3] = "intensity"
    for start in range(len(names_by_index), len(columns) - 2):
        if _are_unit_vectors(columns[start : start + 3]):
            names_by_index |= dict(enumerate(NORMALS, start))
            break
    byte_indices = [
        index for index, values in enumerate(columns) if index not in names_by_index and _is_byte_like(values)
    ]
    if byte_indices and byte_indices[-1] - byte_indices[0] == len(byte_indices) - 1:
        is_opaque = len(byte_indices) == 4 and (columns[byte_indices[3]] == 255).all()
        if (len(byte_indices) == 3 or is_opaque) and (
            is_pts or _are_colors([columns[index] for index in byte_indices[:3]])
        ):
            names_by_index |= dict(zip(byte_indices, [*COLOR_CHANNELS, "alpha"], strict=False))
    return [names_by_index.get(index, get_default_name(index)) for index in range(len(columns))]


def find_ambiguity(columns: Sequence[np.ndarray]) -> str | None:
    """Return why the first of the unnamed `columns` may be a point number or a time, or None."""
    if len(columns) < 4 or not len(first_column := columns[0]):
        return None
    with np.errstate(all="ignore"):
        is_integer = [_is_integral(values) for values in columns[:4]]
        is_sorted = (
            len(first_column) >= _MIN_SORTED_ROWS
            and first_column[0] < first_column[-1]
            and (first_column[1:] >= first_column[:-1]).all()
        )
        if (
            is_integer[0]
            and len(first_column) > 2
            and not is_integer[1]
            and (np.diff(first_column) == 1).all()
        ):
            ambiguity = "the first column counts the rows"
        elif is_integer[0] and not (is_integer[1] or is_integer[2]):
            ambiguity = "the first column has only integers, unlike the next two"
        elif is_sorted and (
            not is_integer[3] or (is_integer[0] and (first_column[1:] > first_column[:-1]).all())
        ):
            ambiguity = "the first column never decreases, like a time or a point number"
        elif first_column[0] > 1e8 > abs(float(columns[1][0])) and first_column.min() > 1e8:
            ambiguity = "the first column is as large as a timestamp"
        else:
            return None
    return ambiguity if infer_column_names(columns)[3] == get_default_name(3) else None


def get_default_name(index: int) -> str:
    return f"field_{index}"


def narrow_color_columns(columns: Columns) -> Columns:
    """Convert untyped color `columns` of integers up to 255 to uint8, unless they are floats up to 1."""
    channels = {name: columns[name] for name in columns if name.lower() in (*COLOR_CHANNELS, "alpha", *"rgb")}
    are_fractions = all(values.dtype.kind == "f" and (values <= 1).all() for values in channels.values())
    if are_fractions or not all(map(_is_byte_like, channels.values())):
        return columns
    return columns | {name: values.astype(np.uint8) for name, values in channels.items()}


def _is_integral(values: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):  # signaling NaNs
        return values.dtype.kind != "f" or all(np.array_equal(v, np.rint(v)) for v in (values[:64], values))


def _are_colors(channels: Sequence[np.ndarray]) -> bool:
    """Tell colors from an intensity, a class and a return number, of which at most one is ever large."""
    large_channels = [values for values in channels if not len(values) or values.max() > _MAX_LABEL]
    return len(large_channels) > 1 or (
        len(large_channels) == 1 and all(np.isin(v, (0, 255)).all() for v in channels)
    )


def _is_byte_like(values: np.ndarray) -> bool:
    if values.dtype.kind != "f":
        return bool(values.min(initial=0) >= 0 and values.max(initial=0) <= 255)
    return _is_integral(values) and bool((~np.signbit(values) & (values <= 255)).all())


def _are_unit_vectors(columns: Sequence[np.ndarray]) -> bool:
    stride = len(columns[0]) // _NORMAL_SAMPLE_SIZE + 1
    with np.errstate(all="ignore"):
        squares = sum(np.square(values[::stride], dtype=np.float64) for values in columns)
    return bool(np.size(squares) and np.mean(np.abs(squares - 1) < 0.02) > 0.9)  # some normals are zero
