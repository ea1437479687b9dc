"""NumPy's .npy files. Pickled objects are never loaded."""

from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO

import numpy as np

from pcc.cloud import PointCloud
from pcc.io.arrays import can_omit_names, create_table, split_table
from pcc.io.columns import assemble_cloud, get_axis_columns
from pcc.io.data_loss import DataLossCheck
from pcc.utils.format_errors import translate_errors


def read_npy(path: Path, columns: list[str] | None) -> PointCloud:
    """Read an (N, k) or structured array. `columns` names its columns, or None infers the names."""
    with translate_errors("not a complete NPY file of numbers"):
        table = np.lib.format.open_memmap(path, "r")  # which compares the shape with the file's size
    point_columns, unread = split_table(np.asarray(table), columns)
    cloud = assemble_cloud([point_columns], len(table), regroup=False)
    cloud.unread = tuple(unread)
    if table.dtype.names:
        cloud.metadata["npy"] = "records"
    return cloud


def write_npy(file: BinaryIO, cloud: PointCloud, losses: DataLossCheck) -> None:
    """Write `cloud` to `file` as an (N, k) array if that loses nothing, or else as a structured array."""
    columns = get_axis_columns(cloud) | losses.select_attributes(cloud, bool, max_ndim=8)
    losses.raise_if_lossy()
    table = create_table(columns, cloud.metadata.get("npy") == "records" or not can_omit_names(columns))
    # Given a real file, NumPy writes through C and reports a full disk without its cause.
    np.save(SimpleNamespace(write=file.write), table, allow_pickle=False)
