"""Encodes or decodes the transform coefficients of a level, one block of siblings at a time."""

from typing import Any, NamedTuple

import numpy as np

from pcc.attributes.raht.network import (
    BLOCK,
    COEFFICIENT,
    MAX_INPUTS,
    NetworkState,
    compress_inputs,
    evaluate_network,
    update_weights,
)
from pcc.attributes.raht.prediction import (
    BLUR,
    FACE_DETAIL,
    FROM_LUMA,
    HISTORY_WIDTH,
    MAGNITUDES,
    REPEAT,
    SLOT_MAGNITUDES,
    LevelState,
    accumulate_gain_gradients,
    compute_neighbor_contexts,
    compute_weighted_sum,
    gather_features,
    gather_repeated_detail,
)
from pcc.attributes.raht.symbols import (
    FLAG,
    OFFSET,
    RDOQ_LAMBDA,
    EntropyCoder,
    choose_symbol,
    code_decision,
    code_symbol,
    estimate_decision_bits,
    get_reconstruction_offset,
)
from pcc.attributes.raht.transform import (
    ROTATION_COUNT,
    apply_forward_transform,
    apply_inverse_transform,
    compute_givens_rotations,
)
from pcc.attributes.raht.tree import LevelSplit
from pcc.attributes.raht.yuv import MAX_VALUE, MIN_VALUE
from pcc.jit import jit_inline, jit_no_alloc
from pcc.jit.simd.float32 import VECTOR_WIDTH, clamp_max, clamp_min, float32x4, float32x32, store_vector
from pcc.jit.simd.memory import allocate_aligned_zeros

_SLOT_ORDER = np.array([1, 2, 4, 3, 5, 6, 7], np.uint8)
_SLOT_AXES = np.array([slot.bit_count() for slot in range(8)])
_SYMBOL_LEARNING_RATE, _FLAG_LEARNING_RATE = 0.002, 0.0004
_UNIT = np.eye(4, dtype=np.float32)
_COLOR_LANES = np.array([1, 1, 1, 0], np.float32)


class BlockScratch(NamedTuple):
    """Rows are octants before the transform and slots after it. Values are in quantization steps."""

    features: np.ndarray  # (8, VECTOR_WIDTH)
    targets: np.ndarray  # (8, 4), as are the next three; zero in a decoder
    predicted: np.ndarray
    corrections: np.ndarray
    symbols: np.ndarray
    weights: np.ndarray  # (8,), as is the next
    slot_magnitudes: np.ndarray  # the mean of the neighboring blocks
    rotations: np.ndarray
    octants: np.ndarray  # of each child
    slots: np.ndarray  # of each coefficient


def create_block_scratch() -> BlockScratch:
    shapes = (8, VECTOR_WIDTH), (8, 4), (8, 4), (8, 4), (8, 4), (8,), (8,), (ROTATION_COUNT, 2)
    arrays = [allocate_aligned_zeros(shape, np.float32) for shape in shapes]
    return BlockScratch._make([*arrays, *np.zeros((2, 8), np.uint8)])


@jit_no_alloc
def code_blocks(
    coder: EntropyCoder,
    networks: NetworkState,
    split: LevelSplit,
    level: LevelState,
    block: BlockScratch,
    first: int,
    stop: int,
) -> None:
    """Encode or decode the children of the parents from `first` to `stop`, and reconstruct their colors."""
    for parent in range(first, stop):
        count = np.int64(split.starts[parent + 1] - split.starts[parent]) - 1  # the number of AC coefficients
        if count == 0:
            continue
        slopes = _analyze_block(coder, networks, split, level, block, parent, count)
        _compute_block_contexts(networks.inputs, split, block, parent, count)
        skip_distortion, max_squared_error = _predict_coefficients(networks, block, count)
        flag_cost = RDOQ_LAMBDA * (
            estimate_decision_bits(networks, BLOCK, FLAG, True)
            - estimate_decision_bits(networks, BLOCK, FLAG, False)
        )
        needs_trial = coder.is_encoding and max_squared_error > 0.33 + 0.5 * max(flag_cost, 0)
        is_coded = False
        # The encoder first makes a trial pass, to decide whether the symbols are worth their bits.
        for pass_index in range(0 if needs_trial else 1, 2):
            if pass_index == 1:
                is_coded = code_decision(coder, networks, BLOCK, FLAG, is_coded)
                if not is_coded:
                    store_vector(block.symbols, 0, float32x32(0))
                    store_vector(block.corrections, 0, float32x32(0))
                    break
            cost = _code_symbols(coder, networks, block, count, slopes, pass_index == 0)
            is_coded = cost + flag_cost < skip_distortion or is_coded
        if networks.is_training:
            _accumulate_block_gradients(networks, block, count, is_coded)
        update_weights(networks, BLOCK, VECTOR_WIDTH, _FLAG_LEARNING_RATE)
        _update_history(level, block, parent, count)
        _reconstruct_colors(split, level, block, parent, count)


