"""Outlier-robust measures of a cloud's extent and density, from which quantization steps are chosen."""

import math

import numpy as np

from pcc.geometry.grid import (
    GRID_BITS,
    Voxels,
    fit_bounding_box_step,
    is_integral,
    measure_longest_side,
    require_finite,
    voxelise,
)
from pcc.geometry.morton import WINDOW, compute_bounds, mark_run_starts

_SAMPLE_SIZE = 1 << 12
_QUANTILE_INTERVALS = 16
_CLUSTER_GAP = 4  # in bulk extents: a wider gap on an axis does not count towards the cloud's extent
_DISTANT_GAP = 1 << 10  # in bulk extents: clusters this far apart do not share a grid
_DEFAULT_GRID_BITS = 10
_SEARCH_GRID_BITS = 18
# Voxels per parent: 4 on a closed surface, 2.5 where a sampled surface has one point per voxel, 1 if sparse.
_SURFACE_BRANCHING = 2.5
_MIN_PARENT_COUNT = 16  # the branching factor of fewer parents is noise
_MAX_NATIVE_SPACING = 3  # integer clouds that need a larger step leave their own grid
_MAX_POINTS_PER_VOXEL = 4  # on average; a sweep branches like a surface only at steps that erase its detail


def measure_core_extent(xyz: np.ndarray) -> float:
    """Return the longest side of the bounding box, without the gaps that separate outliers or clusters."""
    if not (cuts := _find_gaps(xyz, _CLUSTER_GAP)):
        return measure_longest_side(xyz)
    extents = []
    for axis, column in enumerate(xyz.T):
        gap_starts, gap_stops = cuts.get(axis, ([], []))
        starts, stops = np.append(column.min(), gap_stops), np.append(gap_starts, column.max())
        extents.append(float((stops.astype(np.float64) - starts).max()))
    return max(extents)


def label_distant_clusters(xyz: np.ndarray) -> np.ndarray | None:
    """Return each point's cluster index, or None if no gap is too wide for one grid to span."""
    if not (cuts := _find_gaps(xyz, _DISTANT_GAP)):
        return None
    labels = np.zeros(len(xyz), np.int64)
    for axis, (_, gap_stops) in cuts.items():
        keys = labels * (len(gap_stops) + 1) + np.searchsorted(gap_stops, xyz[:, axis], "right")
        labels = np.unique(keys, return_inverse=True)[1]
    return labels


def compute_min_step(xyz: np.ndarray) -> float:
    """Return the finest step whose grid holds the cloud, with a margin for rounding and alignment."""
    if len(xyz) == 0:
        return 0.0
    low, high = (corner.astype(np.float64) for corner in compute_bounds(xyz))
    return float(max((high - low).max() / (2**GRID_BITS - 2**10), max(-low.min(), high.max()) / 2**52))


def choose_default_step(xyz: np.ndarray) -> float:
    """Return 1 for integer coordinates, and otherwise the step of a 10-bit grid over the core extent."""
    require_finite(xyz)
    if is_integral(xyz):
        return max(1.0, compute_min_step(xyz))
    step = measure_core_extent(xyz) / (2**_DEFAULT_GRID_BITS - 1) or fit_bounding_box_step(xyz)
    return max(step, compute_min_step(xyz))


