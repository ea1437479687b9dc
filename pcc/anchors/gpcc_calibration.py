"""The sensor calibration that G-PCC's angular mode needs, fitted to the sweep itself."""

import numpy as np

from pcc.errors import PccError
from pcc.sensor import FITTED, fit_sweep_approximately
from pcc.sensor.model import ELEVATION, VERTICAL_OFFSET

_FIT_TOLERANCE = 0.01  # meters
_MAX_LASER_COUNT = 255  # tmc3's limit
_MAX_PERIOD_PER_FIRING = 4  # a finer azimuth lattice is replaced by the firings
_AZIMUTH_BITS = 24  # of a revolution, with positionAzimuthScaleLog2=12


def fit_angular_options(xyz: np.ndarray, step: float) -> dict[str, int | str]:
    """Return tmc3's options that describe the lasers of a sweep.

    Args:
        xyz: The (N, 3) points in meters, in the sensor's frame and in its order.
        step: The size of tmc3's coordinate unit, in meters.
    """
    fit = fit_sweep_approximately(xyz, _FIT_TOLERANCE)
    if fit is None or fit.model.laser_count > _MAX_LASER_COUNT:
        raise PccError(
            f"preset='predictive' needs a sweep of at most {_MAX_LASER_COUNT} lasers, in meters, "
            "in the sensor's frame and in its original row order"
        )
    is_fitted, period = fit.indices.row_class == FITTED, fit.model.azimuth_period
    order = np.argsort(fit.indices.laser[is_fitted], kind="stable")
    increments = np.abs(np.diff(fit.indices.azimuth[is_fitted][order]))
    if (increment := np.median(increments[increments > 0])) > _MAX_PERIOD_PER_FIRING:
        period = round(period / increment)
    lasers = fit.model.calibration[::-1]  # by ascending elevation
    return {
        "numLasers": len(lasers),
        "lasersTheta": ",".join(f"{value:.7f}" for value in np.tan(np.radians(lasers[:, ELEVATION]))),
        "lasersZ": ",".join(f"{value:.4f}" for value in -lasers[:, VERTICAL_OFFSET] / step),
        "lasersNumPhiPerTurn": ",".join([str(period)] * len(lasers)),
        "positionAzimuthSpeed": round((1 << _AZIMUTH_BITS) / period),
    }
