"""The network inputs and the coding order of each octree level, shared by training and coding.

The kernels take a `window` and a `knn` context, of which exactly one is None. Numba compiles a
specialization for each.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from pcc.codecs.causal_octree.coding_order import (
    MAX_BATCH_SIZE,
    CodingOrder,
    build_coding_order,
    compute_knn_wavefronts,
    find_batch_end,
)
from pcc.codecs.causal_octree.knn_context import (
    FROM_FRAME,
    IDENTITY_FRAME,
    MAX_COUNTER_COUNT,
    TO_FRAME,
    KnnContext,
    compute_knn_features,
    compute_level_features,
    count_knn_inputs,
    get_knn_frame,
    update_knn_context,
)
from pcc.codecs.causal_octree.node_positions import derive_nearest_neighbors, locate_cells
from pcc.codecs.causal_octree.voxel_context import (
    CAUSAL_CELL_COUNT,
    VoxelWindow,
    build_window,
    compute_window_features,
    count_window_inputs,
    restrict_window,
)
from pcc.jit import jit_inline, jit_internal, jit_no_alloc
from pcc.jit.simd.int16 import INT32_MAX, TOP_K, prefetch_element
from pcc.jit.simd.memory import allocate_aligned

_NO_NODES = np.empty(0, np.int32)


class LevelPartition(NamedTuple):
    """The part of a level that one substream codes."""

    window: VoxelWindow | None
    knn: KnnContext | None
    order: CodingOrder
    isolated_nodes: np.ndarray  # too far from all others for the network to help


class ContextBuilder(ABC):
    """Call `start_cloud`, then for each level `set_level`, and `build_partition` for ranges that cover it."""

    input_count: int

    def start_cloud(self, voxel_count: int, origin: tuple[int, int, int]) -> None:
        """Start a cloud of `voxel_count` voxels, whose grid has the given `origin`."""
        self.voxel_count, self.origin = voxel_count, origin

    @abstractmethod
    def set_level(self, xyz: np.ndarray, parents: np.ndarray, child_starts: np.ndarray, height: int) -> None:
        """Advance to the next level. The first three arguments are the result of an octree expansion.

        Args:
            xyz: (N, 3) node coordinates in Morton order.
            parents: The parent index of each node.
            child_starts: The index of each parent's first child.
            height: The number of levels below the children of these nodes.
        """

    @abstractmethod
    def build_partition(self, start: int, stop: int) -> LevelPartition:
        """Prepare the nodes [start, stop), which must fill complete bricks. It is thread-safe."""


class WindowContextBuilder(ContextBuilder):
    """Contexts for dense surfaces, from a window of `size`^3 cells."""

    def __init__(self, size: int) -> None:
        if size not in (3, 5, 7):
            raise ValueError(f"the window size must be 3, 5 or 7, not {size!r}")
        self.size, self.input_count = size, count_window_inputs(size, CAUSAL_CELL_COUNT)

    def set_level(self, xyz: np.ndarray, parents: np.ndarray, child_starts: np.ndarray, height: int) -> None:
        self.xyz, self.window = xyz, build_window(xyz, self.size, CAUSAL_CELL_COUNT, height)

    def build_partition(self, start: int, stop: int) -> LevelPartition:
        x, y, z = self.xyz[start:stop].T
        order = build_coding_order(np.arange(start, stop, dtype=np.int32), x + 2 * y + 4 * z)
        return LevelPartition(restrict_window(self.window, start, stop), None, order, _NO_NODES)


class KnnContextBuilder(ContextBuilder):
    """Contexts for sparse clouds. The argument names are keys of stored model settings.

    Args:
        polar: Whether a sensor is at the origin, with z up.
        angular: Whether a polar context has a second neighbor list, by angular distance.
        nearest: The length of a neighbor list.
        slots: The coded neighbors, and the uncoded ones, of each list that become inputs.
        tallies: The number of adaptive counters.
        lone: The isolation distance, in cells, from which a node bypasses the network.
    """

    def __init__(self, polar: bool, angular: bool, nearest: int, slots: int, tallies: int, lone: int) -> None:
        if not (0 < slots <= nearest <= TOP_K and 0 <= tallies <= MAX_COUNTER_COUNT and 1 < lone <= 2048):
            raise ValueError(
                f"contexts need 0 < slots <= nearest <= {TOP_K}, 0 <= tallies <= {MAX_COUNTER_COUNT} and "
                f"2 <= lone <= 2048, not {slots=}, {nearest=}, {tallies=} and {lone=}"
            )
        self.polar, self.list_count = bool(polar), 2 if polar and angular else 1
        self.neighbor_count, self.feature_neighbor_count = nearest, slots
        self.counter_count, self.isolation_distance = tallies, lone
        self.input_count = count_knn_inputs(self.list_count, slots, tallies)
        self.neighbor_lists = np.full((self.list_count, 1, nearest), -1, np.int32)

    def set_level(self, xyz: np.ndarray, parents: np.ndarray, child_starts: np.ndarray, height: int) -> None:
        self.xyz, self.parents, self.child_starts = xyz, parents, child_starts
        shift = [8 + (16 * cell - 8 >> height + 1) if self.polar else 8 for cell in self.origin]
        self.positions = allocate_aligned((len(xyz), 2, 8), np.int32)
        clipped_shift = np.array([min(max(value, -INT32_MAX), INT32_MAX) for value in shift])
        locate_cells(xyz, clipped_shift, self.polar, self.positions)
        self.parent_lists = self.neighbor_lists
        self.neighbor_lists = np.empty((self.list_count, len(xyz), self.neighbor_count), np.int32)

    def build_partition(self, start: int, stop: int) -> LevelPartition:
        parent_range = int(self.parents[start]), int(self.parents[stop - 1]) + 1
        for list_index, (parent_lists, neighbor_lists) in enumerate(
            zip(self.parent_lists, self.neighbor_lists, strict=True)
        ):
            derive_nearest_neighbors(
                self.positions,
                self.child_starts,
                parent_lists,
                neighbor_lists,
                parent_range,
                list_index > 0,
                2048 if list_index else self.isolation_distance,
            )
        nodes, wavefronts, isolated_nodes = compute_knn_wavefronts(
            self.xyz, self.positions, self.neighbor_lists[0], start, stop, self.polar
        )
        counters = np.zeros(
            1 << min(max(2 * len(nodes) * self.counter_count, 1024).bit_length(), 22), np.uint8
        )
        level_features = compute_level_features(len(self.xyz), self.voxel_count)
        knn = KnnContext(
            self.positions,
            self.neighbor_lists,
            counters,
            level_features,
            start,
            stop,
            self.polar,
            self.feature_neighbor_count,
            self.counter_count,
            self.input_count,
        )
        return LevelPartition(None, knn, build_coding_order(nodes, wavefronts), isolated_nodes)


def create_context_builder(settings: dict[str, Any]) -> ContextBuilder:
    """Create the builder for `settings`, the `contexts` entry of a model's settings."""
    return WindowContextBuilder(**settings) if "size" in settings else KnnContextBuilder(**settings)


