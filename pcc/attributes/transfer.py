"""Attribute transfer to the points of lossy geometry. Color and intensity are averaged, labels never."""

import numpy as np

from pcc.attributes.layout import AttributeLayout, find_color_channels
from pcc.cloud import PointCloud
from pcc.geometry.grid import Grid, compute_voxel_coordinates
from pcc.geometry.morton import argsort_morton, mark_run_starts
from pcc.geometry.search import match_points
from pcc.io.color import create_colored_cloud, get_rgb8

_INTENSITY_NAMES = ("intensity", "reflectance", "reflectivity", "remission")


def merge_attributes(attributes: dict[str, np.ndarray], xyz: np.ndarray, grid: Grid) -> dict[str, np.ndarray]:
    """Return the attributes of the voxels that points are quantized to, in Morton order.

    Args:
        attributes: Arrays with a row for each point.
        xyz: The (N, 3) points.
        grid: A grid that covers them.
    """
    voxel_coordinates = compute_voxel_coordinates(grid, xyz)
    rows = argsort_morton(voxel_coordinates)
    starts = mark_run_starts(voxel_coordinates.take(rows, axis=0))
    if starts.all():
        return {name: values[rows] for name, values in attributes.items()}
    target_indices = np.cumsum(starts) - 1
    offsets = xyz.take(rows, axis=0).astype(np.float64) - grid.compute_positions(
        voxel_coordinates.take(rows, axis=0)
    )
    distances = np.einsum("ij,ij->i", offsets, offsets)
    nearest = np.flatnonzero(
        distances == np.minimum.reduceat(distances, np.flatnonzero(starts))[target_indices]
    )
    nearest = nearest[np.diff(target_indices[nearest], prepend=-1) > 0]
    return _gather_attributes(attributes, rows[nearest], rows, target_indices)


def transfer_attributes(
    attributes: dict[str, np.ndarray], source: np.ndarray, target: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the attributes of other points, by nearest neighbors in both directions.

    Args:
        attributes: Arrays with a row for each point of `source`.
        source: The (N, 3) points that have the attributes.
        target: The (M, 3) points that receive them.
    """
    # Voxels often have several equidistant neighbors. Sharing a point's weight among them avoids a bias.
    forward, backward = match_points(source, target)
    rows = np.concatenate([forward.sources, backward.targets], dtype=np.intp)
    target_indices = np.concatenate([forward.targets, backward.sources], dtype=np.intp)
    weights = np.concatenate([1 / np.bincount(ties.sources)[ties.sources] for ties in (forward, backward)])
    return _gather_attributes(attributes, backward.nearest, rows, target_indices, weights)


def transfer_colors(decoded: PointCloud, reference: PointCloud) -> PointCloud:
    """Return the points of `decoded` with the color of `reference`, if that has any."""
    source = create_colored_cloud(reference.xyz, get_rgb8(reference)).attributes
    return PointCloud(decoded.xyz, transfer_attributes(source, reference.xyz, decoded.xyz) if source else {})


def _gather_attributes(
    attributes: dict[str, np.ndarray],
    nearest: np.ndarray,
    rows: np.ndarray,
    target_indices: np.ndarray,
    weights: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """Give each target point the values of its `nearest` row, or the mean of the `rows` assigned to it."""
    layouts = [AttributeLayout.from_array(name, values) for name, values in attributes.items()]
    averaged_channels, counts, result = find_color_channels(layouts), np.bincount(target_indices, weights), {}
    averaged_channels += [
        (layout.name, 0)
        for layout in layouts
        if layout.name.lower() in _INTENSITY_NAMES and layout.channel_count == 1
    ]
    for layout in layouts:
        columns = layout.split_channels(attributes[layout.name])
        table = columns[nearest]
        for index in (index for name, index in averaged_channels if name == layout.name):
            values = columns[:, index][rows]
            means = np.bincount(target_indices, values if weights is None else weights * values) / counts
            table[:, index] = means if table.dtype.kind == "f" else np.rint(means)
        result[layout.name] = layout.join_channels(table)
    return result
