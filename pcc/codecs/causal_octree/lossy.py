"""The lossy levels below the lossless ones. A second network predicts each child from its known context.

The remaining byte budget codes the children whose predictions are least confident. Each coded child also
improves the predictions around it, and the stream may end after any child, so every rate can be met.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pcc.bitstream.primitives import ByteReader, encode_varints
from pcc.codecs.causal_octree.network import LINEAR_FLOOR, Network, build_network, run_forward_pass
from pcc.codecs.causal_octree.voxel_context import (
    ALL_CELL_COUNT,
    VoxelWindow,
    build_window,
    compute_window_features,
)
from pcc.entropy import binary
from pcc.entropy.binary import code_bit, lookup_sigmoid
from pcc.errors import StreamError
from pcc.geometry import octree
from pcc.jit import jit_no_alloc
from pcc.jit.simd.int16 import BLOCK_COLUMNS, FIXED_ONE, VALUE_BITS
from pcc.utils.threads import get_thread_count, map_parallel

DENSITY_CLASSES = range(-8, 9)
_BATCH_SIZE = 64
_MAX_LOGIT = 32768
# A round codes each node's least confident child, if the magnitude of its logit is below the threshold.
_ROUND_THRESHOLDS = [FIXED_ONE * tenths // 10 for tenths in (2, 4, 7, 10, 14, 19, 25, 32, 40, 50, 65, 80)]
_ROUND_THRESHOLDS += [_MAX_LOGIT] * 8
_SKIP_LOGIT_MARGIN = 3 * FIXED_ONE  # a round skips nodes whose confidence exceeds its threshold by this
_DENSITY_SAMPLE_NODES = 4096
_LEVEL_HEADER = struct.Struct("<bh")  # a predicted level's density class and logit threshold


@dataclass(frozen=True)
class Predictor:
    """The window size and the weights of the network that predicts children."""

    size: int  # of the window
    layers: Sequence[np.ndarray]  # the last has 8 outputs

    def create_network(self) -> Network:
        """Allocate a network for one thread."""
        last = np.pad(self.layers[-1], ((0, 0), (0, BLOCK_COLUMNS - 8)))
        return build_network([*self.layers[:-1], last], np.empty(0, np.int16), _BATCH_SIZE)


def get_density_class(node_count: int, child_count: int) -> int:
    """Quantize the branching factor `child_count` / `node_count`, which is lower on thin surfaces."""
    return min(max(round(10 * (child_count / node_count - 3.7)), DENSITY_CLASSES[0]), DENSITY_CLASSES[-1])


def count_side_info_bytes(level_count: int) -> int:
    """Return the bytes that `LevelRefiner.encode` needs for `level_count` levels with no coded child."""
    return _LEVEL_HEADER.size * level_count + 2


class LevelRefiner:
    """Encodes and decodes the refinement section with `predictor`."""

    def __init__(self, predictor: Predictor) -> None:
        self.size = predictor.size
        self.networks = [predictor.create_network() for _ in range(get_thread_count())]
        self.node_count = 0  # the nodes that the network has evaluated

    def encode(self, xyz: np.ndarray, levels: Sequence[np.ndarray], budget: int) -> bytes:
        """Encode the lossy levels.

        Args:
            xyz: The nodes below the last lossless level.
            levels: The true occupancy bytes of each remaining level.
            budget: The maximum size of the result, in bytes.
        """
        state, buffer = binary.create_encoder()
        # Reserve bytes for the count of coded children, and for those that the last child may flush.
        max_bytes = (
            budget - count_side_info_bytes(len(levels)) - len(encode_varints([max(budget, 0) << 8])) - 2
        )
        side_info, true_xyz, total_coded_count, is_lossless = b"", xyz, 0, True
        for height, occupancy in zip(reversed(range(len(levels))), levels, strict=True):
            density_class = self._select_density_class(true_xyz, occupancy, height)
            true_xyz = octree.expand_level(true_xyz, occupancy)[0]
            window = build_window(xyz, self.size, ALL_CELL_COUNT, height, density_class)
            if is_lossless:
                buffer = binary.reserve_capacity(state, buffer, 8 * len(xyz))
                coded_count = self._code_children(
                    window, xyz, occupancy, state, buffer, 8 * len(xyz), max_bytes
                )
                total_coded_count, is_lossless = total_coded_count + coded_count, coded_count == 8 * len(xyz)
            scores, threshold = self._compute_scores(window), -_MAX_LOGIT
            if (rank := scores.size - len(true_xyz) - 1) >= 0:  # select the true number of children
                threshold = min(int(np.partition(scores, rank, axis=None)[rank]), -LINEAR_FLOOR - 1)
            side_info += _LEVEL_HEADER.pack(density_class, threshold)
            xyz = _expand_selected_children(xyz, scores, threshold) if height else xyz
        return side_info + encode_varints([total_coded_count]) + binary.finish_stream(state, buffer)

    def decode(self, xyz: np.ndarray, level_count: int, voxel_count: int, data: bytes) -> np.ndarray:
        """Return the reconstructed voxels.

        Args:
            xyz: The nodes below the last lossless level.
            level_count: The number of lossy levels.
            voxel_count: The declared number of voxels, which bounds the size of each level.
            data: The result of `encode`.
        """
        reader = ByteReader(data)
        side_info = _LEVEL_HEADER.iter_unpack(reader.read_bytes(_LEVEL_HEADER.size * level_count))
        remaining_count = reader.read_varint()
        state, buffer = binary.create_decoder(reader.read_remaining())
        for height, (density_class, threshold) in zip(reversed(range(level_count)), side_info, strict=True):
            if density_class not in DENSITY_CLASSES or len(xyz) > (level_count + 1) * voxel_count:
                raise StreamError("the predicted levels do not fit the octree")
            window = build_window(xyz, self.size, ALL_CELL_COUNT, height, density_class)
            if remaining_count:
                remaining_count -= self._code_children(
                    window, xyz, np.zeros(len(xyz), np.uint8), state, buffer, remaining_count, 1 << 62
                )
            xyz = _expand_selected_children(xyz, self._compute_scores(window), threshold)
        return xyz

    def _compute_logits(self, window: VoxelWindow, nodes: np.ndarray) -> np.ndarray:
        self.node_count += len(nodes)
        logits = np.empty((len(nodes), 8), np.int16)
        partition_count = min(len(self.networks), len(nodes) // 1024 + 1)
        partitions = (
            self.networks[:partition_count],
            np.array_split(nodes, partition_count),
            np.array_split(logits, partition_count),
        )
        map_parallel(lambda *partition: _predict_logits(window, *partition), *partitions)
        return logits

    def _select_density_class(self, xyz: np.ndarray, occupancy: np.ndarray, height: int) -> int:
        """Return the class that minimizes the squared prediction error on a sample of nodes."""
        window = build_window(xyz, self.size, ALL_CELL_COUNT, height)
        nodes = np.arange(0, len(xyz), len(xyz) // _DENSITY_SAMPLE_NODES + 1, dtype=np.int32)
        signs = 1 - 2 * np.unpackbits(occupancy[nodes, None], axis=1, bitorder="little").astype(np.int64)

        def compute_squared_error(density_class: int) -> int:
            window.level_features[3] = density_class * FIXED_ONE // 4
            logits = signs * self._compute_logits(window, nodes) >> VALUE_BITS - binary.LOGIT_BITS
            return int((binary.lookup_sigmoids(logits) ** 2).sum())

        return min(DENSITY_CLASSES[::2], key=compute_squared_error)

    def _code_children(
        self,
        window: VoxelWindow,
        xyz: np.ndarray,
        occupancy: np.ndarray,
        state: np.ndarray,
        buffer: np.ndarray,
        max_count: int,
        max_bytes: int,
    ) -> int:
        """Code up to `max_count` children, until the stream has `max_bytes` bytes. Return their count."""
        coded_count, confidence = 0, np.zeros(len(xyz), np.int32)
        for threshold, nodes in _iterate_passes(xyz):
            if coded_count == max_count or binary.get_byte_count(state) >= max_bytes:
                break
            nodes = nodes[confidence[nodes] < threshold + _SKIP_LOGIT_MARGIN]
            logits = self._compute_logits(window, nodes)
            coded_count += _code_pass(
                window,
                nodes,
                logits,
                threshold,
                confidence,
                occupancy,
                state,
                buffer,
                max_count - coded_count,
                max_bytes,
            )
        return coded_count

    def _compute_scores(self, window: VoxelWindow) -> np.ndarray:
        """Return (N, 8) logits, saturated for known children and for each node's most probable child."""
        scores = self._compute_logits(window, np.arange(len(window.cell_indices), dtype=np.int32))
        _apply_known_occupancy(window, scores)
        return scores


