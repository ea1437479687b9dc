"""Simulated sweeps of sensors with random calibrations, for tests and training.

The arithmetic is NumPy's and independent of the forward model, as a real driver's is.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pcc.sensor.indices import ESCAPE, FITTED, NO_RETURN, RingLayout, SweepIndices
from pcc.sensor.model import SensorModel

_MAX_RANGE = 100.0
# Count, minimum size, maximum size, minimum distance from the lane, range noise, transparency.
_OBSTACLES = (
    (8, (8, 6, 4), (30, 12, 12), 14, 0.0, 0.0),  # buildings
    (12, (3.5, 1.6, 1.3), (5, 2, 2), 3, 0.01, 0.05),  # cars
    (10, (0.15, 0.15, 3), (0.5, 0.5, 8), 5, 0.0, 0.0),  # poles and trunks
    (10, (1, 1, 1), (6, 5, 6), 7, 0.25, 0.3),  # vegetation
)


@dataclass(frozen=True)
class SimulationConfig:
    """A sensor, its driver and its file.

    Attributes:
        laser_count: The number of lasers.
        firing_count: Firings per revolution.
        azimuth_period: Azimuth steps per revolution, at least `firing_count`.
        range_step: In meters.
        order: Whether rows are stored ring by ring or firing by firing.
        has_offsets: Whether lasers have vertical, lateral and range offsets.
        output: "float64" rounds once to float32; "driver" computes in float32, and "driver_addition" does
            so with the angle addition theorem; "millimetre" rounds to 1 mm first.
        motion: The time of the motion compensation. "firing" also rounds to float32 in a map frame.
        placeholder: What a row without a return holds. None omits the row.
        has_dual_returns: Whether some rays have a second row.
        dropout_fraction: The fraction of rays that randomly have no return.
        outlier_fraction: The fraction of rows that are moved off their rays.
        motion_scale: Multiplies the random velocities. 0 is a parked vehicle.
    """

    laser_count: int = 32
    firing_count: int = 900
    azimuth_period: int = 36000
    range_step: float = 0.004
    order: Literal["ring", "firing"] = "firing"
    has_offsets: bool = False
    output: Literal["float64", "driver", "driver_addition", "millimetre"] = "float64"
    motion: Literal["azimuth", "firing"] | None = None
    placeholder: float | None = None
    has_dual_returns: bool = False
    dropout_fraction: float = 0.03
    outlier_fraction: float = 0.0
    motion_scale: float = 1.0


@dataclass(frozen=True)
class SimulatedSweep:
    """(N, 3) float32 `points` in meters, their (N,) uint8 `intensity`, and the true integers."""

    points: np.ndarray
    intensity: np.ndarray
    indices: SweepIndices
    layout: RingLayout


def sample_config(rng: np.random.Generator) -> SimulationConfig:
    """Draw a full-size sensor from the families that real files show."""
    family = rng.choice(["rounded", "driver", "organized", "compensated"], p=[0.35, 0.35, 0.15, 0.15])
    lasers, dropout = int(rng.choice([16, 32, 40, 64, 64, 128])), rng.uniform(0, 0.08)
    if family == "rounded":
        period = int(rng.choice([3600, 4000, 4500]))
        motion: Literal["azimuth"] | None = "azimuth" if rng.random() < 0.3 else None
        firings = int(period * rng.uniform(0.45, 0.56))
        return SimulationConfig(
            min(lasers, 64), firings, period, 0.002, "ring", True, "millimetre", motion, None, False, dropout
        )  # fmt: skip
    if family == "driver":
        firings = int(rng.choice([600, 900, 1800, 2000]) * rng.choice([1, rng.uniform(0.98, 1.02)]))
        step, is_dual = float(rng.choice([0.002, 0.004, 0.005])), bool(rng.random() < 0.3)
        return SimulationConfig(
            lasers, firings, 36000, step, output="driver", has_dual_returns=is_dual, dropout_fraction=dropout
        )
    if family == "organized":
        columns = int(rng.choice([512, 1024, 2048]))
        return SimulationConfig(
            lasers, columns, columns, 0.001, "ring", True, placeholder=0.0, dropout_fraction=dropout
        )
    firings = int(rng.integers(1000, 1200))
    return SimulationConfig(
        32, firings, 36000, 0.002, motion="firing", placeholder=0.0, dropout_fraction=dropout
    )


def simulate_sweep(
    rng: np.random.Generator, config: SimulationConfig | None = None, calibration_seed: int | None = None
) -> SimulatedSweep:
    """Scan a random street.

    Args:
        rng: The source of the scene, the noise and the motion.
        config: The sensor. None draws one with `sample_config`.
        calibration_seed: Sweeps with the same seed share a calibration. None draws one from `rng`.
    """
    config = config or sample_config(rng)
    calibration_rng = rng if calibration_seed is None else np.random.default_rng(calibration_seed)
    calibration, period = _sample_calibration(calibration_rng, config), config.azimuth_period
    laser, firing = np.indices((config.laser_count, config.firing_count))
    azimuth = (firing * period / config.firing_count + rng.random()).astype(np.int64)
    if config.order == "firing":
        sequence = calibration_rng.permutation(config.laser_count)
        laser, firing, azimuth = (array[sequence].T for array in (laser, firing, azimuth))
        azimuth = (rng.integers(period) - azimuth) % period
    laser, firing, azimuth = laser.ravel(), firing.ravel(), azimuth.ravel() % period

    angles = np.radians([calibration[laser, 0], azimuth * (360 / period) + calibration[laser, 1]])
    distance, intensity = _cast_rays(rng, *angles)
    if config.has_dual_returns:
        rows = np.repeat(np.arange(len(laser)), 1 + (rng.random(len(laser)) < 0.15))
        laser, firing, azimuth, distance, intensity = (
            array[rows] for array in (laser, firing, azimuth, distance, intensity)
        )
        is_second = np.r_[False, np.diff(rows) == 0]
        distance[is_second] += rng.exponential(2, is_second.sum())
    has_return = (distance < _MAX_RANGE) & (rng.random(len(laser)) >= config.dropout_fraction)
    range_index = np.rint(np.where(has_return, distance, 0) / config.range_step).astype(np.int64)

    points = _compute_coordinates(config, calibration[laser], azimuth, range_index)
    points[~has_return] = 0
    points = _compensate_motion(rng, config, points, firing).astype(np.float32)
    if config.motion != "firing" and config.placeholder is not None:
        points[~has_return] = config.placeholder
    row_class = np.where(has_return, FITTED, NO_RETURN).astype(np.uint8)
    row_class[has_return & (rng.random(len(laser)) < config.outlier_fraction)] = ESCAPE
    moved = points[row_class == ESCAPE] + rng.normal(0, 1, ((row_class == ESCAPE).sum(), 3))
    points[row_class == ESCAPE] = moved.round(3) if config.output == "millimetre" else moved

    keep_mask = has_return | (config.placeholder is not None)
    integers = ((array * (row_class == FITTED))[keep_mask] for array in (laser, azimuth, range_index))
    indices = SweepIndices(row_class[keep_mask], *(array.astype(np.int32) for array in integers))
    layout = SensorModel(calibration, period, config.range_step).layout
    return SimulatedSweep(points[keep_mask], (intensity * has_return)[keep_mask], indices, layout)


def _sample_calibration(rng: np.random.Generator, config: SimulationConfig) -> np.ndarray:
    count = config.laser_count
    calibration = np.zeros((count, 5))
    spacing = np.cumsum(rng.uniform(0.7, 1.3, count) * np.linspace(1, rng.uniform(1, 3), count))
    calibration[:, 0] = (rng.uniform(2, 15) - rng.uniform(26, 40) * spacing / spacing[-1]).round(3)
    if config.order == "firing" and config.motion is None:
        calibration[:, 1] = rng.uniform(-5, 5, count).round(3)
    if config.has_offsets:
        calibration[:, 1] += rng.uniform(-0.5, 0.5, count) * 360 / config.azimuth_period
        calibration[:, 2] = rng.uniform(0, 0.2) + rng.uniform(-0.002, 0.002, count)
        calibration[:, 3] = rng.uniform(0, 0.03) * (-1) ** np.arange(count)
        calibration[:, 4] = rng.uniform(-0.5, 0.5, count) * config.range_step
    return calibration


def _cast_rays(
    rng: np.random.Generator, elevation: np.ndarray, azimuth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distance and the uint8 intensity of each ray in a street of boxes."""
    azimuth = azimuth + rng.normal(0, 0.2) + rng.integers(2) * np.pi / 2
    rays = np.stack([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)
    height, count = rng.uniform(1.5, 2.1), len(azimuth)
    distance = height / np.maximum(np.einsum("i,ij->j", [*rng.normal(0, 0.015, 2), -1], rays), 1e-6)
    roughness, reflectivity = np.zeros(count), np.full(count, rng.uniform(10, 70))
    with np.errstate(divide="ignore"):
        reciprocals = (1 / rays).astype(np.float32)
    for box_count, min_size, max_size, clearance, noise, transparency in _OBSTACLES:
        for _ in range(box_count):
            size = rng.uniform(min_size, max_size)
            lateral = rng.choice([-1, 1]) * (clearance + rng.exponential(4))
            corner = np.array([rng.uniform(-45, 45), lateral - size[1] / 2, -height])
            low, high = (np.float32(bound)[:, None] * reciprocals for bound in (corner, corner + size))  # type: ignore[index]
            near, far = np.minimum(low, high).max(axis=0), np.maximum(low, high).min(axis=0)
            hits = np.flatnonzero((near > 0) & (near < far) & (near < distance))
            hits = hits[rng.random(len(hits)) >= transparency]
            distance[hits], roughness[hits], reflectivity[hits] = near[hits], noise, rng.uniform(5, 130)
    distance += rng.normal(size=count) * np.hypot(roughness, rng.uniform(0.003, 0.018))
    intensity = reflectivity * (1 + rng.normal(size=count) * (rng.uniform(0.03, 0.15) + roughness))
    return np.maximum(distance, 0.5), np.clip(np.rint(intensity), 0, 255).astype(np.uint8)


def _compute_coordinates(
    config: SimulationConfig, calibration: np.ndarray, azimuth: np.ndarray, range_index: np.ndarray
) -> np.ndarray:
    elevation, offset = np.radians(calibration[:, :2].T)
    vertical, lateral, range_offset = calibration[:, 2:].T
    step, period = 2 * np.pi / config.azimuth_period, config.azimuth_period
    distance = range_index * config.range_step + range_offset
    if config.output in ("driver", "driver_addition"):

        def evaluate_float32(angle: np.ndarray) -> np.ndarray:
            angle = angle.astype(np.float32).astype(np.float64)
            return np.array([np.sin(angle), np.cos(angle)], np.float32)

        # Clockwise from the y axis.
        angle, offset = (
            ((period // 4 - azimuth) % period * step).astype(np.float32),
            -offset.astype(np.float32),
        )
        if config.output == "driver":
            sine, cosine = evaluate_float32(angle + offset)
        else:
            (a, b), (c, d) = evaluate_float32(angle), evaluate_float32(offset)
            sine, cosine = a * d + b * c, b * d - a * c
        z, planar = distance.astype(np.float32) * evaluate_float32(elevation)
        return np.column_stack([planar * sine, planar * cosine, z]).astype(np.float64)
    xy = (distance * np.cos(elevation) + 1j * lateral) * np.exp(1j * (azimuth * step + offset))
    points = np.column_stack([xy.real, xy.imag, vertical + distance * np.sin(elevation)])
    return points.round(3).astype(np.float32).astype(np.float64) if config.output == "millimetre" else points


def _compensate_motion(
    rng: np.random.Generator, config: SimulationConfig, points: np.ndarray, firing: np.ndarray
) -> np.ndarray:
    if config.motion is None:
        return points
    rate = np.r_[rng.normal(0, (0.002, 0.002, 0.01)), rng.uniform(0, 1.5), rng.normal(0, 0.02, 2)]
    rate *= config.motion_scale
    if config.motion == "azimuth":
        poses = np.arctan2(points[:, 1], points[:, 0])[:, None] / (2 * np.pi) * rate
        return _rotate_points(poses[:, :3], points) + poses[:, 3:]
    time = firing[:, None] / config.firing_count - 1
    poses = (time * rate + np.minimum(time + rng.uniform(0.2, 0.8), 0) * rate * rng.normal(0, 0.01, 6)) * 0.3
    heading = np.r_[rng.normal(0, 0.01, 2), rng.uniform(-3, 3)][None]
    position = np.r_[rng.uniform(650, 900), rng.uniform(1200, 1900), 1.8]
    world = _rotate_points(heading, _rotate_points(poses[:, :3], points) + poses[:, 3:]) + position
    return _rotate_points(-heading, world.astype(np.float32) - position)


def _rotate_points(rotations: np.ndarray, points: np.ndarray) -> np.ndarray:
    angle, first = np.linalg.norm(rotations, axis=1, keepdims=True), np.cross(rotations, points)
    second = np.cross(rotations, first)
    return points + np.sinc(angle / np.pi) * first + np.sinc(angle / (2 * np.pi)) ** 2 / 2 * second
