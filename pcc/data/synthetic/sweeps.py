"""Simulated sweeps: a spinning LiDAR in a street of boxes, poles and bushes, in meters."""

import numpy as np

_MAX_RANGE = 80.0


def simulate_sweep(rng: np.random.Generator, azimuths: int) -> np.ndarray:
    """Return the (N, 3) points of one revolution, with the sensor at the origin and z up.

    Args:
        rng: Determines the sensor and the street.
        azimuths: The number of firings of each laser.
    """
    laser_count = rng.choice([32, 64, 64])
    pitch, yaw = np.meshgrid(
        np.radians(np.linspace(rng.uniform(-30, -20), rng.uniform(2, 10), laser_count)),
        np.linspace(0, 2 * np.pi, azimuths, endpoint=False),
    )
    rays = np.stack([np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)]).reshape(3, -1)
    sensor_height = rng.uniform(1.5, 2.1)
    ranges = sensor_height / np.maximum(np.einsum("i,ij->j", [*rng.normal(0, 0.015, 2), -1], rays), 1e-6)
    roughness = np.full(len(ranges), 0.01)
    # (count, minimum size, maximum size, minimum distance from the lane, range noise)
    for count, min_size, max_size, clearance, object_roughness in (
        (8, (8, 6, 4), (30, 12, 12), 14, 0.01),  # buildings
        (12, (3.5, 1.6, 1.3), (5, 2, 2), 3, 0.02),  # cars
        (10, (0.15, 0.15, 3), (0.5, 0.5, 8), 5, 0.01),  # poles and trunks
        (8, (1, 1, 1), (5, 4, 5), 7, 0.3),  # bushes
    ):
        for _ in range(count):
            size = rng.uniform(min_size, max_size)
            lateral_offset = rng.choice([-1, 1]) * (clearance + rng.exponential(4))
            hit_ranges = _intersect_box(
                rays, np.array([rng.uniform(-45, 45), lateral_offset, size[2] / 2 - sensor_height]), size
            )
            roughness[hit_ranges < ranges] = object_roughness
            ranges = np.minimum(ranges, hit_ranges)
    ranges += rng.normal(size=len(ranges)) * roughness
    return (rays * ranges).T[(ranges < _MAX_RANGE) & (rng.random(len(ranges)) > 0.03)]


def _intersect_box(rays: np.ndarray, center: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return the distance along each of (3, N) `rays` to an axis-aligned box, or infinity for a miss."""
    with np.errstate(divide="ignore"):
        low, high = (center - size / 2)[:, None] / rays, (center + size / 2)[:, None] / rays
    entry_range, exit_range = np.minimum(low, high).max(axis=0), np.maximum(low, high).min(axis=0)
    return np.where((entry_range > 0) & (entry_range < exit_range), entry_range, np.inf)
