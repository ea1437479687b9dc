"""The integer description of a sweep, which the sensor model and the entropy coder exchange."""

from dataclasses import dataclass

import numpy as np

FITTED = 0
"""Row class: the sensor model predicts the coordinates from the row's three indices."""
NO_RETURN = 1
"""Row class: a placeholder for a missing return, such as NaN, zeros or the sensor's origin."""
ESCAPE = 2
"""Row class: the coordinates do not fit the model and are stored in the residual section."""

MAX_LASER_COUNT = 1024
MAX_INDEX = (1 << 24) - 1
"""Upper bound of azimuth and range indices."""
AZIMUTH_FRACTION_BITS = 8


@dataclass(frozen=True)
class SweepIndices:
    """Four (N,) arrays in the file's row order. The three indices are 0 in rows that are not `FITTED`.

    Attributes:
        row_class: uint8; `FITTED`, `NO_RETURN` or `ESCAPE`.
        laser: int32 in [0, laser_count). Lasers are numbered by descending elevation.
        azimuth: int32 in [0, azimuth_period). It may increase or decrease along the rows.
        range: int32 in [0, MAX_INDEX].
    """

    row_class: np.ndarray
    laser: np.ndarray
    azimuth: np.ndarray
    range: np.ndarray


@dataclass(frozen=True)
class RingLayout:
    """Integer geometry of the lasers, identical on every machine, for use in entropy coding contexts.

    The direction of a point as seen from the origin, in azimuth steps with 8 fractional bits, is about
    `(azimuth << 8) + azimuth_offset[laser] + parallax[laser] // max(range, 1)`.

    Attributes:
        azimuth_period: Azimuth steps per revolution.
        range_step_um: The range step in micrometers, if the coordinates are in meters.
        elevation: (laser_count,) int64, in microradians.
        azimuth_offset: (laser_count,) int64, in 1/256 azimuth steps.
        parallax: (laser_count,) int64, in 1/256 azimuth steps times range steps.
    """

    azimuth_period: int
    range_step_um: int
    elevation: np.ndarray
    azimuth_offset: np.ndarray
    parallax: np.ndarray

    @property
    def laser_count(self) -> int:
        return len(self.elevation)
