"""Meynet, Nehmé, Digne and Lavoué, "PCQM: A Full-Reference Quality Metric for Colored 3D Point Clouds", 2020.

Duplicates are counted, as in the reference program, but as the weight of a single position. The points of a
k-d tree leaf share one search for the neighbors of its bounding box.
"""

import numpy as np

from pcc.errors import PccError, require_positive
from pcc.geometry.kdtree import (
    CHILD,
    MAX_DEPTH,
    START,
    STOP,
    KdTree,
    Ties,
    compute_squared_distance,
    find_rows_near_box,
    get_point,
    map_chunks_parallel,
)
from pcc.jit import jit_cached, jit_inline, jit_no_alloc
from pcc.metrics.distance import DirectedDistance
from pcc.metrics.quadrics import SCRATCH_SHAPE, SIMD_WIDTH, fit_quadric, jit_fastmath
from pcc.metrics.surface import Surface

_DEFAULT_RADIUS = 0.004  # as a fraction of the cloud's size
_MAX_PAIR_COUNT = 1e11
_NEIGHBOR_COUNT = 20
_WEIGHTS = np.array([0.0057, 0.9771, 0.0172])  # of f3, f4 and f6
_LEAVES_PER_CHUNK = 1 << 9
_MAX_MAGNITUDE = 1e12  # sums of its square do not overflow float32
# A point's record, after x, y and z: its projection, the curvature and lightness of the reference (A) and
# the decoded cloud (B), and the variance and number of its duplicates.
_PROJECTED, _KA, _KB, _LA, _LB, _LA_VARIANCE, _COUNT = 3, *range(6, 12)


def compute_pcqm(forward: DirectedDistance, radius: float | None = None) -> dict[str, float]:
    """Return PCQM and its features f3, f4 and f6.

    Args:
        forward: The search from the reference into the decoded cloud.
        radius: The curvature radius, as a fraction of the reference's size.

    Raises:
        PccError: The radius would give more than 1e11 pairs of neighbors.
    """
    reference, decoded = forward.source, forward.target
    if (pair_count := estimate_pcqm_pair_count(reference, radius)) > _MAX_PAIR_COUNT:
        raise PccError(
            f"PCQM would process {pair_count:.1g} pairs of points, and the limit is {_MAX_PAIR_COUNT:g}; "
            "pass a smaller pcqm_radius (--pcqm-radius)"
        )
    scale, tree, search_radius = (
        _compute_scale(reference),
        reference.tree,
        _compute_search_radius(reference, radius),
    )
    reference_lightness, decoded_lightness = (
        compute_lightness(reference.unmerged_colors),
        compute_lightness(decoded.unmerged_colors),
    )
    records = np.empty((len(reference.xyz), _COUNT + 1))
    records[:, :_PROJECTED], records[:, _COUNT] = reference.xyz, reference.counts
    records[:, _LA] = means = reference.average_duplicates(reference_lightness)
    records[:, _LA_VARIANCE] = reference.average_duplicates(
        (reference_lightness - np.repeat(means, reference.counts)) ** 2
    )
    records[:, _LB] = decoded.average_duplicates(decoded_lightness)[_select_nearest_rows(forward.ties)]
    table, leaves = forward.find_neighbors(_NEIGHBOR_COUNT), np.flatnonzero(tree.nodes[:, CHILD] == 0)

    def project_chunk(rows: slice) -> None:
        nearest = decoded.expand_duplicates(table[rows], _NEIGHBOR_COUNT)
        _project_points(
            decoded.xyz,
            nearest,
            np.empty((4, _NEIGHBOR_COUNT + SIMD_WIDTH)),
            np.empty(SCRATCH_SHAPE),
            records[rows],
        )

    def fit_chunk(chunk: slice) -> None:
        for surface, column in ((reference, _KA), (decoded, _KB)):
            _compute_curvatures(
                tree,
                leaves[chunk],
                surface.tree,
                surface.xyz,
                surface.counts,
                search_radius / 2,
                *_allocate_search_buffers(surface),
                records[:, column],
            )

    def sum_chunk_features(chunk: slice) -> np.ndarray:
        return _sum_features(
            tree, leaves[chunk], records, search_radius, *_allocate_search_buffers(reference)
        )

    map_chunks_parallel(project_chunk, len(table))
    map_chunks_parallel(fit_chunk, len(leaves), _LEAVES_PER_CHUNK)
    records[:, _KA : _KB + 1] = np.fmin(scale * np.abs(records[:, _KA : _KB + 1]), _MAX_MAGNITUDE)
    features = (
        np.sum(map_chunks_parallel(sum_chunk_features, len(leaves), _LEAVES_PER_CHUNK), axis=0)
        / reference.counts.sum()
    )
    names = ("pcqm", "pcqm_f3", "pcqm_f4", "pcqm_f6")
    return dict(zip(names, map(float, (_WEIGHTS @ features, *features)), strict=True))


