"""HDF5 files: one dataset of points, and one dataset for each other attribute."""

import io
from pathlib import Path
from typing import Any, BinaryIO

from pcc.cloud import PointCloud
from pcc.errors import FormatError
from pcc.io.data_loss import DataLossCheck
from pcc.io.datasets import assemble_datasets, build_point_datasets, is_ambiguous
from pcc.metadata.crs import CRS_TAG, format_crs_text, parse_crs_text
from pcc.utils.format_errors import INVALID_METADATA, translate_errors

_POINTS_TAG = "points_dataset"  # written where an attribute could be mistaken for the points
_MAX_COMPRESSION_RATIO = 10_000  # ten times deflate's: a dataset that was never written can declare any size


def read_hdf5(path: Path, columns: list[str] | None) -> PointCloud:
    """Read an HDF5 file. `columns` names the columns of the point dataset, or that dataset itself."""
    import h5py

    with (
        path.open("rb"),
        translate_errors("cannot read it as HDF5"),
        h5py.File(path, "r", locking=False) as file,
    ):
        datasets, unread = _list_datasets(file)
        if (
            sum(dataset.nbytes for dataset in datasets.values())
            > _MAX_COMPRESSION_RATIO * path.stat().st_size
        ):
            raise FormatError("its datasets declare more values than the file can hold")
        metadata = parse_crs_text(file.attrs.get(CRS_TAG, ""))
        cloud = assemble_datasets(datasets, file.attrs.get(_POINTS_TAG), columns, "hdf5")
    cloud.unread, cloud.metadata = (*unread, *cloud.unread), metadata | cloud.metadata
    return cloud


def write_hdf5(file: BinaryIO, cloud: PointCloud, losses: DataLossCheck) -> None:
    """Write `cloud` to `file` in the layout that it was read with, and record what is lost in `losses`."""
    import h5py

    attributes = losses.select_attributes(
        cloud, lambda name: not {"", "."} & set(name.split("/")), max_ndim=8
    )
    buffer = io.BytesIO()  # the HDF5 library does not recover from a failed write
    with translate_errors(INVALID_METADATA):
        points = build_point_datasets(cloud, attributes, cloud.metadata.get("hdf5", {}))
        for name in attributes:
            if any(
                f"{a}/".startswith(f"{b}/") for other in points for a, b in ((name, other), (other, name))
            ):
                losses.add_attribute(name, "the points have that name")
            elif any(name.startswith(f"{other}/") for other in attributes):
                losses.add_attribute(name, "its group has the name of an attribute")
        losses.raise_if_lossy()
        with h5py.File(buffer, "w", track_order=True) as output:
            for name, values in (points | attributes).items():
                output[name] = values
            if is_ambiguous(points, attributes):
                output.attrs[_POINTS_TAG] = next(iter(points))
            if crs := format_crs_text(cloud.metadata):
                output.attrs[CRS_TAG] = crs
    file.write(buffer.getbuffer())


def _list_datasets(file: Any) -> tuple[dict[str, Any], list[str]]:
    """Return the array datasets stored in the file, in creation order, and the names of all other items."""
    import h5py

    datasets, unread = {}, [f"@{key}" for key in file.attrs if key not in (CRS_TAG, _POINTS_TAG)]

    def visit_link(name: str, link: Any) -> None:
        item = file[name] if isinstance(link, h5py.HardLink) else None
        if isinstance(item, h5py.Dataset) and item.shape and not (item.is_virtual or item.external):
            datasets[name] = item
        elif not isinstance(item, h5py.Group):
            unread.append(name)
        if item is not None:
            unread.extend(f"{name}@{key}" for key in item.attrs)

    file.visititems_links(visit_link)
    order = list(file)
    return dict(sorted(datasets.items(), key=lambda item: order.index(item[0].split("/")[0]))), unread