@jit_inline
def _analyze_block(
    coder: EntropyCoder,
    networks: NetworkState,
    split: LevelSplit,
    level: LevelState,
    block: BlockScratch,
    parent: int,
    count: int,
) -> Any:
    """Fill and transform the block, and return the luma slopes."""
    variance, slopes = compute_neighbor_contexts(split, level, parent, networks.inputs, block.slot_magnitudes)
    first, rank, center = split.starts[parent], 0, float32x4(level.parent_colors, 4 * parent)
    store_vector(block.targets, 0, float32x32(0))
    for octant in range(8):
        store_vector(block.features, VECTOR_WIDTH * octant, float32x32(0))
        block.weights[octant] = 0
        block.octants[rank] = octant
        rank += split.occupancy[parent] >> octant & 1
    for rank in range(count + 1):
        child, octant = first + rank, block.octants[rank]
        block.weights[octant] = split.children.counts[child]
        gather_features(split, level, parent, child, octant, variance, block.features)
        if coder.is_encoding:
            scale = split.children.sqrt_counts[child] / float32x4(level.steps, 0)
            store_vector(
                block.targets, 4 * octant, scale * (float32x4(level.original_colors, 4 * child) - center)
            )
    gather_repeated_detail(split, level, parent, block.octants, variance, block.features)
    compute_givens_rotations(block.weights, block.rotations)
    apply_forward_transform(block.rotations, block.features, block.targets)
    rank = 0
    for index in range(7):
        block.slots[rank] = _SLOT_ORDER[index]
        rank += block.weights[_SLOT_ORDER[index]] > 0
    return slopes


@jit_inline
def _compute_block_contexts(
    inputs: np.ndarray, split: LevelSplit, block: BlockScratch, parent: int, count: int
) -> None:
    """Fill the remaining contexts: the energy of the features, and the shape of the block."""
    blur = detail = combined = repeat = float32x4(0)
    for rank in range(count):
        start = VECTOR_WIDTH * block.slots[rank]
        blur_feature, detail_feature = (
            float32x4(block.features, start + BLUR),
            float32x4(block.features, start + FACE_DETAIL),
        )
        blur += blur_feature * blur_feature
        detail += detail_feature * detail_feature
        combined += (blur_feature + detail_feature) * (blur_feature + detail_feature)
        repeat += float32x4(block.features, start + REPEAT) * float32x4(block.features, start + REPEAT)
    store_vector(inputs, 18, 4 * blur)
    store_vector(inputs, 21, 4 * detail)
    inputs[24], inputs[25], inputs[28] = 4 * combined[0], 4 * repeat[0], 0.25 * (count - 1)
    inputs[29] = 0.1 * min(split.parents.counts[parent] / (count + 1) - 1, 64)
    inputs[30] = 0.25 * (len(split.children.counts) / len(split.occupancy) - 1)
    inputs[31] = count == 1


@jit_inline
def _predict_coefficients(networks: NetworkState, block: BlockScratch, count: int) -> tuple[float, float]:
    """Predict the coefficients. Return the sum and the maximum of the squared errors, for the encoder."""
    compress_inputs(networks, 0)
    evaluate_network(networks, BLOCK, VECTOR_WIDTH)
    store_vector(block.predicted, 0, float32x32(0))
    total = maximum = float32x4(0)
    for rank in range(count):
        slot = block.slots[rank]
        predicted = compute_weighted_sum(
            networks.outputs, BLOCK * VECTOR_WIDTH, block.features, VECTOR_WIDTH * slot, FROM_LUMA
        )
        store_vector(block.predicted, 4 * slot, predicted * float32x4(_COLOR_LANES, 0))
        residual = float32x4(block.targets, 4 * slot) - predicted
        total += residual * residual
        maximum = clamp_min(maximum, residual * residual)
    return total[0] + total[1] + total[2], clamp_min(clamp_min(maximum, maximum[1]), maximum[2])[0]