def estimate_pcqm_pair_count(reference: Surface, radius: float | None = None) -> float:
    """Estimate the number of neighbor pairs of `reference` at `radius`, which determines the run time."""
    search_radius = _compute_search_radius(reference, radius)
    stack, rows = _allocate_search_buffers(reference)
    sample = reference.tree.points[:: len(reference.xyz) // 32 + 1]
    counts = [
        find_rows_near_box(reference.tree, np.tile(point, 2), search_radius, stack, rows) for point in sample
    ]
    return float(np.mean(counts)) * len(reference.xyz)


def _allocate_search_buffers(surface: Surface) -> tuple[np.ndarray, np.ndarray]:
    return np.empty(MAX_DEPTH, np.uint32), np.empty(len(surface.xyz) + 1, np.uint32)


def _compute_search_radius(reference: Surface, radius: float | None) -> float:
    """Return the radius of the statistics, which is twice the curvature radius."""
    return (
        2
        * _compute_scale(reference)
        * (_DEFAULT_RADIUS if radius is None else require_positive("pcqm_radius (--pcqm-radius)", radius))
    )


def _compute_scale(reference: Surface) -> float:
    """Return the reference program's size measure: the longest side, if the box contains the origin."""
    if reference.is_far_from_origin:
        return reference.longest_side
    return float(np.abs(reference.tree.boxes[0]).reshape(2, 3).sum(axis=0).max()) or 1.0


def _select_nearest_rows(ties: Ties) -> np.ndarray:
    """Select one of each point's equidistant nearest rows by a hash of the pair.

    Always taking the lowest row would shift the texture on a grid, and nearly double the score of a
    downscaled cloud.
    """
    sources, targets = ties.sources[ties.is_exact], ties.targets[ties.is_exact]
    hashes = (sources.astype(np.uint64) << 32 | targets) * np.uint64(0x9E3779B97F4A7C15)
    hashes = (hashes ^ hashes >> 32) * np.uint64(0xBF58476D1CE4E5B9)
    selected = np.zeros(len(ties.nearest), np.uint64)
    np.maximum.at(selected, sources, hashes >> 32 << 32 | targets)
    return selected.astype(np.uint32)


def compute_lightness(rgb: np.ndarray) -> np.ndarray:
    """Return the L channel of LAB2000HL for the (N, 3) uint8 sRGB `rgb`."""
    levels = np.arange(256) / 255
    linear = np.where(levels > 0.0404482362771076, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92)
    y = (0.212586 * linear)[rgb[:, 0]] + (0.71517 * linear)[rgb[:, 1]] + (0.0722005 * linear)[rgb[:, 2]]
    cie = 116 * np.where(y > 0.008856, np.cbrt(y), 841 * y / 108 + 4 / 29) - 16
    step, midpoints = 0.01, (np.arange(10001) + 0.5) * 0.01 - 50
    slopes = 1 / (1 + 0.015 * midpoints**2 / np.sqrt(20 + midpoints**2))
    integral, index = (np.cumsum(slopes) - slopes) * step, (cie / step).astype(np.intp)
    return integral[index] + slopes[index] * (cie - index * step)


@jit_no_alloc
def _project_points(
    xyz: np.ndarray, table: np.ndarray, offsets: np.ndarray, scratch: np.ndarray, records: np.ndarray
) -> None:
    """Project each point onto its neighbors' quadric, or onto the nearest neighbor if that is closer."""
    for row in range(len(table)):
        for column in range(table.shape[1]):
            offsets[3, column] = 1.0
            for axis in range(3):
                offsets[axis, column] = xyz[table[row, column], axis] - records[row, axis]
        displacement = offsets[0, 0], offsets[1, 0], offsets[2, 0]
        squared_distance = compute_squared_distance(displacement, (0.0, 0.0, 0.0))
        if squared_distance > 0:
            projection = fit_quadric(offsets, table.shape[1], scratch)[0]
            displacement = (
                projection
                if compute_squared_distance(projection, (0.0, 0.0, 0.0)) <= squared_distance
                else displacement
            )
        for axis in range(3):
            records[row, _PROJECTED + axis] = records[row, axis] + displacement[axis]


@jit_cached(nogil=True)
def _compute_curvatures(
    tree: KdTree,
    leaves: np.ndarray,
    search_tree: KdTree,
    xyz: np.ndarray,
    counts: np.ndarray,
    radius: float,
    stack: np.ndarray,
    candidate_rows: np.ndarray,
    curvatures: np.ndarray,
) -> None:
    scratch = np.empty(SCRATCH_SHAPE)
    for leaf in leaves:
        rows = candidate_rows[
            : find_rows_near_box(search_tree, tree.boxes[leaf], radius, stack, candidate_rows)
        ]
        offsets = np.empty((4, len(rows) + SIMD_WIDTH))
        for index in range(tree.nodes[leaf, START], tree.nodes[leaf, STOP]):
            (x0, y0, z0), count = get_point(tree.points, index), np.uint64(0)
            for row in rows:
                x, y, z = xyz[row, 0] - x0, xyz[row, 1] - y0, xyz[row, 2] - z0
                offsets[0, count], offsets[1, count], offsets[2, count], offsets[3, count] = (
                    x,
                    y,
                    z,
                    counts[row],
                )
                count += np.uint64(x * x + y * y + z * z < radius * radius)
            curvatures[tree.rows[index]] = fit_quadric(offsets, np.int64(count), scratch)[1] if count else 0.0


@jit_cached(nogil=True)
def _sum_features(
    tree: KdTree,
    leaves: np.ndarray,
    records: np.ndarray,
    search_radius: float,
    stack: np.ndarray,
    candidate_rows: np.ndarray,
) -> np.ndarray:
    """float32 doubles the speed. Positions are relative to the leaf's corner, in a power-of-two unit."""
    sums, record, unit = (
        np.zeros(3),
        np.empty(records.shape[1], np.float32),
        2.0 ** np.floor(np.log2(search_radius)),
    )
    origin, scale = np.zeros(len(record)), np.ones(len(record))
    for leaf in leaves:
        for column in range(_PROJECTED + 3):
            origin[column], scale[column] = tree.boxes[leaf, column % 3], 1 / unit
        count = find_rows_near_box(tree, tree.boxes[leaf], search_radius, stack, candidate_rows)
        neighbor_records = np.zeros((len(record), (count + SIMD_WIDTH - 1) & -SIMD_WIDTH), np.float32)
        for index in range(count):
            for column in range(len(record)):
                neighbor_records[column, index] = _clamp_magnitude(
                    (records[candidate_rows[index], column] - origin[column]) * scale[column]
                )
        for row in tree.rows[tree.nodes[leaf, START] : tree.nodes[leaf, STOP]]:
            for column in range(len(record)):
                record[column] = _clamp_magnitude((records[row, column] - origin[column]) * scale[column])
            features = _compute_features(record, neighbor_records, np.float32((search_radius / unit) ** 2))
            for index in range(3):
                sums[index] += records[row, _COUNT] * features[index]
    return sums


@jit_inline
def _clamp_magnitude(value: float) -> float:
    return min(max(value, -_MAX_MAGNITUDE), _MAX_MAGNITUDE)


@jit_fastmath
def _compute_features(
    record: np.ndarray, neighbor_records: np.ndarray, squared_radius: np.float32
) -> tuple[float, float, float]:
    """Return f3, f4 and f6 of one point. Values are relative to its own, so constants sum to exactly 0.

    k is curvature and l is lightness, of the clouds a and b. Sums named w are weighted by position, those
    named v by projection, and those named n are unweighted.
    """
    zero, falloff = np.float32(0), np.float32(2) / squared_radius
    w = w_ka = w_kaka = w_kb = w_kakb = w_la = v = v_kb = v_kbkb = v_lb = zero
    n = n_la = n_lala = n_lb = n_lblb = n_lalb = zero
    for j in range(neighbor_records.shape[1]):
        x, y, z = (
            neighbor_records[0, j] - record[0],
            neighbor_records[1, j] - record[1],
            neighbor_records[2, j] - record[2],
        )
        squared, count = x * x + y * y + z * z, neighbor_records[_COUNT, j]
        count = count if squared < squared_radius else zero
        x, y, z = (
            neighbor_records[3, j] - record[3],
            neighbor_records[4, j] - record[4],
            neighbor_records[5, j] - record[5],
        )
        w_j, v_j = (
            count * _approximate_exp(falloff * squared),
            count * _approximate_exp(falloff * (x * x + y * y + z * z)),
        )
        ka, kb = neighbor_records[_KA, j] - record[_KA], neighbor_records[_KB, j] - record[_KB]
        la, lb = neighbor_records[_LA, j] - record[_LA], neighbor_records[_LB, j] - record[_LB]
        w, w_ka, w_kaka = w + w_j, w_ka + w_j * ka, w_kaka + w_j * ka * ka
        w_kb, w_kakb, w_la = w_kb + w_j * kb, w_kakb + w_j * ka * kb, w_la + w_j * la
        v, v_kb, v_kbkb, v_lb = v + v_j, v_kb + v_j * kb, v_kbkb + v_j * kb * kb, v_lb + v_j * lb
        n, n_la, n_lala = (
            n + count,
            n_la + count * la,
            n_lala + count * (la * la + neighbor_records[_LA_VARIANCE, j]),
        )
        n_lb, n_lblb, n_lalb = n_lb + count * lb, n_lblb + count * lb * lb, n_lalb + count * la * lb
    product = np.sqrt(
        abs(_compute_covariance(w, w_ka, w_ka, w_kaka) * _compute_covariance(v, v_kb, v_kb, v_kbkb))
    )
    f3 = min(1.0, abs(product - _compute_covariance(w, w_ka, w_kb, w_kakb)) / (product + 1))
    f4 = 1 - 1 / (1 + 0.002 * (record[_LA] - record[_LB] + w_la / w - v_lb / v) ** 2)
    product = np.sqrt(
        abs(_compute_covariance(n, n_la, n_la, n_lala) * _compute_covariance(n, n_lb, n_lb, n_lblb))
    )
    return f3, f4, max(1 - (_compute_covariance(n, n_la, n_lb, n_lalb) + 0.1) / (product + 0.1), 0.0)


@jit_inline
def _compute_covariance(total_weight: float, sum_a: float, sum_b: float, sum_ab: float) -> float:
    """Return a covariance from weighted sums."""
    return (sum_ab - np.float64(sum_a) * sum_b / total_weight) / total_weight


@jit_fastmath
def _approximate_exp(t: np.float32) -> np.float32:
    """Return exp(-t) within 1e-6 in vectorizable operations: a series at t / 16, squared four times."""
    t, value = min(t, np.float32(20)) * np.float32(-1 / 16), np.float32(1 / 120)
    for coefficient in (1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        value = value * t + np.float32(coefficient)
    for _ in range(4):
        value *= value
    return value
