"""An in-loop filter for each decoded level. Unlike the predictor, it also uses non-causal neighbors."""

import numpy as np

from pcc.attributes.raht.network import (
    FILTER,
    NetworkState,
    compress_inputs,
    evaluate_network,
    update_weights,
)
from pcc.attributes.raht.prediction import (
    FROM_LUMA,
    LevelState,
    accumulate_gain_gradients,
    compute_luma_slopes,
    compute_squared_norm,
    compute_weighted_sum,
)
from pcc.attributes.raht.tree import (
    NEIGHBOR_WEIGHTS,
    SHARES_FACE,
    LevelSplit,
    get_link_range,
    get_link_target,
)
from pcc.attributes.raht.yuv import MAX_VALUE, MIN_VALUE
from pcc.jit import jit_no_alloc
from pcc.jit.simd.float32 import VECTOR_WIDTH, clamp_max, clamp_min, float32x4, store_vector

_INPUT_COUNT = 20


@jit_no_alloc
def compute_filter_deltas(
    networks: NetworkState,
    split: LevelSplit,
    level: LevelState,
    blur: np.ndarray,
    features: np.ndarray,
    deltas: np.ndarray,
) -> None:
    """Fill the (children, 4) `deltas`. `blur` is the blur delta of the colors, and `features` is scratch."""
    nodes, inputs, steps = split.children, networks.inputs, float32x4(level.steps, 0)
    for parent in range(len(split.occupancy)):
        first, stop = np.int64(split.starts[parent]), np.int64(split.starts[parent + 1])
        for row in range(first, stop):
            center, scale = float32x4(level.colors, 4 * row), nodes.sqrt_counts[row] / steps
            faces = bilateral = later = earlier = second_blur = corrections = float32x4(0)
            activity = squares = products = float32x4(0)
            weights = similarity_sum = later_weights = np.float32(0)
            tolerance = np.float32(0.5) / (scale[0] * scale[0])
            for link in get_link_range(nodes, row):
                neighbor, window_index = get_link_target(nodes, link)
                weight, delta = (
                    NEIGHBOR_WEIGHTS[window_index] * nodes.sqrt_counts[neighbor],
                    float32x4(level.colors, 4 * neighbor) - center,
                )
                weighted, similarity = weight * delta, weight / (tolerance + compute_squared_norm(delta))
                is_later = np.float32(neighbor >= stop)
                faces += SHARES_FACE[window_index] * weighted
                bilateral += similarity * delta
                later += is_later * weighted
                earlier += np.float32(neighbor < first) * weighted
                second_blur += weight * float32x4(blur, 4 * neighbor)
                corrections += is_later * weight * float32x4(level.corrections, 4 * neighbor)
                activity += weight * float32x4(level.activity, 4 * neighbor)
                squares += weighted * delta
                products += delta[0] * weighted
                weights += weight
                similarity_sum += similarity
                later_weights += is_later * weight
            mean, center_blur = scale / weights, scale * float32x4(blur, 4 * row)
            correction = scale * float32x4(level.corrections, 4 * row)
            slopes = compute_luma_slopes(products, np.float32(0.2) * tolerance * weights) * steps[0] / steps
            store_vector(features, 0, center_blur)
            store_vector(features, 3, 2 * mean * faces)
            store_vector(features, 6, scale * bilateral * (2 / similarity_sum))
            store_vector(features, 9, mean * later)
            store_vector(features, 12, mean * earlier)
            store_vector(features, 15, 2 * mean * second_blur)
            store_vector(features, 18, 2 * mean * corrections)
            store_vector(features, 21, 0.5 * correction)
            store_vector(
                features,
                24,
                scale * (float32x4(level.colors, 4 * row) - float32x4(level.estimates, 4 * row)) * 0.5,
            )
            store_vector(features, FROM_LUMA, slopes * center_blur[0])
            store_vector(inputs, 0, 2 * float32x4(level.activity, 4 * row))
            store_vector(inputs, 3, activity * (2 / weights))
            store_vector(inputs, 6, mean * scale * squares)
            store_vector(inputs, 9, 8 * center_blur * center_blur)
            store_vector(inputs, 12, correction * correction)
            inputs[15], inputs[16] = 0.1 * min(nodes.counts[row] - 1, 64), 0.25 * (stop - first - 1)
            inputs[17], inputs[18] = 0.1 * weights / nodes.sqrt_counts[row], later_weights / weights
            inputs[19] = similarity_sum * tolerance / weights
            compress_inputs(networks, 0)
            evaluate_network(networks, FILTER, _INPUT_COUNT)
            delta = 0.25 * compute_weighted_sum(
                networks.outputs, FILTER * VECTOR_WIDTH, features, 0, FROM_LUMA + 3
            )
            store_vector(deltas, 4 * row, delta / scale)
            deltas[row, 3] = 0
            if networks.is_training:
                accumulate_gain_gradients(
                    networks.errors,
                    FILTER,
                    features,
                    0,
                    scale * (float32x4(level.original_colors, 4 * row) - center) - delta,
                )
                update_weights(networks, FILTER, _INPUT_COUNT, 0.0)


@jit_no_alloc
def fit_filter_strengths(
    counts: np.ndarray, level: LevelState, deltas: np.ndarray, strengths: np.ndarray
) -> None:
    """Fill `strengths` with each channel's least-squares factor on `deltas`."""
    correlation, energy = float32x4(0), float32x4(1e-9)
    for row in range(len(counts)):
        weighted = counts[row] * float32x4(deltas, 4 * row)
        correlation += weighted * (
            float32x4(level.original_colors, 4 * row) - float32x4(level.colors, 4 * row)
        )
        energy += weighted * float32x4(deltas, 4 * row)
    store_vector(strengths, 0, correlation / energy)


@jit_no_alloc
def apply_filter_deltas(colors: np.ndarray, deltas: np.ndarray, strengths: np.ndarray) -> None:
    for row in range(len(colors)):
        color = float32x4(colors, 4 * row) + float32x4(strengths, 0) * float32x4(deltas, 4 * row)
        store_vector(colors, 4 * row, clamp_max(clamp_min(color, MIN_VALUE), MAX_VALUE))
