"""First guesses at which rows belong to which laser, from the row order and the elevations."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pcc.sensor.indices import MAX_LASER_COUNT

MIN_ROW_COUNT, MAX_ROW_COUNT = 512, 1 << 22
MIN_RANGE, MAX_RANGE = 0.02, 2000.0  # meters
_WINDOW_COUNT, _WINDOW_LENGTH = 8, 512
_MAX_ROWS_PER_FIRING = 256
_SAME_RING_ELEVATION = 1e-3  # radians between neighbors in a ring
_MAX_BACKWARD_AZIMUTH = 0.3  # radians; parallax moves a near point back by less
_MIN_RING_LENGTH = 8
_EXACT_ELEVATION_GAP = 4e-6  # radians; a few float32 rounding errors
_MAX_PLACEHOLDER_RANGE = 3.0  # meters; the sensor travels less during a sweep
_MAX_POSITION_ERROR = 0.1  # meters, of the path that is interpolated between placeholders
_HOUGH_OFFSETS = np.arange(-0.3, 0.3001, 0.004)  # vertical offsets in meters
_HOUGH_BIN = 5e-4  # slope
_HOUGH_POINT_COUNT = 6000


@dataclass(frozen=True)
class RowStructure:
    """What a few windows of rows show.

    Attributes:
        has_exact_elevations: Elevations repeat to float32 precision, as they do for lasers without offsets.
        is_ring_ordered: Consecutive rows follow one ring.
        rows_per_firing: The period of the elevations along the rows, or 0.
        is_firing_ordered: The azimuth advances slowly while the elevation jumps.
    """

    has_exact_elevations: bool
    is_ring_ordered: bool
    rows_per_firing: int
    is_firing_ordered: bool


@dataclass(frozen=True)
class RingGuess:
    """A laser for each row.

    Attributes:
        labels: (N,) int16, or -1 for a row that the calibration fit must not use.
        is_central: Every laser is known to pass through the origin.
        is_ring_ordered: Rows are stored ring by ring.
        rows_per_firing: Nonzero if every firing has this many rows.
    """

    labels: np.ndarray
    is_central: bool = False
    is_ring_ordered: bool = False
    rows_per_firing: int = 0


def has_sweep_structure(points: np.ndarray) -> bool:
    """Return whether (N, 3) `points`, in meters, pass the quick test with which every fit starts."""
    if not MIN_ROW_COUNT <= len(points) <= MAX_ROW_COUNT:
        return False
    with np.errstate(all="ignore"):
        return detect_structure(points[select_window_rows(len(points))]) is not None


def select_window_rows(row_count: int) -> np.ndarray:
    """Return (windows, length) indices of consecutive rows, spread over at least `MIN_ROW_COUNT` rows."""
    window_count = min(_WINDOW_COUNT, row_count // _WINDOW_LENGTH)
    centers = (np.arange(window_count) + 0.5) * (row_count / window_count)
    return (centers - _WINDOW_LENGTH // 2).astype(np.int64)[:, None] + np.arange(_WINDOW_LENGTH)


def detect_structure(windows: np.ndarray) -> RowStructure | None:
    """Classify the meters at `select_window_rows`. Return None for a cloud that is not a sweep."""
    is_valid, _, azimuth, elevation = _convert_to_spherical(windows)
    if is_valid.sum() < MIN_ROW_COUNT // 4:
        return None
    gaps = np.diff(np.sort(elevation[is_valid]))
    cluster_count = int((gaps > _EXACT_ELEVATION_GAP).sum()) + 1
    has_exact_elevations = (
        1 < cluster_count < len(gaps) / 5 and (gaps < _EXACT_ELEVATION_GAP / 8).mean() > 0.7
    )

    elevation[~is_valid] = np.nan
    lagged = sliding_window_view(elevation, _MAX_ROWS_PER_FIRING + 1, axis=1)[:, ::3]
    differences = np.abs(lagged[..., 1:] - lagged[..., :1]).reshape(-1, _MAX_ROWS_PER_FIRING)
    similarity = (differences < _SAME_RING_ELEVATION).sum(axis=0) / ((differences >= 0).sum(axis=0) + 1)

    steps = (azimuth[:, 3:] - azimuth[:, :-3])[is_valid[:, 3:] & is_valid[:, :-3]] / 3
    steps = steps[np.abs(steps) > 1e-5]
    is_monotonic = len(steps) > 64 and abs(np.sign(steps).mean()) > 0.85
    is_ring_ordered = (
        is_monotonic
        and similarity[:3].min() > 0.3
        and similarity[1:3].max() >= 0.4
        and 2e-4 < np.median(np.abs(steps)) < 0.05
    )

    rows_per_firing, is_firing_ordered = 0, False
    if similarity[1:3].max() < 0.4:
        if similarity[3:].max() > 0.6:
            rows_per_firing = 4 + int(np.argmax(similarity[3:] > 0.9 * similarity[3:].max()))
        directions = np.where(is_valid, np.exp(1j * azimuth), 0).sum(axis=1)
        is_local = np.abs(directions).sum() > 0.9 * is_valid.sum()
        is_firing_ordered = is_local and abs(directions.sum()) < 0.97 * np.abs(directions).sum()
        is_firing_ordered = is_firing_ordered and similarity[3:].max() > 3 * similarity[:3].mean()
    if not (has_exact_elevations or is_ring_ordered or rows_per_firing or is_firing_ordered):
        return None
    return RowStructure(bool(has_exact_elevations), bool(is_ring_ordered), rows_per_firing, is_firing_ordered)


def generate_ring_guesses(points: np.ndarray, structure: RowStructure) -> Iterator[RingGuess]:
    """Yield guesses for (N, 3) meters, the most reliable first."""
    is_valid, planar, azimuth, elevation = _convert_to_spherical(points)
    rows = np.flatnonzero(is_valid)

    def scatter_labels(labels: np.ndarray) -> np.ndarray:
        scattered = np.full(len(points), -1, np.int16)
        scattered[rows] = np.where(labels < MAX_LASER_COUNT, labels, -1)
        return scattered

    if structure.has_exact_elevations:
        labels = _cluster_elevations(elevation[rows])
        if (labels >= 0).mean() > 0.9 and labels.max() < MAX_LASER_COUNT:
            yield RingGuess(scatter_labels(labels), is_central=True)
    if structure.is_ring_ordered:
        for starts in _find_ring_starts(azimuth[rows], elevation[rows]):
            labels = _label_rings(rows, starts, len(points))
            yield RingGuess(scatter_labels(labels), is_ring_ordered=True)
    if period := structure.rows_per_firing:
        labels = scatter_labels(rows % period)
        if len(repeated := find_repeated_placeholders(points)):
            positions = [np.interp(np.arange(len(points)), repeated, column) for column in points[repeated].T]
            labels[np.abs(points.T - positions).max(axis=0) < _MAX_POSITION_ERROR] = -1
        yield RingGuess(labels, rows_per_firing=period)
    if structure.is_firing_ordered or structure.rows_per_firing:
        yield RingGuess(scatter_labels(_find_lines(planar[rows], points[rows, 2].astype(np.float32))))


def find_repeated_placeholders(points: np.ndarray) -> np.ndarray:
    """Return the rows near the origin that equal a neighbor: a moving sensor's own positions."""
    rows = np.flatnonzero(
        (points[1:, 0] == points[:-1, 0]) & (np.abs(points[1:, 0]) < _MAX_PLACEHOLDER_RANGE)
    )
    is_repeated = (points[rows] == points[rows + 1]).all(axis=1)
    rows = rows[is_repeated & (np.linalg.norm(points[rows], axis=1) < _MAX_PLACEHOLDER_RANGE)]
    return np.union1d(rows, rows + 1)


