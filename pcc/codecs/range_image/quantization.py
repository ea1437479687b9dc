"""The choice of a range step, and of each point's range index, for lossy coding."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pcc.codecs.range_image.mixture import MAX_VALUE
from pcc.codecs.range_image.scan_order import align_azimuths, analyze_scan_order, is_ring_by_ring
from pcc.sensor.forward import measure_rays
from pcc.sensor.indices import FITTED, SweepIndices
from pcc.sensor.model import SensorModel

_CORRECTION_BITS = 14  # the cost of a point that its range index leaves outside the bound
# Of twice the bound. At 1, points on the sensor's own lattice could lie exactly on the bound.
_STEP_FRACTIONS = np.array([0.9995, 0.997, 0.99, 0.98, 0.96, 0.93, 0.9, 0.85, 0.8, 0.7])
_SAMPLE_ROWS = 4096
_LATERAL_STEP_FRACTION = 0.3  # of the range step, by which a point may move sideways
_BITS_PER_SQUARED_STEP = 10.0  # the exchange rate of squared error for bits


@dataclass(frozen=True)
class Quantization:
    """What is coded of a sweep. The defaults are lossless.

    Attributes:
        model: The sensor model, with the coded range step.
        indices: The nearest indices.
        max_error: The bound that the residual section enforces.
        targets: Each row's real-valued range index, if the squared error is to be minimized.
    """

    model: SensorModel
    indices: SweepIndices
    max_error: float | None = None
    targets: np.ndarray | None = None

    def compute_thresholds(self) -> np.ndarray:
        """Let `ChannelCoder.encode` take the second nearest index where that saves enough bits."""
        errors = np.clip(self.targets - self.indices.range, -0.5, 0.5)
        return np.copysign(np.exp2(_BITS_PER_SQUARED_STEP * (1 - 2 * np.abs(errors))), errors)


class RangeQuantizer:
    """Measures a fitted sweep's points along their rays once, for any number of range steps.

    Args:
        model: The fitted sensor.
        indices: The fitted indices.
        points: (N, 3) coordinates. Every length in this class is in their units.
    """

    def __init__(self, model: SensorModel, indices: SweepIndices, points: np.ndarray) -> None:
        self.model, self.indices = model, indices
        along, self._across = measure_rays(model, indices, points)
        self._distances = along * (model.range_step / model.unit)
        self._rounding = 0.5 if points.dtype.kind != "f" else 0.0

    def quantize_within(self, max_error: float) -> Quantization:
        """Use the step that is expected to cost the fewest bits, corrections included."""
        stride = len(self._across) // _SAMPLE_ROWS + 1
        across = self._across[::stride][self.indices.row_class[::stride] == FITTED]
        bound = max(max_error - self._rounding, max_error / 2)
        tolerances = np.sqrt(np.maximum(bound**2 - across**2, 0))
        violations = np.maximum(1 - tolerances / (bound * _STEP_FRACTIONS[:, None]), 0).sum(axis=1)
        bits = _CORRECTION_BITS * violations - len(across) * np.log2(_STEP_FRACTIONS)
        nearest = self._quantize(step := 2 * bound * float(_STEP_FRACTIONS[bits.argmin()]), max_error)

        def compute_slack() -> np.ndarray:
            errors = self._distances - step * nearest.indices.range
            return np.sqrt(np.maximum(bound**2 - errors**2, 0)) - self._across

        return self._align_firings(nearest, compute_slack)

    def quantize_for_squared_error(self, step: float) -> Quantization:
        nearest = replace(self._quantize(step, 2 * step), targets=self._distances / step)
        return self._align_firings(nearest, lambda: _LATERAL_STEP_FRACTION * step)

    def _align_firings(
        self, quantization: Quantization, get_slack: Callable[[], np.ndarray | float]
    ) -> Quantization:
        """Give the points of a firing the azimuths that are cheapest to code, as far as their slack allows.

        `get_slack` returns the distance by which each row may move sideways.
        """
        indices, period = quantization.indices, self.model.azimuth_period
        rows = np.flatnonzero(indices.row_class == FITTED)
        if len(rows) == 0 or is_ring_by_ring(laser := indices.laser[rows]):
            return quantization
        order = analyze_scan_order(laser, indices.azimuth[rows], self.model.laser_count, period)
        tolerances = (get_slack() / np.maximum(self._distances * self.model.azimuth_step, 1e-12))[rows]
        azimuth = indices.azimuth.copy()
        azimuth[rows] = align_azimuths(
            laser, azimuth[rows], np.clip(tolerances, 0, period // 16), order, period
        )
        return replace(quantization, indices=replace(indices, azimuth=azimuth))

    def _quantize(self, step: float, max_error: float) -> Quantization:
        ranges = np.clip(np.rint(self._distances * (1 / step)), 0, MAX_VALUE).astype(np.int32)
        return Quantization(self.model.with_range_step(step), replace(self.indices, range=ranges), max_error)
