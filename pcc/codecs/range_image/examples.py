"""Training examples: the network's inputs and the coded value, for the points of a sweep."""

from dataclasses import dataclass

import numpy as np

from pcc.codecs.causal_octree.examples import Examples
from pcc.codecs.range_image.features import COMPONENT_COUNT, collect_examples, count_inputs, create_wavefront
from pcc.codecs.range_image.rings import build_range_image
from pcc.codecs.range_image.scan_order import analyze_scan_order
from pcc.sensor.indices import RingLayout


@dataclass(frozen=True)
class TrainingSweep:
    """The int32 indices of a sweep's fitted rows, and their intensities as integers from 0, if it has any."""

    layout: RingLayout
    laser: np.ndarray
    azimuth: np.ndarray
    range: np.ndarray
    intensity: np.ndarray | None

    def __len__(self) -> int:
        return len(self.laser)


def sample_examples(
    sweep: TrainingSweep, channel: str, is_extended: bool, count: int, rng: np.random.Generator
) -> Examples:
    """Draw up to `count` points. A target holds the anchors, log scale, value and largest value."""
    is_guided = channel != "range"
    values, input_count = sweep.intensity if is_guided else sweep.range, count_inputs(is_extended, is_guided)
    point_count = 0 if values is None else len(sweep)
    inputs = np.empty((point_count, input_count), np.int16)
    targets = np.empty((point_count, COMPONENT_COUNT + 3), np.float32)
    if values is not None:
        layout = sweep.layout
        order = analyze_scan_order(sweep.laser, sweep.azimuth, layout.laser_count, layout.azimuth_period)
        image = build_range_image(sweep.laser, sweep.azimuth, layout, order.rotation, 1)
        guide = image.scatter_values(sweep.range) if is_guided else None
        wavefront = create_wavefront(image, 0, image.scatter_values(values), guide, is_extended)
        collect_examples(image, wavefront, inputs.reshape(-1), input_count, targets)
        targets[:, -1] = values.max()
    rows = np.sort(rng.choice(point_count, min(count, point_count), replace=False, shuffle=False))
    return Examples(inputs[rows], targets[rows])
