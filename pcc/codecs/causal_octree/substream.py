"""A substream: one arithmetic coder and one adaptive network. The same code encodes and decodes."""

from concurrent.futures import Executor, Future
from copy import copy
from dataclasses import dataclass

import numpy as np

from pcc.codecs.causal_octree.coding_order import CodingOrder, find_batch_end
from pcc.codecs.causal_octree.contexts import (
    LevelPartition,
    compute_context_features,
    get_frame,
    prefetch_node,
    update_context,
)
from pcc.codecs.causal_octree.knn_context import TO_FRAME, KnnContext
from pcc.codecs.causal_octree.network import (
    CHUNK_INDEX,
    NODE_COUNT,
    Network,
    OptimizerState,
    copy_arrays,
    run_forward_pass,
    update_weights,
)
from pcc.codecs.causal_octree.voxel_context import VoxelWindow
from pcc.entropy import binary
from pcc.entropy.binary import PROBABILITY_BITS, code_bit, lookup_sigmoid
from pcc.jit import jit_internal, jit_no_alloc
from pcc.jit.simd.int16 import VALUE_BITS, WEIGHT_BITS, compute_dot_product

_HALF = 1 << PROBABILITY_BITS - 1
_ISOLATED_CONTEXT_COUNT = 3 * 16 + 1 + 256
_ADAPTATION_SHIFTS = np.array([max(count.bit_length() - 1, 1) for count in range(1025)])


@dataclass
class Substream:
    """Codes one partition of each level, independently of the other substreams."""

    networks: list[Network]  # with two, one is updated from its chunk while the other codes the next
    optimizer: OptimizerState
    state: np.ndarray
    buffer: np.ndarray
    isolated_states: np.ndarray | None = None
    pending_update: Future | None = None
    node_count: int = 0  # the nodes that the network has evaluated

    def fork_substream(self, state: np.ndarray, buffer: np.ndarray) -> "Substream":
        """Return a substream with a copy of this one's models, for the coder `state` and `buffer`."""
        self.wait_for_update()
        networks = [Network(*copy_arrays(network)) for network in self.networks]
        return Substream(
            networks, OptimizerState(*copy_arrays(self.optimizer)), state, buffer, copy(self.isolated_states)
        )

    def wait_for_update(self) -> None:
        """Wait for the asynchronous weight update, if there is one."""
        if self.pending_update:
            self.pending_update.result()

    def code_partition(
        self, partition: LevelPartition, xyz: np.ndarray, occupancy: np.ndarray, executor: Executor | None
    ) -> None:
        """Encode or decode the occupancy bytes of a partition.

        Args:
            partition: Its nodes and their contexts.
            xyz: The coordinates of the level's nodes.
            occupancy: The level's bytes, which an encoder reads and a decoder writes.
            executor: Runs asynchronous weight updates, or None to run them on this thread.
        """
        window, knn, order, isolated_nodes = partition
        self.buffer = binary.reserve_capacity(
            self.state, self.buffer, 8 * len(order.nodes) + 9 * len(isolated_nodes)
        )
        if len(isolated_nodes):
            if self.isolated_states is None:
                self.isolated_states = np.tile(np.array([_HALF << 8, 2]), (_ISOLATED_CONTEXT_COUNT, 1))
            history = np.zeros(1 << min((4 * len(isolated_nodes)).bit_length(), 18), np.uint8)
            _code_isolated_nodes(
                self.state, self.buffer, self.isolated_states, history, xyz, isolated_nodes, occupancy
            )
        self.node_count += len(order.nodes)
        self.networks[0].counters[CHUNK_INDEX] = position = 0
        while position < len(order.nodes):
            network = self.networks[0]
            if network.counters[NODE_COUNT] == len(network.rows):
                self._adapt_network(network, executor)
            position = _code_chunk(
                window, knn, order, position, self.networks[0], self.state, self.buffer, occupancy
            )

    def _adapt_network(self, network: Network, executor: Executor | None) -> None:
        self.wait_for_update()
        chunk_index = network.counters[CHUNK_INDEX]
        if executor and len(self.networks) > 1:
            self.pending_update = executor.submit(update_weights, network, self.optimizer)
        else:
            update_weights(network, self.optimizer)
        self.networks.reverse()
        self.networks[0].counters[CHUNK_INDEX] = chunk_index + 1