def voxelize_as_surface(xyz: np.ndarray, alignment: int = 1) -> Voxels:
    """Voxelize at a step that makes the cloud a dense surface, for codecs that are trained on those.

    The default step is kept where it gives such a surface already, or the cloud is too small to measure.
    """
    default = voxelise(xyz, choose_default_step(xyz), alignment)
    if len(xyz) < _MIN_PARENT_COUNT:
        return default
    indices = np.arange(1, len(default), len(default) // _SAMPLE_SIZE | 1)
    starts_parent = ((default.xyz[indices] ^ default.xyz[indices - 1]) > 1).any(axis=1)
    is_dense = _SURFACE_BRANCHING * starts_parent.sum() < len(indices)
    if is_dense and (len(xyz) <= _MAX_POINTS_PER_VOXEL * len(default) or is_integral(xyz)):
        return default
    base = default
    if not (is_integer_cloud := is_integral(xyz)):
        fine_step = default.grid.step / 2 ** (_SEARCH_GRID_BITS - _DEFAULT_GRID_BITS)
        base = voxelise(xyz, max(fine_step, compute_min_step(xyz)))
    level = _find_surface_level(base.xyz)
    if level is None or (is_integer_cloud and 2**level <= _MAX_NATIVE_SPACING):
        return default
    step = max(float(f"{base.grid.step * 2**level:.2g}"), base.grid.step)
    return voxelise(xyz, math.ceil(step) if is_integer_cloud else step, alignment)


def has_sparse_regions(voxels: np.ndarray) -> bool:
    """Return whether some of these Morton-ordered voxels have far fewer neighbors than a surface has.

    The 3 x 3 x 3 blocks of 8^3 voxels around a point of a closed surface hold about 600 voxels.
    """
    starts = np.flatnonzero(mark_run_starts(voxels >> 3))
    blocks, weights = voxels[starts] >> 3, np.array([1, 1 << 21, 1 << 42])
    order = np.argsort(keys := (blocks & 0x1FFFFF) @ weights)
    keys, counts = keys[order], np.diff(starts, append=len(voxels))[order]
    neighbor_counts = np.zeros(len(keys), np.int64)
    for offset in WINDOW @ weights:
        indices = np.searchsorted(keys, keys + offset).clip(max=len(keys) - 1)
        neighbor_counts += counts[indices] * (keys[indices] == keys + offset)
    return bool(neighbor_counts.min() < 16 or np.mean(neighbor_counts < 128) > 0.01)


def _find_surface_level(voxels: np.ndarray) -> float | None:
    """Return the lowest octree level, interpolated, that branches like a surface or merges enough voxels."""
    counts = [len(voxels)]
    while len(voxels := (parents := voxels >> 1)[mark_run_starts(parents)]) >= _MIN_PARENT_COUNT:
        counts.append(len(voxels))
        if counts[-2] >= _SURFACE_BRANCHING * counts[-1]:
            break
    if len(counts) < 2:
        return None
    log_counts = np.log(counts)
    log_branching = -np.diff(log_counts)
    return min(
        _interpolate_crossing(log_branching, min(math.log(_SURFACE_BRANCHING), log_branching.max())),
        _interpolate_crossing(log_counts[0] - log_counts, math.log(_MAX_POINTS_PER_VOXEL)),
    )


def _interpolate_crossing(values: np.ndarray, threshold: float) -> float:
    """Return the fractional index at which `values` first reach `threshold`, or infinity."""
    if not (is_reached := values >= threshold).any():
        return math.inf
    if (index := int(is_reached.argmax())) == 0:
        return 0.0
    return index - float((values[index] - threshold) / (values[index] - values[index - 1]))


def _find_gaps(xyz: np.ndarray, min_ratio: float) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Return, by axis, the coordinates before and after each gap wider than `min_ratio` bulk extents."""
    if len(xyz) < 3:
        return {}
    gaps = {}
    with np.errstate(over="ignore"):
        threshold = min_ratio * _estimate_bulk_extent(xyz)
        if measure_longest_side(xyz) <= threshold:
            return {}
        for axis, column in enumerate(xyz.T):
            values = np.sort(column).astype(np.float64)
            if len(indices := np.flatnonzero(np.diff(values) > threshold)):
                gaps[axis] = values[indices], values[indices + 1]
    return gaps


def _estimate_bulk_extent(xyz: np.ndarray) -> float:
    """Extrapolate the extent from the median distance between quantiles, which a few gaps do not move.

    Duplicates count once, so that any number of copies of a no-data value are one outlier.
    """
    sample = xyz[:: len(xyz) // _SAMPLE_SIZE + 1].astype(np.float64)
    sample = sample[np.lexsort(sample.T)]
    columns = np.sort(sample[mark_run_starts(sample)], axis=0)
    if len(columns) < 2:
        return math.inf
    interval_count = min(_QUANTILE_INTERVALS, len(columns) - 1)
    quantiles = columns[np.linspace(0, len(columns) - 1, interval_count + 1).astype(np.intp)]
    median_width = np.sort(np.diff(quantiles, axis=0), axis=0)[(interval_count - 1) // 2].max()
    differences = np.diff(columns, axis=0)
    return interval_count * float(max(median_width, differences[differences > 0].min()))
