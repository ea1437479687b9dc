"""KITTI's .bin and nuScenes' .pcd.bin files: rows of little-endian float32 values with no header."""

import math
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcc.cloud import SUSPECTED_COLUMNS_KEY, PointCloud
from pcc.errors import FormatError
from pcc.io.columns import AXES, create_record_dtype, get_axis_columns, get_default_name, require_column_names
from pcc.io.data_loss import DataLossCheck
from pcc.io.rows import read_rows, write_rows
from pcc.utils.format_errors import INVALID_METADATA, translate_errors

NUSCENES_SUFFIX = ".pcd.bin"
DEFAULT_COLUMNS = {".bin": [*AXES, "intensity"], NUSCENES_SUFFIX: [*AXES, "intensity", "ring"]}
_ROW_WIDTHS = range(3, 10)
_WINDOW_SIZE, _WINDOW_COUNT = math.lcm(*_ROW_WIDTHS), 4  # the values that are sampled
# On training and validation clouds, a true width scores at least 0.042 and a false one at most 0.004.
_MIN_SCORE = 0.02
_MAX_CHANCE_SCORE = 64  # divided by the sample size; independent values score at most 8 on average
_MIN_SCORE_RATIO = 10


def is_nuscenes(path: Path) -> bool:
    """Return whether `path` has the double suffix of a nuScenes sweep."""
    return path.name.lower().endswith(NUSCENES_SUFFIX)


def read_bin(path: Path, columns: list[str] | None) -> PointCloud:
    """Read a sweep. If its row width looks wrong, the cloud is marked, and can only be stored unchanged.

    Args:
        path: The .bin or .pcd.bin file.
        columns: The name of each value in a row, or None for the suffix's default columns.
    """
    suffix = NUSCENES_SUFFIX if is_nuscenes(path) else ".bin"
    names, file_size = columns or DEFAULT_COLUMNS[suffix], path.stat().st_size
    dtype = create_record_dtype([(name, "<f4") for name in names])
    if file_size % dtype.itemsize:
        raise FormatError(
            f"{file_size} bytes is not a multiple of {len(names)} floats (.bin has 4 per point and .pcd.bin "
            "has 5); if the file is not truncated, name each float with --columns, such as --columns x,y,z"
        )
    with path.open("rb") as file:
        cloud = read_rows(file, dtype, file_size // dtype.itemsize)
    if names != DEFAULT_COLUMNS[suffix]:
        cloud.metadata["bin"] = {suffix: names}
    if columns is None and (width := _detect_row_width(path, len(names))) != len(names):
        suspected_names = [*DEFAULT_COLUMNS[NUSCENES_SUFFIX], *map(get_default_name, range(5, width))]
        cloud.metadata[SUSPECTED_COLUMNS_KEY] = ",".join(suspected_names[:width])
    return cloud


def write_bin(file: BinaryIO, cloud: PointCloud, losses: DataLossCheck) -> None:
    """Write the columns that the cloud was read with, or else the default ones. A missing column is zeros.

    Args:
        file: The output.
        cloud: The points.
        losses: Has the output suffix, and collects what the format cannot store.
    """
    with translate_errors(INVALID_METADATA):
        layout = cloud.metadata.get("bin", {}).get(losses.suffix, DEFAULT_COLUMNS[losses.suffix])
        names = require_column_names([name.lower() for name in layout])
        create_record_dtype([(name, "f4") for name in names])
    available = get_axis_columns(cloud)
    for name, values in losses.select_attributes(cloud, bool, max_ndim=1).items():
        if name.lower() in names and name.lower() not in available:
            available[name.lower()] = values
        else:
            losses.add_attribute(name)
    columns = {name: available.get(name, np.broadcast_to(np.float32(0), len(cloud))) for name in names}
    codes = {name: losses.select_type_code(name, values, ["f4"]) for name, values in columns.items()}
    losses.raise_if_lossy()
    write_rows(file, columns, codes)


def _detect_row_width(path: Path, default_width: int) -> int:
    """Return the number of values per row, which is `default_width` unless the values contradict it.

    Rows of the true width have columns with different distributions. Rows of a false width mix those
    columns evenly, whatever the order of the points. A width's score is the fraction of the variance of the
    values' ranks that its columns explain, beyond what the divisor that both widths share explains.
    """
    value_count = path.stat().st_size // 4
    candidates = [width for width in _ROW_WIDTHS if width % default_width and value_count % width == 0]
    if not candidates or value_count < _MAX_CHANCE_SCORE:
        return default_width
    window_count = max(value_count // _WINDOW_SIZE, 1)
    windows = np.unique((2 * np.arange(_WINDOW_COUNT) + 1) * window_count // (2 * _WINDOW_COUNT))
    values = np.concatenate(
        [np.fromfile(path, "<u4", _WINDOW_SIZE, offset=4 * _WINDOW_SIZE * int(index)) for index in windows]
    )
    keys = (values >> 20).astype(np.intp)  # the sign, the exponent and three bits of the mantissa
    ranks = np.array([_compute_ranks(keys), _compute_ranks(keys & 0x7FF)])
    total_variance = np.square(ranks).sum() or 1

    def compute_explained_fraction(width: int) -> float:
        rows = ranks[:, : len(values) // width * width].reshape(2, -1, width)
        return np.square(np.ones(rows.shape[1]) @ rows).sum() / rows.shape[1] / total_variance

    fractions = {width: compute_explained_fraction(width) for width in range(1, _ROW_WIDTHS.stop)}
    min_score = max(_MIN_SCORE, _MAX_CHANCE_SCORE / len(values))
    best_fraction = max(fractions[width] for width in candidates)
    # A multiple of the true width explains as much as the true width.
    width = next(width for width in candidates if fractions[width] >= 0.9 * best_fraction)
    shared_fraction = fractions[math.gcd(width, default_width)]
    score, default_score = fractions[width] - shared_fraction, fractions[default_width] - shared_fraction
    return width if score > max(min_score, _MIN_SCORE_RATIO * default_score) else default_width


def _compute_ranks(keys: np.ndarray) -> np.ndarray:
    """Return the ranks of small integers, centered on zero. Equal keys share their mean rank."""
    counts = np.bincount(keys)
    return (counts.cumsum() - (counts + len(keys)) / 2)[keys]
