"""A cloud as one array, as in NPY and HDF5: (N, k) numbers, or N records with named fields."""

import numpy as np

from pcc.errors import FormatError
from pcc.io.columns import Columns, get_fields, has_axes, infer_column_names, is_numeric, require_column_count
from pcc.io.rows import split_into_chunks

_MAX_UNNAMED_COLUMNS = 16


def is_table(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    if dtype.names:
        return len(shape) == 1 and len(dtype.names) >= 3
    return len(shape) == 2 and shape[1] >= 3 and is_numeric(dtype)


def split_table(table: np.ndarray, names: list[str] | None) -> tuple[Columns, list[str]]:
    """Return the numeric columns of `table` and the names of the others. `names` overrides its own."""
    if not is_table(table.shape, table.dtype):
        raise FormatError(
            f"the array is {table.shape} of {table.dtype}, not one cloud with one row per point"
        )
    if table.dtype.names:
        values = list(get_fields(table).values())
        if not (names or has_axes(table.dtype.names)):
            raise FormatError(f"its fields are {', '.join(table.dtype.names)}; name x, y, z with --columns")
        names = names or list(table.dtype.names)
    else:
        if not names and is_too_wide(*table.shape):
            raise FormatError(
                f"the array is {table.shape}, so its points may be columns; "
                "transpose it, or name its columns with --columns"
            )
        values = list(table.T)
        names = names or infer_column_names(values)
    columns = dict(zip(require_column_count(names, len(values)), values, strict=True))
    unread = [name for name in names if not is_numeric(columns[name].dtype)]
    return {name: columns[name] for name in names if name not in unread}, unread


def is_too_wide(row_count: int, width: int) -> bool:
    return width > max(row_count, _MAX_UNNAMED_COLUMNS)


def can_omit_names(columns: Columns) -> bool:
    """Return whether an (N, k) array of `columns` would be read back with the same names and types."""
    values = list(columns.values())
    return (
        all(column.ndim == 1 and column.dtype == values[0].dtype for column in values)
        and not is_too_wide(len(values[0]), len(values))
        and infer_column_names(values) == list(columns)
    )


def create_table(columns: Columns, is_structured: bool) -> np.ndarray:
    """Return `columns` as a structured array if `is_structured`, or else as an (N, k) array."""
    values = list(columns.values())
    if not is_structured:
        return np.stack(values, axis=1)
    table = np.empty(len(values[0]), [(name, v.dtype, v.shape[1:]) for name, v in columns.items()])
    for rows in split_into_chunks(len(table)):  # a chunk stays in the cache from one column to the next
        for name, column in columns.items():
            table[name][rows] = column[rows]
    return table