def _convert_to_spherical(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return a validity mask, and float32 horizontal distances, azimuths and elevations.

    The angles are pseudo-angles, which are faster: they increase with the true angles, at half to 1.6 times
    their rate.
    """
    x, y, z = (points[..., axis].astype(np.float32) for axis in range(3))
    planar = np.sqrt(x * x + y * y)
    is_valid = (planar > MIN_RANGE) & (planar < MAX_RANGE) & (np.abs(z) < MAX_RANGE)
    azimuth = np.copysign((1 - x / (np.abs(x) + np.abs(y))) * np.float32(math.pi / 2), y)
    return is_valid, planar, azimuth, z / (planar + np.abs(z))


def _cluster_elevations(elevation: np.ndarray) -> np.ndarray:
    ordered = np.sort(elevation)
    starts = np.r_[0, np.flatnonzero(np.diff(ordered) > _EXACT_ELEVATION_GAP) + 1]
    is_laser = np.diff(starts, append=len(ordered)) >= 3
    cluster_labels = np.where(is_laser, np.cumsum(is_laser) - 1, -1)
    return cluster_labels[np.searchsorted(ordered[starts], elevation, side="right") - 1]


def _find_ring_starts(azimuth: np.ndarray, elevation: np.ndarray) -> list[np.ndarray]:
    """Return the indices at which the azimuth passes each plausible seam, by descending jump in elevation."""
    direction = 1 if np.median(np.diff(azimuth[: 4 * _WINDOW_LENGTH])) >= 0 else -1
    candidates = []
    for seam in (0.0, math.pi, float(azimuth[0]) - direction * 1e-4):
        angle = direction * (azimuth - np.float32(seam))
        angle -= np.floor(angle * np.float32(0.5 / math.pi)) * np.float32(2 * math.pi)
        crossings = np.flatnonzero(np.diff(angle) < -_MAX_BACKWARD_AZIMUTH) + 1
        # An outlier also moves backward, but its neighbors do not.
        neighbors = np.sort(angle.take(crossings[:, None] + np.arange(-5, 5), mode="clip").reshape(-1, 2, 5))
        crossings = crossings[neighbors[:, 1, 2] - neighbors[:, 0, 2] < -_MAX_BACKWARD_AZIMUTH]
        jumps = np.abs(elevation[crossings] - elevation[crossings - 1])
        candidates.append((float(np.median(jumps)) if len(jumps) else 0.0, crossings))
    return [starts for _, starts in sorted(candidates, key=lambda candidate: -candidate[0])]


def _label_rings(rows: np.ndarray, starts: np.ndarray, row_count: int) -> np.ndarray:
    if len(rows) < row_count and len(starts):  # an organized cloud has rings of equal length
        for ring_count in (16, 32, 40, 64, 128, 256):
            width, remainder = divmod(row_count, ring_count)
            if not remainder and (rows[starts] // width != rows[starts - 1] // width).mean() > 0.9:
                return rows // width
    lengths = np.diff(starts, prepend=0, append=len(rows))
    is_ring = lengths >= _MIN_RING_LENGTH
    return np.repeat(np.where(is_ring, np.cumsum(is_ring) - 1, -1), lengths)


def _find_lines(planar: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Label points by a greedy Hough transform over the lines z = offset + slope * planar."""
    chosen = np.random.default_rng(0).permutation(len(z))[:_HOUGH_POINT_COUNT]
    radius, height = planar[chosen].astype(np.float64), z[chosen].astype(np.float64)
    slopes = (height[:, None] - _HOUGH_OFFSETS) / radius[:, None]
    bins = np.rint(np.arctan(slopes) / _HOUGH_BIN).astype(np.int64)
    lowest, width = bins.min(), np.ptp(bins) + 1
    cells = bins - lowest + np.arange(len(_HOUGH_OFFSETS)) * width
    votes = np.bincount(cells.ravel(), minlength=len(_HOUGH_OFFSETS) * width).astype(np.int32)
    is_free, labels = np.ones(len(chosen), bool), np.full(len(z), -1)
    for label in range(_MAX_ROWS_PER_FIRING):
        peak = int(votes.argmax())
        if votes[peak] < _MIN_RING_LENGTH:
            break
        voters = members = is_free & (cells[:, peak // width] == peak)
        offset, slope = _HOUGH_OFFSETS[peak // width], math.tan((peak % width + lowest) * _HOUGH_BIN)
        for tolerance in (0.004, 0.002, 0.002):
            design = np.column_stack([np.ones(members.sum()), radius[members]])
            residuals = height[members] - offset - slope * radius[members]
            step = np.linalg.solve(design.T @ design + 1e-3 * np.eye(2), design.T @ residuals)
            offset, slope = offset + step[0], slope + step[1]
            members = is_free & (np.abs(height - offset - slope * radius) < tolerance + 1e-4 * radius)
        if members.sum() >= _MIN_RING_LENGTH:
            is_near = np.abs(z - np.float32(offset) - np.float32(slope) * planar) < 0.002 + 1e-4 * planar
            labels[is_near & (labels < 0)] = label
        removed = members if members.sum() >= _MIN_RING_LENGTH else voters
        np.subtract.at(votes, cells[removed].ravel(), np.int32(1))
        is_free &= ~removed
    return labels
