"""NumPy's .npz archives, laid out as HDF5 files are. Pickled objects are never loaded."""

from pathlib import Path
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np

from pcc.cloud import PointCloud
from pcc.errors import FormatError
from pcc.io.data_loss import DataLossCheck
from pcc.io.datasets import assemble_datasets, build_point_datasets, is_ambiguous
from pcc.utils.format_errors import INVALID_METADATA, translate_errors

_POINTS_TAG = (
    b"points_dataset "  # starts the ZIP comment, where an attribute could be mistaken for the points
)


def read_npz(path: Path, columns: list[str] | None) -> PointCloud:
    """Read an NPZ archive. `columns` names the columns of the point array, or that array itself."""
    arrays, unread = {}, []
    with translate_errors("not a complete NPZ file"), ZipFile(path) as archive:
        for entry in archive.infolist():
            name = entry.filename.removesuffix(".npy")
            if (array := _read_array(archive, entry)) is None:
                unread.append(name)
            else:
                arrays[name] = array
        is_tagged = archive.comment.startswith(_POINTS_TAG)
        points_name = archive.comment.removeprefix(_POINTS_TAG).decode() if is_tagged else None
    if unread and not arrays:
        raise FormatError(f"it has no arrays of numbers, only {', '.join(unread)}; pickles are never loaded")
    cloud = assemble_datasets(arrays, points_name, columns, "npz")
    cloud.unread = (*unread, *cloud.unread)
    return cloud


def write_npz(file: BinaryIO, cloud: PointCloud, losses: DataLossCheck) -> None:
    """Write `cloud` to `file` in the layout that it was read with, and record what is lost in `losses`."""
    attributes = losses.select_attributes(cloud, bool, max_ndim=8)
    with translate_errors(INVALID_METADATA):
        points = build_point_datasets(cloud, attributes, cloud.metadata.get("npz", {}))
    for name in points.keys() & attributes.keys():
        losses.add_attribute(name, "the points have that name")
    losses.raise_if_lossy()
    # numpy.savez takes the names as keywords, so it could not store an array named `file`.
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        if is_ambiguous(points, attributes):
            archive.comment = _POINTS_TAG + next(iter(points)).encode()
        for name, values in (points | attributes).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, values, allow_pickle=False)


def _read_array(archive: ZipFile, entry: ZipInfo) -> np.ndarray | None:
    """Return None for a scalar, a pickle or an entry that is not NPY."""
    if not entry.filename.endswith(".npy"):
        return None
    with archive.open(entry) as file:
        is_version_1 = np.lib.format.read_magic(file) == (1, 0)
        read_header = (
            np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
        )
        shape, _, dtype = read_header(file)
        if dtype.hasobject or not shape:
            return None
        if np.prod(shape, dtype=float) * dtype.itemsize > entry.file_size:
            raise FormatError(f"{entry.filename} declares more values than it holds")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)
