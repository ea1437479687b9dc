"""Quality metrics."""

from pcc.metrics.comparison import ALL_METRICS, COLOR_METRICS, METRICS, Comparison, compare
from pcc.metrics.surface import Surface

__all__ = ["ALL_METRICS", "COLOR_METRICS", "METRICS", "Comparison", "Surface", "compare"]
