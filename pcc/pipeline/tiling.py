"""Partitions large clouds into independently coded tiles, so that time is linear and memory is bounded."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from pcc.attributes.coding import MAX_TILE_VALUES
from pcc.cloud import PointCloud
from pcc.errors import StreamError
from pcc.utils.threads import iterate_parallel, map_parallel

MAX_TILE_POINTS = 1 << 21
# A cloud above the maximum gets smaller tiles, so that a small box intersects a small part of it.
# From 16 times the maximum, the count is fixed, so that 1% of an area intersects under 4% of the tiles.
_SMALL_TILE_DIVISOR, _HUGE_CLOUD_FACTOR, _HUGE_CLOUD_TILE_COUNT = 8, 16, 320
_MAX_CONCURRENT_POINTS = 1 << 23  # in the tiles that are coded at once, which bounds the working memory
_SAMPLES_PER_TILE = 1 << 12


def get_max_tile_points(channel_count: int) -> int:
    """Return the maximum point count of a tile whose points have `channel_count` attribute values."""
    return min(MAX_TILE_POINTS, MAX_TILE_VALUES // max(channel_count, 1))


def choose_tile_points(point_count: int, max_points: int) -> int:
    """Return the size of the tiles of a cloud whose `point_count` exceeds the `max_points` of one tile."""
    if point_count < _HUGE_CLOUD_FACTOR * max_points:
        return max_points // _SMALL_TILE_DIVISOR
    return min(point_count // _HUGE_CLOUD_TILE_COUNT, max_points)


def split_rows(row_count: int, max_size: int) -> list[slice]:
    """Split `row_count` rows into equal ranges of at most `max_size`."""
    tile_count = -(-row_count // max_size)
    return [
        slice(*ends) for ends in pairwise(row_count * index // tile_count for index in range(tile_count + 1))
    ]


def partition_kd(xyz: np.ndarray, max_size: int, step: float | None) -> list[np.ndarray]:
    """Return the rows of each leaf of a k-d tree fitted to a sample. No split divides a voxel of `step`.

    A leaf has more than `max_size` rows only if they all lie in one voxel.
    """

    def get_axis_values(rows: np.ndarray, axis: int) -> np.ndarray:
        return xyz[rows, axis] if step is None else np.rint(xyz[rows, axis].astype(np.float64) / step)

    def split_box(rows: np.ndarray) -> list[np.ndarray]:
        if len(rows) <= max_size:
            return [rows]
        tile_count = -(-len(rows) // (max_size - max_size // 16))  # with a margin for the sampling error
        sample = rows[:: len(rows) // (tile_count * _SAMPLES_PER_TILE) + 1]
        with np.errstate(all="ignore"):
            split = _find_split(
                [get_axis_values(sample, axis) for axis in range(3)], tile_count // 2 / tile_count
            )
            split = split or _find_split([get_axis_values(rows, axis) for axis in range(3)], 0.5)
        if split is None:
            return [rows]
        is_below = np.concatenate(
            [
                get_axis_values(rows[row_range], split[0]) < split[1]
                for row_range in split_rows(len(rows), max_size)
            ]
        )
        return [rows[is_below], rows[~is_below]]

    boxes, previous_count = [np.arange(len(xyz), dtype=np.uint32)], 0
    while len(boxes) > previous_count:
        previous_count = len(boxes)
        boxes = [box for children in map_parallel(split_box, boxes) for box in children]
    return boxes


def _find_split(columns: list[np.ndarray], fraction: float) -> tuple[int, float] | None:
    """Return the widest axis, and a threshold with about `fraction` of the points below and some above."""
    columns = [np.sort(column[np.isfinite(column)]) for column in columns]
    widths = [float(column[-1]) - float(column[0]) if len(column) else 0 for column in columns]
    column = columns[axis := int(np.argmax(widths))]
    if not widths[axis]:
        return None
    return axis, column[max(int(fraction * len(column)), np.searchsorted(column, column[0], "right"))]


def map_tiles[Item, Result](
    function: Callable[[Item], Result],
    tiles: Sequence[Item],
    description: str,
    tile_points: int,
    is_parallel: bool,
) -> Iterator[Result]:
    """Yield `function` of each tile in order, with a progress bar that is shown only on a terminal.

    Args:
        function: Codes one tile.
        tiles: Its arguments.
        description: The label of the progress bar.
        tile_points: The point count of the largest tile.
        is_parallel: Whether `function` may run on several threads.
    """
    import multiprocessing

    from tqdm import tqdm

    worker_count = min(len(tiles), _MAX_CONCURRENT_POINTS // max(tile_points, 1)) if is_parallel else 1
    results = iterate_parallel(function, tiles, worker_count)
    is_hidden = True if multiprocessing.parent_process() else None  # the bars of several jobs would collide
    return iter(tqdm(results, description, len(tiles), unit="tile", leave=False, disable=is_hidden))


def concatenate_tiles(tiles: Iterable[tuple[PointCloud, np.ndarray | None]], capacity: int) -> PointCloud:
    """Copy each tile into arrays of `capacity` rows and free it. Unused pages are never committed.

    Args:
        tiles: Each tile with the indices of its output rows, or with None to follow the previous tile.
        capacity: The expected number of rows. With indices, it is the exact number.
    """
    arrays: dict[str | None, np.ndarray] = {}
    count, is_filled = 0, np.zeros(capacity, bool)
    for tile, rows in tiles:
        columns = dict([(None, tile.xyz), *tile.attributes.items()])
        arrays = arrays or {
            name: np.empty((capacity, *values.shape[1:]), values.dtype) for name, values in columns.items()
        }
        if tile.xyz.dtype == np.float64 != arrays[None].dtype:  # this tile's quantized points need float64
            previous_xyz, arrays[None] = arrays[None], np.empty((capacity, 3))
            filled_rows = slice(count) if rows is None else is_filled
            arrays[None][filled_rows] = previous_xyz[filled_rows]
        if _get_schema(columns) != _get_schema(arrays):
            raise StreamError("the stream is corrupt: its tiles have different attributes")
        if rows is not None:
            if len(rows) != len(tile) or is_filled[rows].any():
                raise StreamError("the stream is corrupt: its tiles do not contain each row once")
            is_filled[rows] = True
        elif count + len(tile) > capacity:  # a lossy codec may decode to any number of points
            capacity = max(2 * capacity, count + len(tile))
            arrays = {
                name: np.resize(values, (capacity, *values.shape[1:])) for name, values in arrays.items()
            }
        for name, values in columns.items():
            arrays[name][slice(count, count + len(tile)) if rows is None else rows] = values
        count += len(tile)
    return PointCloud(
        arrays[None][:count], {name: values[:count] for name, values in arrays.items() if name is not None}
    )


def _get_schema(arrays: dict[str | None, np.ndarray]) -> list[tuple[object, ...]]:
    return [(name, values.dtype, values.shape[1:]) for name, values in arrays.items() if name is not None]
