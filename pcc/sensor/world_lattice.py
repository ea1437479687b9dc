"""Recovery of the lattice that float32 map coordinates leave in a sweep that was transformed back.

A kilometer from a map's origin, float32 has a step of about 0.1 mm. Differences between points are integer
combinations of the two horizontal lattice vectors plus any height. Short differences fix the lattice roughly,
and each better estimate resolves longer ones.
"""

import math

import numpy as np

from pcc.sensor.lattices import compute_phasors

_STEPS = 2.0 ** np.arange(-11, -17, -1)  # meters; the float32 spacings from 8 km to 128 m
_SEARCH_VECTOR_COUNT = 300
_INITIAL_DEVIATIONS = np.array([0.003, 0.003, 0.025])  # radians: of the heading search, and the tilt
_MAX_PHASE_DEVIATION = 0.12  # cycles; a vector that is predicted less well is left for a later iteration


def find_world_lattice(points: np.ndarray, laser: np.ndarray) -> np.ndarray | None:
    """Return `SensorModel.world_lattice`, or None if there is no such lattice.

    Args:
        points: (N, 3) float64 coordinates in row order, each with the precision of float32.
        laser: (N,) their lasers, with a value of its own for the rows that hold the sensor's position.
    """
    points = points[np.argsort(laser.astype(np.int16), kind="stable")]
    points = points[np.r_[True, np.diff(points, axis=0).any(axis=1)]]
    noise = np.abs(points[:, :2]).max(axis=1) * 4e-8 + 1e-8
    first = np.diff(points, axis=0)
    vectors = np.vstack([np.diff(first, axis=0), first[::4], (points[16:] - points[:-16])[::16]])
    noise = np.r_[2 * noise[2:], noise[1:][::4], noise[16:][::16]] * 1.5
    lengths = np.hypot(np.hypot(vectors[:, 0], vectors[:, 1]), 4 * vectors[:, 2]) + 100 * noise
    is_usable = np.abs(vectors[:, :2]).max(axis=1) > _STEPS[-1] / 2
    order = np.flatnonzero(is_usable)[np.argsort(lengths[is_usable])]
    # Copies of one vector would agree with many wrong lattices.
    keys = np.rint(np.abs(vectors[order, :2]) / _STEPS[-1]).astype(np.int64)
    order = order[np.sort(np.unique(keys[:, 0] << 31 | keys[:, 1], return_index=True)[1])]
    # Keep the shortest vectors, and ever fewer of the longer ones.
    order = order[np.unique(np.geomspace(1, max(len(order), 1), 8000).astype(np.int64))[:-1] - 1]
    if len(order) < 2 * _SEARCH_VECTOR_COUNT:
        return None
    vectors, noise = vectors[order], noise[order]

    headings, axes = np.arange(0, math.pi, math.pi / 360), []
    for _ in range(2):
        if (axis := _find_axis(points, vectors, noise, headings)) is None:
            return None
        axes.append(axis)
        headings = np.array([math.atan2(axis[1], axis[0]) + math.pi / 2])
    return np.array(axes)


def _find_axis(
    points: np.ndarray, vectors: np.ndarray, noise: np.ndarray, headings: np.ndarray
) -> np.ndarray | None:
    """Return the affine function of the coarsest lattice along one of `headings` that holds the points."""
    directions = np.column_stack([np.cos(headings), np.sin(headings), np.zeros(len(headings))])
    projections = directions @ vectors[:_SEARCH_VECTOR_COUNT].T
    for step in _STEPS:
        # Only vectors that span a step tell a lattice from a short projection.
        is_long = np.abs(projections) > step / 2
        scores = (compute_phasors(projections / step).real * is_long).sum(axis=1) / (is_long.sum(axis=1) + 30)
        is_peak = (scores >= np.roll(scores, 1)) & (scores >= np.roll(scores, -1))
        peaks = np.flatnonzero(is_peak & (scores > 0.15) | (len(headings) == 1))
        for peak in peaks[np.argsort(-scores[peaks])[:3]]:
            frequency = _refine_frequency(vectors, noise / step, directions[peak] / step)
            if frequency is not None and (axis := _fit_phase(points, frequency)) is not None:
                return axis
    return None


def _refine_frequency(vectors: np.ndarray, noise: np.ndarray, initial: np.ndarray) -> np.ndarray | None:
    """Fit the cycles per meter to ever longer `vectors`, whose `noise` is in cycles."""
    prior = np.diag(1 / (np.linalg.norm(initial) * _INITIAL_DEVIATIONS) ** 2)
    frequency, normal = initial, prior
    for _ in range(24):
        variances = 9 * ((vectors @ np.linalg.inv(normal)) * vectors).sum(axis=1) + noise * noise
        is_resolved = variances <= max(_MAX_PHASE_DEVIATION**2, np.partition(variances, 12)[12])
        errors = vectors[is_resolved] @ frequency
        errors -= np.rint(errors)
        if np.median(np.abs(errors)) > 0.15:
            return None
        weighted = vectors[is_resolved].T / ((noise[is_resolved] + 0.002) ** 2 + errors * errors)
        normal = prior + weighted @ vectors[is_resolved]
        frequency = frequency - np.linalg.solve(normal, weighted @ errors)
        if np.abs(vectors[is_resolved]).max(axis=0).min() > 0.3:
            return frequency
    return None


def _fit_phase(points: np.ndarray, frequency: np.ndarray) -> np.ndarray | None:
    design = np.column_stack([points[::3], np.ones(len(points[::3]))])
    axis = np.r_[frequency, -np.angle(compute_phasors(points[::3] @ frequency).mean()) / (2 * math.pi)]
    variances = (np.abs(design[:, :2]) @ np.abs(frequency[:2]) * 3e-8 + 1e-4) ** 2
    for excess in (1e-3, 1e-5, 0, 0):
        errors = design @ axis
        errors -= np.rint(errors)
        weighted = design.T / (variances + excess + errors * errors / 6)
        axis -= np.linalg.solve(weighted @ design + np.eye(4) * 1e-9, weighted @ errors)
    return axis if (np.abs(errors) < 0.02 + 4 * np.sqrt(variances)).mean() > 0.96 else None
