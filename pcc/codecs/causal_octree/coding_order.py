"""The wavefront order in which the nodes of a level pass through the network in batches."""

from typing import NamedTuple

import numpy as np

from pcc.codecs.causal_octree.node_positions import CELL_CENTER, X, Y, Z
from pcc.jit import jit_alloc, jit_internal
from pcc.jit.simd.int16 import BLOCK_ROWS

MAX_BATCH_SIZE = 32
_MAX_UNPADDED_NODES = 4096  # in a partition of at most this size, a batch never spans two wavefronts


class CodingOrder(NamedTuple):
    """The nodes of a partition, by wavefront. A batch is a run of nodes that do not see each other."""

    nodes: np.ndarray
    wavefront_indices: np.ndarray  # nodes with equal x + 2y + 4z are outside each other's causal window
    min_batch_size: int  # a batch is filled to this size from the next wavefront, for speed


def build_coding_order(nodes: np.ndarray, wavefronts: np.ndarray) -> CodingOrder:
    """Sort `nodes` by their `wavefronts` indices."""
    sorted_nodes, wavefronts = _sort_by_wavefront(nodes, wavefronts)
    return CodingOrder(sorted_nodes, wavefronts, BLOCK_ROWS if len(nodes) > _MAX_UNPADDED_NODES else 1)


@jit_alloc
def compute_knn_wavefronts(
    xyz: np.ndarray, positions: np.ndarray, neighbor_lists: np.ndarray, start: int, stop: int, polar: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Classify the nodes [start, stop) of a k-nearest-neighbor context.

    Args:
        xyz: (N, 3) node coordinates.
        positions: Their position records.
        neighbor_lists: Their Euclidean neighbor lists.
        start: The first node.
        stop: One past the last node.
        polar: Whether to compute each wavefront index in the frame of its node.

    Returns:
        The nodes that have neighbors, their wavefront indices, and the isolated nodes.
    """
    nodes, wavefronts = np.empty(stop - start, np.int32), np.empty(stop - start, np.int64)
    isolated_nodes, count = np.empty(stop - start, np.int32), 0
    for node in range(start, stop):
        if neighbor_lists[node, 0] < 0:
            isolated_nodes[node - start - count] = node
            continue
        a, b, c = xyz[node, 0], xyz[node, 1], xyz[node, 2]
        if polar:
            x, y = abs(positions[node, CELL_CENTER, X]) >> 4, abs(positions[node, CELL_CENTER, Y]) >> 4
            a, b, c = positions[node, CELL_CENTER, Z] >> 4, max(x, y), min(x, y)
        nodes[count], wavefronts[count] = node, a + 2 * b + 4 * c
        count += 1
    return nodes[:count], wavefronts[:count], isolated_nodes[: stop - start - count]


@jit_alloc
def _sort_by_wavefront(nodes: np.ndarray, wavefronts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort. Wavefronts are merged where they far outnumber the nodes."""
    low, high, shift = 1 << 62, -(1 << 62), 0
    for wavefront in wavefronts:
        low, high = min(low, wavefront), max(high, wavefront)
    while high - low >> shift > 2 * len(nodes) + 4096:
        shift += 1
    ends = np.zeros(max(high - low >> shift, 0) + 2 if len(nodes) else 0, np.int32)
    for wavefront in wavefronts:
        ends[np.uint32((wavefront - low >> shift) + 1)] += 1
    for wavefront in range(1, len(ends)):
        ends[wavefront] += ends[wavefront - 1]
    sorted_nodes, ranks = np.empty(len(nodes), np.int32), np.empty(len(nodes), np.int32)
    for index in range(len(nodes)):
        rank = np.uint32(wavefronts[index] - low >> shift)
        sorted_nodes[np.uint32(ends[rank])], ranks[np.uint32(ends[rank])] = nodes[index], rank
        ends[rank] += 1
    return sorted_nodes, ranks


@jit_internal
def find_batch_end(order: CodingOrder, start: int, capacity: int) -> int:
    """Return the end of the batch that begins at index `start` of `order`, at most `capacity` later."""
    limit = min(start + min(capacity, MAX_BATCH_SIZE), len(order.nodes))
    stop = min(start + order.min_batch_size, limit)
    while stop < limit and order.wavefront_indices[stop] == order.wavefront_indices[start]:
        stop += 1
    return stop
