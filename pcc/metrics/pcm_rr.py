"""PCM-RR, the reduced-reference metric of Viola and Cesar (IEEE Signal Processing Letters, 2020)."""

import math

import numpy as np

from pcc.geometry.kdtree import map_chunks_parallel
from pcc.geometry.normals import fit_plane_normals
from pcc.metrics.colors import compute_integer_luma
from pcc.metrics.surface import Surface
from pcc.utils.threads import map_parallel

_NEIGHBOR_COUNT = 9
_WEIGHTS = np.array([
    0.140825213, 0.114805164, 0.011611656, 0.007270041, 0.071473489, 0.065067347, 0.004383284,
    0.058675922, 0.014078586, 0.045916452, 0.011905345, 0.024680963, 0.284971937, 0.044434072,
    0.001066334, 0.001530964, 0.034912807, 0.031275803, 0.000094422, 0.023770742, 0.007249459,
])  # fmt: skip


def compute_pcm_rr(reference: Surface, decoded: Surface) -> float:
    """Return the PCM-RR of `decoded` against `reference`.

    Stored normals are used only if both clouds have them, because estimating one side would inflate the
    score.
    """
    use_file_normals = reference.has_normals and decoded.has_normals
    translate = reference.is_far_from_origin
    reference_features, decoded_features = map_parallel(
        compute_features, [reference, decoded], [use_file_normals, use_file_normals], [translate, translate]
    )
    return float(_WEIGHTS @ np.abs(reference_features - decoded_features))


def compute_features(surface: Surface, use_file_normals: bool = False, translate: bool = False) -> np.ndarray:
    """Return 21 float32 features: seven each for geometry, luma and normals. Duplicates are counted.

    Args:
        surface: The cloud, which must have color.
        use_file_normals: Use the stored normals instead of plane fits.
        translate: Take the minimum corner of the bounding box as the origin.
    """
    luma = compute_integer_luma(surface.unmerged_colors)
    luma_features = [*_compute_statistics(luma) / 255, *_compute_histogram_features(luma) / [1, 1, 256]]
    return np.array(
        [
            *_compute_geometry_features(surface, translate),
            *luma_features,
            *_compute_normal_features(surface, use_file_normals),
        ],
        np.float32,
    )


def _compute_geometry_features(surface: Surface, translate: bool) -> np.ndarray:
    low, high = surface.tree.boxes[0].reshape(2, 3)
    # The extent and the 1 apply only where the reference program's divisor would not be positive.
    sizes = high - low if translate else np.maximum(high, high - low)
    scales = np.maximum(np.floor(sizes + 0.5), 1)
    axis_features = []
    for column in (surface.xyz - low).T:
        values = np.repeat(column, surface.counts)
        axis_features.append(
            [
                *_compute_statistics(values),
                *_compute_histogram_features(_compute_bin_indices(values, 1 + scales.max())),
            ]
        )
    return (axis_features / scales[:, None]).max(axis=0)


def _compute_normal_features(surface: Surface, use_file_normals: bool) -> list[float]:
    table = surface.expand_duplicates(surface.neighbors, _NEIGHBOR_COUNT + 1)
    normals = (
        surface.normals
        if use_file_normals
        else fit_plane_normals(surface.xyz, table[:, :_NEIGHBOR_COUNT].copy())
    )
    neighbor_rows = table[:, min(1, table.shape[1] - 1) :]

    def compute_similarities(rows: slice) -> np.ndarray:
        cosines = np.einsum("nkj,nj->kn", normals.take(neighbor_rows[rows], axis=0), normals[rows], order="C")
        return 1 - 2 / np.pi * np.arccos(np.minimum(np.abs(cosines), 1))

    columns = np.repeat(
        np.hstack(map_chunks_parallel(compute_similarities, len(table), 1 << 13)), surface.counts, axis=1
    )
    means = columns.mean(axis=0)
    return [
        means.mean(),
        np.mean([_compute_std(column) for column in columns]),
        _compute_std(means),
        np.mean([np.median(column) for column in columns]),
        *_compute_histogram_features(_compute_bin_indices(means, 300)) / [1, 1, 300],
    ]


def _compute_std(values: np.ndarray) -> float:
    return values.std(ddof=min(1, len(values) - 1))


def _compute_statistics(values: np.ndarray) -> np.ndarray:
    """Return the mean, standard deviation, median and smallest mode."""
    distinct, counts = np.unique(values, return_counts=True)
    return np.array([values.mean(), _compute_std(values), np.median(values), distinct[counts.argmax()]])


def _compute_histogram_features(bins: np.ndarray) -> np.ndarray:
    """Return the entropy, the energy and the number of occupied bins, given each value's bin index."""
    probabilities = np.unique(bins, return_counts=True)[1] / len(bins)
    return np.array(
        [
            -(probabilities * np.log2(probabilities + 1e-6)).sum(),
            np.square(probabilities).sum(),
            len(probabilities),
        ]
    )


def _compute_bin_indices(values: np.ndarray, bin_count: float) -> np.ndarray:
    """Return each value's bin under MATLAB's rule, which rounds the left edge and the width."""
    low, high = values.min(), values.max()
    if high - low <= 1e-7 * abs(high):
        return np.zeros(len(values))
    power_of_ten = 10.0 ** math.floor(math.log10((high - low) / bin_count))
    rough_width = power_of_ten * math.floor((high - low) / bin_count / power_of_ten)
    left = min(rough_width * math.floor(low / rough_width), low)
    min_width = (high - left) / bin_count
    power_of_ten = 10.0 ** math.floor(math.log10(min_width / (bin_count - 1)))
    width = power_of_ten * math.ceil(min_width / power_of_ten)
    return np.minimum(np.floor((values - left) / width), bin_count - 1)