@jit_no_alloc
def _code_chunk(
    window: VoxelWindow | None,
    knn: KnnContext | None,
    order: CodingOrder,
    start: int,
    network: Network,
    state: np.ndarray,
    buffer: np.ndarray,
    occupancy: np.ndarray,
) -> int:
    """Code from index `start` until `order` ends or the chunk is full. Return the next index."""
    values, width, head_offset = network.values, network.widths[-1], network.offsets[-2]
    node_count, chunk_size = network.counters[NODE_COUNT], len(network.rows)
    while start < len(order.nodes) and node_count < chunk_size:
        stop = find_batch_end(order, start, chunk_size - node_count)
        compute_context_features(
            window, knn, order.nodes[start:stop], values[node_count * network.widths[0] :]
        )
        run_forward_pass(network, node_count, stop - start, 0)
        for index in range(start, stop):
            node, slot = np.uint32(order.nodes[index]), np.uint32(node_count)
            prefetch_node(window, knn, order, index)
            node_frame, hidden_offset = get_frame(knn, node), network.starts[-2] + node_count * width
            target_byte, row, coded_byte = TO_FRAME[node_frame, occupancy[node]], 1, 0
            for octant in range(8):
                bit, error = 1, 0
                if row != 128:  # after seven empty octants the last is implied
                    logit = compute_dot_product(
                        values, hidden_offset, network.weights, head_offset + row * width, width
                    )
                    probability = lookup_sigmoid(logit >> WEIGHT_BITS + VALUE_BITS - binary.LOGIT_BITS)
                    bit = code_bit(state, buffer, target_byte >> octant & 1, probability)
                    error = (bit << PROBABILITY_BITS) - probability + 8 >> PROBABILITY_BITS - WEIGHT_BITS
                network.rows[slot, octant], network.errors[slot, octant] = row, error
                row, coded_byte = 2 * row + bit, coded_byte | bit << octant
            occupancy[node] = update_context(window, knn, node, node_frame, np.uint8(coded_byte))
            node_count += 1
        start = stop
    network.counters[NODE_COUNT] = node_count
    return start


@jit_internal
def _code_adaptive_bit(
    state: np.ndarray, buffer: np.ndarray, context_states: np.ndarray, context: int, bit: int
) -> int:
    """Code a bit under a probability that averages roughly the context's last 1024 bits."""
    bit = code_bit(state, buffer, bit, min(max(context_states[context, 0] >> 8, 16), 2 * _HALF - 16))
    error = (bit << PROBABILITY_BITS + 8) - context_states[context, 0]
    context_states[context, 0] += error >> _ADAPTATION_SHIFTS[context_states[context, 1]]
    context_states[context, 1] = min(context_states[context, 1] + 1, len(_ADAPTATION_SHIFTS) - 1)
    return bit


@jit_no_alloc
def _code_isolated_nodes(
    state: np.ndarray,
    buffer: np.ndarray,
    context_states: np.ndarray,
    history: np.ndarray,
    xyz: np.ndarray,
    nodes: np.ndarray,
    occupancy: np.ndarray,
) -> None:
    """Code nodes that nearly always have one child, whose octant bits are conditioned on the coordinates.

    The context of each bit is the history of the bits coded at the same coordinate of that axis.
    """
    for node in nodes:
        byte, octant = occupancy[node], 0
        if _code_adaptive_bit(state, buffer, context_states, 48, np.int64(byte & byte - 1 != 0)):
            row = 1
            for bit_position in range(7, -1, -1):
                row = 2 * row + _code_adaptive_bit(
                    state, buffer, context_states, 48 + row, byte >> bit_position & 1
                )
            occupancy[node] = max(row & 0xFF, 1)
            continue
        for axis, high_children in enumerate((0xAA, 0xCC, 0xF0)):
            slot = (3 * xyz[node, axis] + axis) * 0x2545F4914F6CDD1D >> 32 & len(history) - 1
            recent_bits = history[slot]  # a leading 1, then at most the last three bits
            bit = _code_adaptive_bit(
                state, buffer, context_states, 16 * axis + recent_bits, np.int64(byte & high_children != 0)
            )
            history[slot] = (2 * max(recent_bits, 1) + bit) & 7 | (8 if recent_bits >= 4 else 0)
            octant |= bit << axis
        occupancy[node] = 1 << octant