def _iterate_passes(xyz: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield (threshold, nodes). Nodes of one parity are two cells apart, so their inputs are independent."""
    parity = (xyz[:, 0] & 1) + 2 * (xyz[:, 1] & 1) + 4 * (xyz[:, 2] & 1)
    classes = [np.flatnonzero(parity == octant).astype(np.int32) for octant in (0, 7, 3, 4, 5, 2, 6, 1)]
    return ((threshold, nodes) for threshold in _ROUND_THRESHOLDS for nodes in classes)


def _expand_selected_children(xyz: np.ndarray, scores: np.ndarray, threshold: int) -> np.ndarray:
    return octree.expand_level(xyz, np.packbits((scores > threshold).ravel(), bitorder="little"))[0]


@jit_no_alloc
def _predict_logits(window: VoxelWindow, network: Network, nodes: np.ndarray, logits: np.ndarray) -> None:
    outputs = network.values[network.starts[-2] :]
    for start in range(0, len(nodes), _BATCH_SIZE):
        batch = nodes[start : start + _BATCH_SIZE]
        compute_window_features(window, batch, network.values)
        run_forward_pass(network, 0, len(batch), LINEAR_FLOOR)
        for row in range(len(batch)):
            for octant in range(8):
                logits[start + row, octant] = outputs[row * BLOCK_COLUMNS + octant]


@jit_no_alloc
def _code_pass(
    window: VoxelWindow,
    nodes: np.ndarray,
    logits: np.ndarray,
    threshold: int,
    confidence: np.ndarray,
    occupancy: np.ndarray,
    state: np.ndarray,
    buffer: np.ndarray,
    max_count: int,
    max_bytes: int,
) -> int:
    coded_count = 0
    for row, node in enumerate(nodes):
        if coded_count == max_count or binary.get_byte_count(state) >= max_bytes:
            break
        child_state, min_magnitude, child = window.child_states[window.cell_indices[node]], 2 * _MAX_LOGIT, 0
        for octant in range(8):
            if not child_state >> octant & 0x101 and abs(logits[row, octant]) < min_magnitude:
                min_magnitude, child = abs(logits[row, octant]), octant
        confidence[node] = min_magnitude
        if min_magnitude < threshold:
            probability = lookup_sigmoid(logits[row, child] >> VALUE_BITS - binary.LOGIT_BITS)
            bit = code_bit(state, buffer, occupancy[node] >> child & 1, probability)
            window.child_states[window.cell_indices[node]] |= 1 << child + 8 * (1 - bit)
            coded_count += 1
    return coded_count


@jit_no_alloc
def _apply_known_occupancy(window: VoxelWindow, scores: np.ndarray) -> None:
    """Saturate the scores of known children. Every node retains a child, so the surface gets no holes."""
    for node in range(len(scores)):
        child_state, best_octant = window.child_states[window.cell_indices[node]], 0
        for octant in range(8):
            if child_state >> octant & 0x101:
                scores[node, octant] = -LINEAR_FLOOR if child_state >> octant & 1 else LINEAR_FLOOR
            if scores[node, octant] > scores[node, best_octant]:
                best_octant = octant
        scores[node, best_octant] = -LINEAR_FLOOR