@jit_inline
def _code_symbols(
    coder: EntropyCoder, networks: NetworkState, block: BlockScratch, count: int, slopes: Any, is_trial: bool
) -> float:
    """Code the symbols. A trial only selects them, and returns their rate-distortion cost."""
    inputs, features = networks.inputs, block.features
    magnitudes, cost, has_nonzero = float32x4(0), 0.0, False
    store_vector(block.corrections, 0, float32x32(0))
    for rank in range(count):
        slot = np.int64(block.slots[rank])
        predicted, luma, magnitude = float32x4(block.predicted, 4 * slot), np.float32(0), float32x4(0)
        for channel in range(3):
            lane = FROM_LUMA + channel
            features[slot, lane] = slopes[channel] * luma
            from_luma = networks.outputs[BLOCK, lane] * features[slot, lane]
            store_vector(inputs, 32, 4 * predicted * predicted)
            store_vector(inputs, 35, magnitudes / max(rank, 1))
            store_vector(inputs, 38, magnitude)
            inputs[40] = abs(features[slot, FACE_DETAIL + channel])
            inputs[41] = abs(features[slot, lane] if channel else features[slot, REPEAT])
            inputs[42], inputs[43] = 2 * block.slot_magnitudes[slot], 0.25 * rank
            inputs[44] = 0.0 if has_nonzero else 1 / (count - rank)
            inputs[45] = not has_nonzero and rank == count - 1
            inputs[46], inputs[47] = _SLOT_AXES[slot] - 1, block.weights[slot] / block.weights[0]
            compress_inputs(networks, VECTOR_WIDTH)
            network = COEFFICIENT + channel
            evaluate_network(networks, network, MAX_INPUTS)
            # Symbols are signed relative to the prediction, which may be too strong or too weak.
            sign = -1 if predicted[channel] < 0 else 1
            target = sign * (block.targets[slot, channel] - predicted[channel] - from_luma)
            if is_trial:
                symbol, symbol_cost = choose_symbol(networks, network, target)
                cost += symbol_cost
            else:
                symbol = code_symbol(
                    coder, networks, network, int(block.symbols[slot, channel]) * coder.is_encoding
                )
                if networks.is_training and abs(symbol) == 1:
                    networks.errors[network, OFFSET] = (
                        abs(target) - 1 - get_reconstruction_offset(networks, network, 1)
                    )
                update_weights(networks, network, MAX_INPUTS, _SYMBOL_LEARNING_RATE)
            block.symbols[slot, channel] = symbol
            value = np.float32(
                sign * (symbol + symbol * get_reconstruction_offset(networks, network, abs(symbol)))
            )
            block.corrections[slot, channel] = value + from_luma
            magnitude += abs(symbol) * float32x4(_UNIT, 4 * channel)
            has_nonzero |= symbol != 0
            if channel == 0:
                luma = value
        magnitudes += magnitude
    return cost if has_nonzero else np.inf


@jit_inline
def _accumulate_block_gradients(
    networks: NetworkState, block: BlockScratch, count: int, is_coded: bool
) -> None:
    gains = float32x4(networks.outputs, BLOCK * VECTOR_WIDTH + FROM_LUMA) * np.float32(is_coded)
    for rank in range(count):
        slot = np.int64(block.slots[rank])
        residual = float32x4(block.targets, 4 * slot) - float32x4(block.predicted, 4 * slot)
        residual = residual - gains * float32x4(block.features, VECTOR_WIDTH * slot + FROM_LUMA)
        # A robust loss: small residuals cost their square, and large ones the bits that code them.
        accumulate_gain_gradients(
            networks.errors,
            BLOCK,
            block.features,
            VECTOR_WIDTH * slot,
            4 * residual / (1 + residual * residual),
        )


@jit_inline
def _update_history(level: LevelState, block: BlockScratch, parent: int, count: int) -> None:
    magnitudes = float32x4(0)
    for rank in range(count):
        slot = block.slots[rank]
        symbols = float32x4(block.symbols, 4 * slot)
        magnitude = clamp_min(symbols, 0 - symbols)
        magnitudes += magnitude
        level.history[parent, SLOT_MAGNITUDES // 4 + (slot >> 2), slot & 3] = (
            magnitude[0] + magnitude[1] + magnitude[2]
        )
    magnitudes = magnitudes / count
    store_vector(level.history, HISTORY_WIDTH * parent + MAGNITUDES, magnitudes + float32x4(_UNIT, 12))
    # Never subnormal.
    store_vector(
        level.recent_magnitudes, 0, 0.97 * float32x4(level.recent_magnitudes, 0) + 0.03 * magnitudes + 1e-9
    )


@jit_inline
def _reconstruct_colors(
    split: LevelSplit, level: LevelState, block: BlockScratch, parent: int, count: int
) -> None:
    apply_inverse_transform(block.rotations, block.predicted)
    apply_inverse_transform(block.rotations, block.corrections)
    center, magnitudes = (
        float32x4(level.parent_colors, 4 * parent),
        float32x4(level.history, HISTORY_WIDTH * parent + MAGNITUDES),
    )
    for rank in range(count + 1):
        child, octant = split.starts[parent] + rank, block.octants[rank]
        scale = float32x4(level.steps, 0) / split.children.sqrt_counts[child]
        correction = float32x4(block.corrections, 4 * octant)
        color = center + scale * (float32x4(block.predicted, 4 * octant) + correction)
        store_vector(level.colors, 4 * child, clamp_max(clamp_min(color, MIN_VALUE), MAX_VALUE))
        store_vector(level.corrections, 4 * child, scale * correction)
        magnitude = 0.4 * (clamp_min(correction, 0 - correction) + magnitudes)
        store_vector(
            level.activity, 4 * child, magnitude + 0.1 * float32x4(level.parent_activity, 4 * parent)
        )
