"""A post-filter that moves coarsely quantized ranges towards their neighbors on the ring.

The encoder fits it by least squares. It adds one table entry for each distance from 1 to _RADIUS,
chosen by the second difference at that distance and by the local activity. The arithmetic is in integers.
"""

import numpy as np

from pcc.codecs.range_image.rings import RangeImage
from pcc.errors import StreamError

SUBSTEPS = 16  # filtered range steps per coded range step
_RADIUS, _MAX_DIFFERENCE, _CLASS_COUNT = 6, 3, 3
_WEIGHT_UNIT = 256  # per coded range step
_SHAPE = _CLASS_COUNT, _RADIUS, _MAX_DIFFERENCE
_SAMPLE_POINTS = 1 << 15


def fit_range_filter(image: RangeImage, ranges: np.ndarray, errors: np.ndarray) -> bytes:
    """Return the filter's int8 weights.

    Args:
        image: The points' arrangement.
        ranges: The coded range index of each slot.
        errors: For each point, its true range minus the coded one, in range steps.
    """
    stride = len(errors) // _SAMPLE_POINTS + 1
    differences, classes = _compute_differences(ranges, image.slots[::stride])
    magnitudes = np.arange(1, _MAX_DIFFERENCE + 1)[:, None]
    features = (np.sign(differences)[:, None] * (np.abs(differences)[:, None] == magnitudes)).reshape(
        -1, len(classes)
    )
    weights = []
    for index in range(_CLASS_COUNT):
        selected = features[:, classes == index].astype(np.float64)
        gram = selected @ selected.T + 20 * np.eye(len(selected))
        weights.append(np.linalg.solve(gram, selected @ errors[::stride][classes == index]))
    return np.rint(np.array(weights) * _WEIGHT_UNIT).clip(-127, 127).astype(np.int8).tobytes()


def apply_range_filter(image: RangeImage, ranges: np.ndarray, data: bytes) -> np.ndarray:
    """Return each point's int32 range index in steps that are SUBSTEPS times finer."""
    if len(data) != np.prod(_SHAPE):
        raise StreamError(f"the range filter has {len(data)} weights, not {np.prod(_SHAPE)}")
    weights = np.frombuffer(data, np.int8).reshape(_SHAPE).astype(np.int32)
    table = np.concatenate([np.zeros_like(weights[..., :1]), weights, -weights[..., ::-1]], axis=2)
    differences, classes = _compute_differences(ranges, image.slots)
    corrections = sum(table[classes, distance, row] for distance, row in enumerate(differences))
    divisor = _WEIGHT_UNIT // SUBSTEPS
    return np.maximum(
        ranges[image.slots].astype(np.int32) * SUBSTEPS + (corrections + divisor // 2) // divisor, 0
    )


def _compute_differences(ranges: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (_RADIUS, points) second differences, 0 across edges, and each point's activity class."""
    values = ranges.astype(np.int32)
    differences = np.array(
        [values[slots - offset] + values[slots + offset] for offset in range(1, _RADIUS + 1)]
    )
    differences -= 2 * values[slots]
    activity = np.minimum(np.abs(differences), _MAX_DIFFERENCE + 1).sum(axis=0)
    differences *= np.abs(differences) <= _MAX_DIFFERENCE
    return differences, (activity > _RADIUS).astype(np.intp) + (activity > 2 * _RADIUS + 2)
