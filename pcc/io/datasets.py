"""A cloud as named arrays, as in HDF5 and NPZ: the points, and one array for each other attribute."""

from typing import Any

from pcc.cloud import PointCloud
from pcc.errors import FormatError
from pcc.io.arrays import can_omit_names, create_table, is_table, split_table
from pcc.io.columns import (
    AXES,
    Columns,
    assemble_cloud,
    find_axis_names,
    get_axis_columns,
    has_axes,
    is_numeric,
)

_POINT_NAMES = ("data", "xyz", "points", "coords", "coordinates", "positions", "vertices")


def assemble_datasets(
    datasets: dict[str, Any], selected_name: str | None, columns: list[str] | None, layout_key: str
) -> PointCloud:
    """Build a cloud from arrays. Those that are not per-point numbers are listed in `unread`.

    Args:
        datasets: Arrays or HDF5 datasets of at least one dimension, by name.
        selected_name: The dataset of points, if the file names it.
        columns: The name of each column of that dataset, or the name of the dataset itself.
        layout_key: The metadata key for the `layout` argument of `build_point_datasets`.
    """
    datasets, unread, metadata = dict(datasets), list[str](), dict[str, Any]()
    if columns and len(columns) == 1:
        selected_name, columns = columns[0], None
    if selected_name is None and has_axes(datasets):
        point_columns = {name: datasets.pop(name)[()] for name in find_axis_names(datasets)}
        metadata[layout_key] = {"axes": list(point_columns)}
    else:
        name = _select_points_dataset(datasets, selected_name)
        table = datasets.pop(name)[()]
        point_columns, unread = split_table(table, columns)
        if (name, list(point_columns), table.dtype.names) != (_POINT_NAMES[0], AXES, None):
            table_attributes = [
                column for column in point_columns if column not in find_axis_names(point_columns)
            ]
            metadata[layout_key] = {
                "dataset": name,
                "columns": table_attributes,
                "records": bool(table.dtype.names),
            }
    point_count = len(point_columns[find_axis_names(point_columns)[0]])
    for name, dataset in datasets.items():
        if (
            dataset.shape[0] == point_count
            and is_numeric(dataset.dtype)
            and name not in [*point_columns, *AXES]
        ):
            point_columns[name] = dataset[()]
        else:
            unread.append(name)
    if any(len(values) != point_count for values in point_columns.values()):
        raise FormatError("x, y and z differ in length")
    cloud = assemble_cloud([point_columns], point_count, regroup=False)
    cloud.unread, cloud.metadata = tuple(unread), metadata
    return cloud


def is_ambiguous(points: Columns, attributes: Columns) -> bool:
    """Return whether a reader could mistake one of the `attributes` for the dataset of `points`."""
    return len(points) == 1 and (has_axes(attributes) or any(v.ndim == 2 for v in attributes.values()))


def _select_points_dataset(datasets: dict[str, Any], selected_name: str | None) -> str:
    table_names = [name for name, dataset in datasets.items() if is_table(dataset.shape, dataset.dtype)]
    candidates = [name for name in table_names if name.split("/")[-1].lower() in _POINT_NAMES] or table_names
    if selected_name is not None:
        candidates = [name for name in table_names if name == selected_name]
    if len(candidates) == 1:
        return candidates[0]
    listing = ", ".join(f"{name} {dataset.shape}" for name, dataset in list(datasets.items())[:8])
    if not table_names:
        raise FormatError(
            f"no dataset is one cloud with one row per point; the datasets are: {listing or 'none'}"
        )
    raise FormatError(f"the points may be in any of {listing}; name one, such as --columns {table_names[0]}")


def build_point_datasets(cloud: PointCloud, attributes: Columns, layout: dict[str, Any]) -> Columns:
    """Return the datasets that hold x, y and z. Attributes stored in them are removed from `attributes`."""
    if "axes" in layout:
        return get_axis_columns(cloud, find_axis_names(layout["axes"]))
    table_attributes = {
        name: attributes.pop(name) for name in layout.get("columns", []) if name in attributes
    }
    columns = get_axis_columns(cloud) | table_attributes
    name = layout.get("dataset") or next(name for name in _POINT_NAMES if name not in attributes)
    return {name: create_table(columns, bool(layout.get("records")) or not can_omit_names(columns))}
