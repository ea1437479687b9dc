"""The features and contexts of a block of siblings, computed from what has been decoded before it.

A feature is a candidate prediction of a change in Y, U and V, and occupies three SIMD lanes. A network maps
the contexts to a gain for each lane. The prediction is the sum of gains times features.
"""

from typing import Any, NamedTuple

import numpy as np

from pcc.attributes.raht.tree import (
    CHILD_RANKS,
    NEIGHBOR_WEIGHTS,
    SHARES_FACE,
    LevelSplit,
    compute_blur_delta,
    get_link_range,
    get_link_target,
)
from pcc.jit import jit_inline, jit_no_alloc
from pcc.jit.simd.float32 import VECTOR_WIDTH, clamp_max, clamp_min, float32x4, store_vector

# Each feature's first lane. FROM_LUMA is the decoded luma residual times each channel's slope.
BLUR, SECOND_BLUR, COARSE, THIRD_BLUR, BILATERAL = range(0, 15, 3)
FACE_DETAIL, OTHER_DETAIL, BILATERAL_DETAIL, REPEAT, FROM_LUMA = range(15, 30, 3)


class LevelState(NamedTuple):
    """The coding state of one level. Arrays are (children, 4) YUV rows unless another shape is given."""

    steps: np.ndarray  # (4,)
    original_colors: np.ndarray  # empty in the decoder
    parent_colors: np.ndarray  # (parents, 4), as is the next
    parent_activity: np.ndarray
    blur: np.ndarray  # the blur delta of the upsampled parent colors
    coarse: np.ndarray  # the blur delta at the parents' level, upsampled
    estimates: np.ndarray  # interpolated from the parents' level only
    colors: np.ndarray  # the decoded colors, or the estimates of nodes that are not yet decoded
    corrections: np.ndarray  # the decoded residuals
    activity: np.ndarray  # residual magnitudes in quantization steps, inherited by an only child
    history: np.ndarray  # (parents, 4, 4): see MAGNITUDES
    recent_magnitudes: np.ndarray  # (4,) a moving average of symbol magnitudes


# Offsets in `history`: a coded block's mean symbol magnitude, with 1 in the padding lane; the mean of its
# neighbors; and the magnitude in each slot.
MAGNITUDES, NEIGHBOR_MAGNITUDES, SLOT_MAGNITUDES, HISTORY_WIDTH = 0, 4, 8, 16


def create_level_state(
    split: LevelSplit,
    steps: np.ndarray,
    original_colors: np.ndarray,
    colors: np.ndarray,
    activity: np.ndarray,
) -> LevelState:
    """Interpolate the parents' `colors` with two blur passes that preserve each parent's mean."""
    parent_rows = np.repeat(np.arange(len(colors)), np.diff(split.starts))
    coarse = compute_blur_delta(split.parents, colors, np.empty_like(colors)).take(parent_rows, axis=0)
    estimates = colors.take(parent_rows, axis=0)
    blur = compute_blur_delta(split.children, estimates, np.empty_like(estimates))
    _add_detail(split, estimates, blur, 1.0)
    decoded = compute_blur_delta(split.children, estimates, np.empty_like(estimates))
    _add_detail(split, estimates, decoded, 1.5)
    decoded[:] = estimates
    return LevelState(
        steps, original_colors, colors, activity, blur, coarse, estimates, decoded,
        np.zeros(estimates.shape, np.float32), activity.take(parent_rows, axis=0),
        np.zeros((len(colors), 4, 4), np.float32), np.zeros(4, np.float32),
    )  # fmt: skip


@jit_no_alloc
def _add_detail(split: LevelSplit, colors: np.ndarray, deltas: np.ndarray, gain: float) -> None:
    for parent in range(len(split.occupancy)):
        total = float32x4(0)
        for child in range(split.starts[parent], split.starts[parent + 1]):
            total += split.children.counts[child] * float32x4(deltas, 4 * child)
        mean = total / split.parents.counts[parent]
        for child in range(split.starts[parent], split.starts[parent + 1]):
            store_vector(
                colors,
                4 * child,
                float32x4(colors, 4 * child) + gain * (float32x4(deltas, 4 * child) - mean),
            )


