"""Bjøntegaard deltas between two rate-distortion curves, by PCHIP interpolation over their overlap."""

from collections.abc import Iterable
from dataclasses import dataclass

import bjontegaard
import numpy as np

CurvePoints = Iterable[tuple[float, float]]


@dataclass(frozen=True)
class BdMetrics:
    """The BD-rate and BD-PSNR of a curve against an anchor.

    Attributes:
        rate: The rate difference at equal PSNR, in percent. A negative value is a saving.
        psnr: The PSNR difference at equal rate, in dB.
        overlap: The PSNR range that both curves cover, in dB.
        remark: The reason why a value is None.
        rate_std: The standard deviation of `rate` over training seeds, if there are several.
    """

    rate: float | None = None
    psnr: float | None = None
    overlap: float | None = None
    remark: str = "no overlap"
    rate_std: float | None = None

    def format_rate(self) -> str:
        spread = "" if self.rate_std is None else f" ± {self.rate_std:.1f}"
        return self.remark if self.rate is None else f"{self.rate:+.1f}{spread}% ({self.overlap:.1f} dB)"

    def format_psnr(self) -> str:
        return self.remark if self.psnr is None else f"{self.psnr:+.2f} dB"


def compute_bd_metrics(curve: CurvePoints, anchor: CurvePoints) -> BdMetrics:
    """Compare two curves. Lossless points, whose PSNR is infinite, are ignored.

    Args:
        curve: The (bpp, PSNR) points of the codec under test, in any order.
        anchor: The points of the baseline.
    """
    test_points, anchor_points = (
        np.array(sorted({point for point in points if np.isfinite(point[1])})).reshape(-1, 2)
        for points in (curve, anchor)
    )
    if min(len(test_points), len(anchor_points)) < 2:
        return BdMetrics(remark="too few points")
    if any((np.diff(points, axis=0) <= 0).any() for points in (test_points, anchor_points)):
        return BdMetrics(remark="not rising")
    upper, lower = (
        np.minimum(test_points[-1], anchor_points[-1]),
        np.maximum(test_points[0], anchor_points[0]),
    )
    rate_overlap, psnr_overlap = upper - lower
    rate, psnr = (
        float(method(*anchor_points.T, *test_points.T, "pchip", require_matching_points=False, min_overlap=0))
        if overlap > 0
        else None
        for method, overlap in ((bjontegaard.bd_rate, psnr_overlap), (bjontegaard.bd_psnr, rate_overlap))
    )
    return BdMetrics(rate, psnr, float(psnr_overlap) if psnr_overlap > 0 else None)
