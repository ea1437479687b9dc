"""Saving Matplotlib figures, and the ROC plot of distortion maps."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from pcc.utils.paths import write_atomically


@contextmanager
def open_figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of `width` by `height` inches, and then save it to `path`. Labels are plain text."""
    with rc_context({"text.parse_math": False, "axes.grid": True, "grid.alpha": 0.3}):
        yield (figure := Figure((width, height), dpi=130, layout="constrained"))
        with write_atomically(path) as temporary_path:
            figure.savefig(temporary_path)


def plot_roc(path: Path, curves: dict[str, tuple[np.ndarray, np.ndarray]]) -> None:
    """Plot `curves`, the false and true positive rates by label, and save the plot to `path`."""
    with open_figure(path, 5, 5) as figure:
        axes = figure.add_subplot(xlabel="false positive rate", ylabel="true positive rate")
        axes.plot((0, 1), (0, 1), ":", color="0.6")
        for name, curve in curves.items():
            axes.plot(*curve, label=name)
        axes.legend(loc="lower right")