@jit_inline
def compute_squared_norm(color: Any) -> Any:
    squares = color * color
    return squares[0] + squares[1] + squares[2]


@jit_inline
def compute_luma_slopes(products: Any, regularizer: float) -> Any:
    """Return the regression slope of each channel on luma, from sums of `products` with luma deltas."""
    return clamp_max(clamp_min(products / (products[0] + regularizer), -2), 2)


@jit_inline
def compute_neighbor_contexts(
    split: LevelSplit, level: LevelState, parent: int, inputs: np.ndarray, slot_magnitudes: np.ndarray
) -> tuple[Any, Any]:
    """Fill the contexts from the neighbors of `parent`. Return their variance and luma slopes."""
    parents, history, center = split.parents, level.history, float32x4(level.parent_colors, 4 * parent)
    magnitudes = second_ring_magnitudes = activity = squares = products = low_slots = high_slots = float32x4(
        0
    )
    weights = np.float32(0)
    for link in get_link_range(parents, parent):
        parent_neighbor, window_index = get_link_target(parents, link)
        weight, delta = (
            NEIGHBOR_WEIGHTS[window_index],
            float32x4(level.parent_colors, 4 * parent_neighbor) - center,
        )
        magnitudes += weight * float32x4(history, HISTORY_WIDTH * parent_neighbor + MAGNITUDES)
        second_ring_magnitudes += weight * float32x4(
            history, HISTORY_WIDTH * parent_neighbor + NEIGHBOR_MAGNITUDES
        )
        low_slots += weight * float32x4(history, HISTORY_WIDTH * parent_neighbor + SLOT_MAGNITUDES)
        high_slots += weight * float32x4(history, HISTORY_WIDTH * parent_neighbor + SLOT_MAGNITUDES + 4)
        activity += weight * float32x4(level.parent_activity, 4 * parent_neighbor)
        squares += weight * delta * delta
        products += weight * delta[0] * delta
        weights += weight
    coded_weight, steps = magnitudes[3] + np.float32(0.1), float32x4(level.steps, 0)
    normalization = parents.counts[parent] / (weights * steps * steps)
    store_vector(history, HISTORY_WIDTH * parent + NEIGHBOR_MAGNITUDES, magnitudes / coded_weight)
    store_vector(slot_magnitudes, 0, low_slots / coded_weight)
    store_vector(slot_magnitudes, 4, high_slots / coded_weight)
    store_vector(inputs, 0, 4 * magnitudes / coded_weight)
    store_vector(inputs, 3, 4 * second_ring_magnitudes / coded_weight)
    store_vector(inputs, 6, 4 * float32x4(level.recent_magnitudes, 0))
    store_vector(inputs, 9, 2 * float32x4(level.parent_activity, 4 * parent))
    store_vector(inputs, 12, 2 * activity / weights)
    store_vector(inputs, 15, 0.25 * squares * normalization)
    inputs[26], inputs[27] = 0.25 * coded_weight, 0.25 * (weights - 2)
    variance = (squares[0] + squares[1] + squares[2]) / weights + np.float32(0.01)
    return variance, compute_luma_slopes(products, 0.3 / normalization[0]) * steps[0] / steps