@jit_internal
def compute_context_features(
    window: VoxelWindow | None, knn: KnnContext | None, nodes: np.ndarray, output: np.ndarray
) -> None:
    """Write the network inputs of `nodes` to consecutive rows of `output`."""
    if window is not None:
        compute_window_features(window, nodes, output)
    if knn is not None:
        compute_knn_features(knn, nodes, output)


@jit_inline
def prefetch_node(window: VoxelWindow | None, knn: KnnContext | None, order: CodingOrder, index: int) -> None:
    """Prefetch for a node after `index` in `order`, whose access pattern defeats the hardware prefetcher."""
    node = order.nodes[np.uint32(min(index + MAX_BATCH_SIZE, len(order.nodes) - 1))]
    if window is not None:
        prefetch_element(window.cell_indices, node)
    if knn is not None:
        prefetch_element(knn.positions, 16 * node)
        prefetch_element(knn.neighbor_lists, knn.neighbor_lists.shape[2] * node)
        for slot in range(0, min(knn.neighbor_lists.shape[2], 6)):
            earlier_node = order.nodes[np.uint32(min(index + MAX_BATCH_SIZE // 2, len(order.nodes) - 1))]
            prefetch_element(knn.positions, 16 * knn.neighbor_lists[0, np.uint32(earlier_node), slot])


@jit_inline
def get_frame(knn: KnnContext | None, node: int) -> int:
    """Return the index of the frame in which `node` is coded."""
    return IDENTITY_FRAME if knn is None else get_knn_frame(knn, node)


@jit_inline
def update_context(
    window: VoxelWindow | None, knn: KnnContext | None, node: int, node_frame: int, frame_byte: int
) -> int:
    """Make the occupancy of `node` visible to later batches.

    Takes `frame_byte`, the occupancy byte in the frame `node_frame`, and returns it in the identity frame.
    """
    byte = FROM_FRAME[node_frame, frame_byte]
    if window is not None:
        window.child_states[np.uint64(window.cell_indices[node])] = byte
    if knn is not None:
        update_knn_context(knn, node, node_frame, byte)
    return byte


@jit_no_alloc
def collect_training_samples(
    window: VoxelWindow | None,
    knn: KnnContext | None,
    order: CodingOrder,
    occupancy: np.ndarray,
    sample_mask: np.ndarray,
    inputs: np.ndarray,
    targets: np.ndarray,
) -> int:
    """Traverse a partition as the coder does, and store the inputs and targets of sampled nodes.

    Args:
        window: The voxel-window context, or None.
        knn: The k-nearest-neighbor context, or None.
        order: The coding order.
        occupancy: The occupancy byte of each node.
        sample_mask: Whether to sample each node.
        inputs: Receives one row of network inputs for each sample.
        targets: Receives the occupancy byte of each sample, in the frame of its node.

    Returns:
        The number of samples.
    """
    start = count = 0
    while start < len(order.nodes):
        stop = find_batch_end(order, start, MAX_BATCH_SIZE)
        for index in range(start, stop):
            node = order.nodes[index]
            if sample_mask[node]:
                compute_context_features(window, knn, order.nodes[index : index + 1], inputs[count])
                targets[count] = TO_FRAME[get_frame(knn, np.uint32(node)), occupancy[node]]
                count += 1
        for row in order.nodes[start:stop]:
            node_frame = get_frame(knn, np.uint32(row))
            update_context(window, knn, np.uint32(row), node_frame, TO_FRAME[node_frame, occupancy[row]])
        start = stop
    return count
