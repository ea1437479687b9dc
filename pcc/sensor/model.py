"""The parameters that map a row's three indices to its coordinates."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pcc.errors import require_positive
from pcc.sensor.indices import AZIMUTH_FRACTION_BITS, RingLayout
from pcc.sensor.motion import NO_MOTION, Motion
from pcc.sensor.trigonometry import RADIANS_PER_DEGREE, tabulate_sine_cosine

MAX_AZIMUTH_PERIOD = 1 << 20

# Columns of a calibration: two angles in degrees, then three lengths in meters.
ELEVATION, AZIMUTH_OFFSET, VERTICAL_OFFSET, LATERAL_OFFSET, RANGE_OFFSET = range(5)
# Further columns of `SensorModel.laser_table`, whose first five are the calibration with angles in radians.
ELEVATION_SINE, ELEVATION_COSINE, OFFSET_SINE, OFFSET_COSINE = range(5, 9)


@dataclass(frozen=True)
class DriverArithmetic:
    """The float32 operations with which a driver turns a packet into coordinates.

    Attributes:
        quadrant: The driver's azimuth 0 lies at `quadrant` times 90 degrees from the x axis.
        is_clockwise: Whether the driver's azimuth increases clockwise.
        has_float32_step: Whether the range step is rounded to float32 before it is multiplied.
        uses_angle_addition: Whether the azimuth offset is applied to the tabulated sine and cosine,
            instead of being added to the angle.
        angle_formula: How an azimuth index becomes an angle; see `forward.tabulate_driver_angles`.
        adjustments: (L, 5) int64 ULPs added to each laser's float32 table entries: the sine and cosine of
            the elevation, the azimuth offset, and its sine and cosine.
    """

    quadrant: int
    is_clockwise: bool
    has_float32_step: bool
    uses_angle_addition: bool
    angle_formula: int
    adjustments: np.ndarray


@dataclass(frozen=True)
class SensorModel:
    """A fitted sensor. The stages apply in the order of the attributes.

    Attributes:
        calibration: (L, 5) float64; see the column constants of this module.
        azimuth_period: Azimuth steps per revolution.
        range_step: In meters.
        arithmetic: The driver's float32 operations, or None for float64.
        sensor_scale: Steps per meter of the lattice to which points are rounded before `motion`, or 0.
        motion: The motion compensation.
        world_lattice: (2, 4) affine functions of a point that take integer values, or None. They describe
            horizontal coordinates that were rounded to float32 in a map frame.
        unit: Meters per unit of the file's coordinates.
        origin: The sensor's position in the file's coordinates.
        output_scale: Steps per unit of the lattice on which the file's float coordinates lie, or 0.
    """

    calibration: np.ndarray
    azimuth_period: int
    range_step: float
    arithmetic: DriverArithmetic | None = None
    sensor_scale: int = 0
    motion: Motion = NO_MOTION
    world_lattice: np.ndarray | None = None
    unit: float = 1.0
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    output_scale: int = 0

    @property
    def laser_count(self) -> int:
        return len(self.calibration)

    @property
    def azimuth_step(self) -> float:
        """In radians."""
        return 2 * math.pi / self.azimuth_period

    @cached_property
    def laser_table(self) -> np.ndarray:
        """(L, 9) per-laser values for kernels; see the column constants of this module."""
        angles = self.calibration[:, :2] * RADIANS_PER_DEGREE
        sines_cosines = tabulate_sine_cosine(angles.ravel()).reshape(-1, 4)
        return np.ascontiguousarray(np.hstack([angles, self.calibration[:, 2:], sines_cosines]))

    @cached_property
    def layout(self) -> RingLayout:
        table, fraction = self.laser_table, self.azimuth_step / (1 << AZIMUTH_FRACTION_BITS)
        planar_step = self.range_step * np.maximum(table[:, ELEVATION_COSINE], 0.01)
        parallax = np.clip(table[:, LATERAL_OFFSET] / planar_step / fraction, -(2.0**40), 2.0**40)
        return RingLayout(
            azimuth_period=self.azimuth_period,
            range_step_um=max(round(self.range_step * 1e6), 1),
            elevation=np.rint(table[:, ELEVATION] * 1e6).astype(np.int64),
            azimuth_offset=np.rint(table[:, AZIMUTH_OFFSET] / fraction).astype(np.int64),
            parallax=np.rint(parallax).astype(np.int64),
        )

    def with_range_step(self, step: float) -> Self:
        """Return the model with a range `step`, in the file's units, and without its rounding stages."""
        range_step = require_positive("step", step) * self.unit
        return replace(
            self, range_step=range_step, arithmetic=None, sensor_scale=0, world_lattice=None, output_scale=0
        )

    def convert_to_meters(self, points: np.ndarray) -> np.ndarray:
        """Return the file's (N, 3) `points` as float64 meters from the sensor."""
        return convert_to_meters(points, self.unit, self.origin)

    def convert_from_meters(self, points: np.ndarray) -> np.ndarray:
        points = points if self.unit == 1 else points / self.unit
        return points + self.origin if any(self.origin) else points


def convert_to_meters(points: np.ndarray, unit: float, origin: tuple[float, float, float]) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):  # signaling NaNs and huge values are valid input
        meters = np.array(points, np.float64, order="C")
        if any(origin):
            meters -= origin
        if unit != 1:
            meters *= unit
    return meters
