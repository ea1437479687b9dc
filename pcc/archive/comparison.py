"""Checks that a decoded cloud is what the encoder's settings promise for an original."""

import filecmp
import json
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pcc.attributes.layout import AttributeLayout, find_color_channels
from pcc.cloud import PointCloud
from pcc.errors import PccError
from pcc.geometry.search import MAX_COORDINATE, match_points
from pcc.io import write
from pcc.pipeline.analysis import apply_drop_options
from pcc.pipeline.config import EncoderConfig

_CHUNK_ROWS = 1 << 20  # bounds the temporary arrays


def find_difference(original: PointCloud, decoded: PointCloud, config: EncoderConfig) -> str | None:
    """Describe the first difference in the points that `config` does not allow, or return None.

    Values are compared bit for bit. Lossy geometry has no bound without a step, so then only the names and
    types of the attributes are compared.

    Args:
        original: The encoder's input.
        decoded: The decoder's output.
        config: The encoder's settings.
    """
    original = apply_drop_options(original, config)
    if (expected := _describe_attributes(original)) != (actual := _describe_attributes(decoded)):
        return f"the original has the attributes ({expected}), and the stream has ({actual})"
    if config.is_geometry_lossy:
        return _compare_voxels(original.xyz, decoded.xyz, config)
    if len(original) != len(decoded):
        return f"the original has {len(original)} points, and the stream has {len(decoded)}"
    expected_columns, actual_columns = (
        _get_exact_columns(original, config),
        _get_exact_columns(decoded, config),
    )
    exceeds_error = _exceeds_error if config.keeps_row_order else _exceeds_unordered_error
    if config.max_error is not None and exceeds_error(original, decoded, config.max_error):
        return f"a point is farther than {config.max_error:g} from the original's"
    if not config.keeps_row_order:
        is_equal = _are_identical(_sort_rows(expected_columns), _sort_rows(actual_columns))
        return None if is_equal else "the points differ"
    for name, values in expected_columns.items():
        if not _are_identical(values, actual_columns[name]):
            return f"the {name} differ"
    return None


def has_same_metadata(original_path: Path, original: PointCloud, decoded: PointCloud) -> bool:
    """Return whether a lossless stream holds the header of the file at `original_path`.

    Args:
        original_path: The original file.
        original: Its content.
        decoded: The decoder's output.
    """
    if json.dumps(original.metadata) == json.dumps(decoded.metadata):
        return True
    # An earlier release may have stored the same header under other keys.
    with TemporaryDirectory(prefix="pcc-") as directory:
        try:
            write(path := Path(directory, original_path.name), decoded)
        except PccError:
            return False
        return filecmp.cmp(path, original_path, shallow=False)


def _list_layouts(cloud: PointCloud) -> list[AttributeLayout]:
    return [AttributeLayout.from_array(name, values) for name, values in cloud.attributes.items()]


def _describe_attributes(cloud: PointCloud) -> str:
    return ", ".join(f"{item.name} {item.dtype.name}{item.shape or ''}" for item in _list_layouts(cloud))


def _get_exact_columns(cloud: PointCloud, config: EncoderConfig) -> dict[str, np.ndarray]:
    """Return the arrays that `config` keeps exactly, by description."""
    if config.color_qp is not None:
        color_names = {name for name, _ in find_color_channels(_list_layouts(cloud))}
        cloud = replace(cloud, attributes={k: v for k, v in cloud.attributes.items() if k not in color_names})
    columns = {f"values of {name}": values for name, values in cloud.attributes.items()}
    return columns if config.max_error is not None else {"coordinates": cloud.xyz} | columns


def _view_row_bytes(values: np.ndarray) -> np.ndarray:
    native = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    return native.reshape(-1).view(np.uint8).reshape(len(values), -1 if native.size else 0)


def _are_identical(first: np.ndarray, second: np.ndarray) -> bool:
    return (first.dtype.name, first.shape) == (second.dtype.name, second.shape) and all(
        np.array_equal(_view_row_bytes(first[rows]), _view_row_bytes(second[rows]))
        for rows in (slice(start, start + _CHUNK_ROWS) for start in range(0, len(first), _CHUNK_ROWS))
    )


def _sort_rows(columns: dict[str, np.ndarray]) -> np.ndarray:
    rows = np.hstack([_view_row_bytes(values) for values in columns.values()] or [np.empty(0, np.uint8)])
    return np.sort(rows.view(f"S{rows.shape[1]}").ravel()) if rows.size else rows


def _exceeds_error(original: PointCloud, decoded: PointCloud, max_error: float) -> bool:
    for start in range(0, len(original), _CHUNK_ROWS):
        with np.errstate(all="ignore"):
            first, second = (
                cloud.xyz[start : start + _CHUNK_ROWS].astype("f8") for cloud in (original, decoded)
            )
            is_equal = (first == second) | (np.isnan(first) & np.isnan(second))
            distances = np.linalg.norm(np.where(is_equal, 0, first - second), axis=1)
        if not (distances <= max_error).all():
            return True
    return False


def _exceeds_unordered_error(original: PointCloud, decoded: PointCloud, max_error: float) -> bool:
    """Compare nearest neighbors in both directions. Rows that a search cannot take are only counted."""
    with np.errstate(all="ignore"):
        first, second = (
            xyz[(np.abs(xyz) < MAX_COORDINATE).all(axis=1)]
            for xyz in (original.xyz.astype("f8"), decoded.xyz.astype("f8"))
        )
    if len(first) != len(second):
        return True
    if len(first) == 0:
        return False
    # Many copies of one point, such as missing returns, would make the search quadratic.
    matches = match_points(np.unique(first, axis=0), np.unique(second, axis=0))
    return any(np.sqrt(ties.squared_distances.max()) > max_error for ties in matches)


def _compare_voxels(original: np.ndarray, decoded: np.ndarray, config: EncoderConfig) -> str | None:
    model = config.loaded_model
    if config.step is None or config.bpp is not None or not (model is None or model.codec.exact):
        return None
    expected, actual = (
        np.unique(_sort_rows({"": np.rint(xyz.astype("f8") / config.step).astype(np.int64)}))
        for xyz in (original, decoded)
    )
    return (
        None if np.array_equal(expected, actual) else f"the points differ on the grid of step {config.step:g}"
    )