@jit_inline
def gather_features(
    split: LevelSplit,
    level: LevelState,
    parent: int,
    child: int,
    octant: int,
    variance: Any,
    features: np.ndarray,
) -> None:
    """Fill the row of `child` in `features`, in quantization steps. Detail is color minus estimate."""
    children, center = split.children, float32x4(level.estimates, 4 * child)
    blur = coarse = bilateral = face_detail = detail = bilateral_detail = float32x4(0)
    weights, similarity_sum, tolerance = np.float32(0), np.float32(0), np.float32(0.15) * variance
    for link in get_link_range(children, child):
        neighbor, window_index = get_link_target(children, link)
        estimate = float32x4(level.estimates, 4 * neighbor)
        delta, decoded_detail = estimate - center, float32x4(level.colors, 4 * neighbor) - estimate
        weight = NEIGHBOR_WEIGHTS[window_index] * children.sqrt_counts[neighbor]
        similarity = weight / (tolerance + compute_squared_norm(delta))
        blur += weight * delta
        coarse += weight * float32x4(level.coarse, 4 * neighbor)
        bilateral += similarity * delta
        face_detail += weight * SHARES_FACE[window_index] * decoded_detail
        detail += weight * decoded_detail
        bilateral_detail += similarity * decoded_detail
        weights += weight
        similarity_sum += similarity
    start, scale = VECTOR_WIDTH * octant, children.sqrt_counts[child] / float32x4(level.steps, 0)
    first_blur = float32x4(level.blur, 4 * child)
    store_vector(features, start + BLUR, scale * first_blur)
    second_blur = center - float32x4(level.parent_colors, 4 * parent) - first_blur
    store_vector(features, start + SECOND_BLUR, 2 * scale * second_blur)
    store_vector(
        features, start + COARSE, 2 * scale * (coarse / weights - float32x4(level.coarse, 4 * child))
    )
    store_vector(features, start + THIRD_BLUR, scale * blur * (4 / weights))
    store_vector(features, start + BILATERAL, scale * bilateral * (4 / similarity_sum))
    store_vector(features, start + FACE_DETAIL, scale * face_detail * (4 / weights))
    store_vector(features, start + OTHER_DETAIL, scale * (detail - face_detail) * (4 / weights))
    store_vector(features, start + BILATERAL_DETAIL, scale * bilateral_detail * (4 / similarity_sum))
    store_vector(features, start + REPEAT, float32x4(0))


@jit_inline
def gather_repeated_detail(
    split: LevelSplit,
    level: LevelState,
    parent: int,
    octants: np.ndarray,
    variance: Any,
    features: np.ndarray,
) -> None:
    """Predict stripes and edges: a child may repeat the detail in its octant of similar decoded blocks."""
    parents, first, center = split.parents, split.starts[parent], float32x4(level.parent_colors, 4 * parent)
    tolerance = np.float32(0.3) * variance
    for link in get_link_range(parents, parent):
        parent_neighbor, window_index = get_link_target(parents, link)
        if parent_neighbor >= parent:
            continue
        delta, occupancy = (
            float32x4(level.parent_colors, 4 * parent_neighbor) - center,
            split.occupancy[parent_neighbor],
        )
        similarity = (
            NEIGHBOR_WEIGHTS[window_index]
            * tolerance
            / (tolerance + compute_squared_norm(delta))
            / float32x4(level.steps, 0)
        )
        for rank in range(split.starts[parent + 1] - first):
            octant = octants[rank]
            # In range even if the octant is empty.
            counterpart = split.starts[parent_neighbor] + CHILD_RANKS[occupancy, octant]
            decoded_detail = float32x4(level.colors, 4 * counterpart) - float32x4(
                level.estimates, 4 * counterpart
            )
            weight = np.float32(occupancy >> octant & 1) * split.children.sqrt_counts[first + rank]
            offset = VECTOR_WIDTH * octant + REPEAT
            store_vector(features, offset, float32x4(features, offset) + weight * similarity * decoded_detail)


@jit_inline
def compute_weighted_sum(
    gains: np.ndarray, first_gain: int, features: np.ndarray, start: int, lane_count: int
) -> Any:
    """Return the sum of gains times features. Its padding lane is undefined."""
    total = float32x4(0)
    for lane in range(0, lane_count, 3):
        total += float32x4(gains, first_gain + lane) * float32x4(features, start + lane)
    return total


@jit_inline
def accumulate_gain_gradients(
    errors: np.ndarray, network: int, features: np.ndarray, start: int, residuals: Any
) -> None:
    """Add to `errors` the negative gradients of a network's gains, given the prediction's `residuals`."""
    for lane in range(0, FROM_LUMA + 3, 3):
        delta = clamp_max(clamp_min(residuals * float32x4(features, start + lane), -2), 2)
        for channel in range(3):
            errors[network, lane + channel] += delta[channel]
