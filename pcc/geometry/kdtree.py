"""A k-d tree with deterministic tie-breaking: among equidistant points, the lowest row comes first.

SciPy's tree has no such rule, cannot enumerate ties, and is several times slower. Queries are processed in
the leaf order of their own tree, so the result of one query gives the initial search bound of the next.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pcc.jit import jit_inline, jit_no_alloc
from pcc.utils.threads import map_parallel

MAX_TIE_COUNT = 30  # as in pc_error
MAX_DEPTH = 8192  # a split halves a side, and a float64 can be halved about 2,100 times
START, STOP, CHILD, AXIS = range(4)  # node columns; CHILD is the first of two adjacent children, or 0
_LEAF_SIZE = 32
_CHUNK_SIZE = 1 << 15  # points per parallel task
_SIMD_WIDTH = 16  # loops padded to a multiple of this need no scalar remainder
_MAX_SQUARED_DISTANCE = 1e300
_MAX_KEY = np.iinfo(np.int64).max


class KdTree(NamedTuple):
    points: np.ndarray  # (N, 3) float64, in leaf order
    rows: np.ndarray  # (N,) uint32: the input row of each point
    nodes: np.ndarray  # (M, 4) uint32
    boxes: np.ndarray  # (M, 6) float64: the minimum and the maximum corner of each node's points


class Ties(NamedTuple):
    """The nearest point of each query, and a (source, target) pair for every point that ties with it."""

    nearest: np.ndarray
    squared_distances: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    is_exact: np.ndarray  # whether the pair's distance equals the minimum, without the tolerance


def build_tree(xyz: np.ndarray) -> KdTree:
    """Build the tree of the (N, 3) `xyz`, which must be finite and not empty."""
    count = len(xyz)
    points, rows = np.array(xyz, np.float64, order="C"), np.arange(count, dtype=np.uint32)
    # Allocate for the worst case. Pages that are never written use no memory.
    nodes, boxes = np.empty((2 * count, 4), np.uint32), np.empty((2 * count, 6))
    node_count = _build_nodes(KdTree(points, rows, nodes, boxes), np.empty(MAX_DEPTH, np.uint32))
    return KdTree(points, rows, nodes[:node_count].copy(), boxes[:node_count].copy())


def map_chunks_parallel(
    function: Callable[[slice], Any], count: int, chunk_size: int = _CHUNK_SIZE
) -> list[Any]:
    """Call `function` on consecutive slices of a range, in parallel, and return the results in order.

    Args:
        function: Takes a slice.
        count: The length of the range.
        chunk_size: The length of a slice. It does not depend on the thread count, so neither do the results.
    """
    return map_parallel(
        function, [slice(start, min(start + chunk_size, count)) for start in range(0, count, chunk_size)]
    )


def find_nearest_rows(tree: KdTree, queries: KdTree, count: int) -> np.ndarray:
    """Return the (Q, count) uint32 rows of each query's nearest points, nearest first.

    Args:
        tree: The points to search.
        queries: The tree of the query points.
        count: The number of neighbors. The result has fewer columns if `tree` has fewer points.
    """
    table = np.empty((len(queries.rows), min(count, len(tree.rows))), np.uint32)

    def search(chunk: slice) -> None:
        keys, stack = (
            np.empty((2, 2 * (count + _LEAF_SIZE + _SIMD_WIDTH)), np.int64),
            np.empty(MAX_DEPTH, np.uint32),
        )
        row_mask = (1 << len(tree.rows).bit_length()) - 1
        _search_nearest(
            tree, queries.points[chunk], queries.rows[chunk], row_mask, keys[0], keys[1], stack, table
        )

    map_chunks_parallel(search, len(table))
    return table


def find_nearest_ties(tree: KdTree, queries: KdTree, tolerance: float) -> Ties:
    """Return each query's nearest point and up to MAX_TIE_COUNT points that tie with it.

    Args:
        tree: The points to search.
        queries: The tree of the query points.
        tolerance: The excess over the minimum squared distance that still ties. An exact match has no ties.
    """
    nearest, squared_distances = np.empty(len(queries.rows), np.uint32), np.empty(len(queries.rows))

    def search(chunk: slice) -> list[np.ndarray]:
        capacity = (chunk.stop - chunk.start) * MAX_TIE_COUNT
        pairs = [np.empty(capacity, dtype) for dtype in (np.uint32, np.uint32, bool)]
        scratch = np.empty(MAX_TIE_COUNT + _LEAF_SIZE), np.empty(MAX_TIE_COUNT + _LEAF_SIZE, np.uint32)
        stack, ties = np.empty(MAX_DEPTH, np.uint32), Ties(nearest, squared_distances, *pairs)
        pair_count = _search_ties(
            tree, queries.points[chunk], queries.rows[chunk], tolerance, *scratch, stack, ties
        )
        return [column[:pair_count].copy() for column in pairs]

    chunks = map_chunks_parallel(search, len(nearest))
    return Ties(nearest, squared_distances, *map(np.concatenate, zip(*chunks, strict=True)))


@jit_no_alloc
def find_rows_near_box(
    tree: KdTree, box: np.ndarray, radius: float, stack: np.ndarray, rows: np.ndarray
) -> int:
    """Write the rows of the points within `radius` of a box to `rows`, and return their count.

    Args:
        tree: The points to search.
        box: The minimum corner followed by the maximum corner.
        radius: The search radius.
        stack: A uint32 scratch buffer of MAX_DEPTH elements.
        rows: The output, with a capacity of one more than the tree's point count.
    """
    center = ((box[0] + box[3]) / 2, (box[1] + box[4]) / 2, (box[2] + box[5]) / 2)
    search_radius = 1.000001 * (radius + np.sqrt(compute_squared_distance((box[0], box[1], box[2]), center)))
    stack[0], stack_size, count = 0, 1, 0
    while stack_size:
        start, stop, stack_size = _pop_leaf(tree, center, search_radius * search_radius, stack, stack_size)
        for index in range(start, stop):
            rows[count] = tree.rows[index]
            count += _compute_squared_box_distance(box, get_point(tree.points, index)) <= radius * radius
    return count


@jit_inline
def get_point(xyz: np.ndarray, row: int) -> tuple[float, float, float]:
    return xyz[row, 0], xyz[row, 1], xyz[row, 2]


@jit_inline
def compute_squared_distance(a: Any, b: Any) -> float:
    x, y, z = a[0] - b[0], a[1] - b[1], a[2] - b[2]
    return x * x + y * y + z * z


@jit_inline
def _compute_squared_box_distance(box: np.ndarray, point: Any) -> float:
    x, y, z = point
    clamped = min(max(x, box[0]), box[3]), min(max(y, box[1]), box[4]), min(max(z, box[2]), box[5])
    return compute_squared_distance(clamped, point)


@jit_no_alloc
def _build_nodes(tree: KdTree, stack: np.ndarray) -> int:
    """Split each node at the midpoint of its longest side. Return the node count."""
    points, rows, nodes, boxes = tree
    nodes[0, START], nodes[0, STOP], stack[0], stack_size, node_count = 0, len(points), 0, 1, 1
    while stack_size:
        stack_size -= 1
        node = stack[stack_size]
        start, stop = np.uint64(nodes[node, START]), np.uint64(nodes[node, STOP])
        low = high = get_point(points, start)
        for index in range(start, stop):
            x, y, z = get_point(points, index)
            low = min(low[0], x), min(low[1], y), min(low[2], z)
            high = max(high[0], x), max(high[1], y), max(high[2], z)
        axis = 0
        for other_axis in range(3):
            boxes[node, other_axis], boxes[node, 3 + other_axis] = low[other_axis], high[other_axis]
            if high[other_axis] - low[other_axis] > high[axis] - low[axis]:
                axis = other_axis
        nodes[node, CHILD], nodes[node, AXIS] = 0, axis
        if stop - start <= _LEAF_SIZE:
            continue
        split_value, split_index = max(low[axis] / 2 + high[axis] / 2, np.nextafter(low[axis], np.inf)), start
        for index in range(start, stop):  # an unconditional swap is cheaper than a branch
            is_below = points[index, np.uint64(axis)] < split_value
            point, other_point = get_point(points, index), get_point(points, split_index)
            points[index, 0], points[index, 1], points[index, 2] = other_point
            points[split_index, 0], points[split_index, 1], points[split_index, 2] = point
            rows[index], rows[split_index] = rows[split_index], rows[index]
            split_index += np.uint64(is_below)
        if split_index == stop:  # all points coincide
            split_index = (start + stop) >> np.uint64(1)
        nodes[node, CHILD], stack[stack_size], stack[stack_size + 1] = node_count, node_count + 1, node_count
        nodes[node_count, START], nodes[node_count, STOP] = start, split_index
        nodes[node_count + 1, START], nodes[node_count + 1, STOP] = split_index, stop
        stack_size, node_count = stack_size + 2, node_count + 2
    return node_count


@jit_inline
def _pop_leaf(
    tree: KdTree, query: Any, bound: float, stack: np.ndarray, stack_size: int
) -> tuple[Any, Any, int]:
    """Pop a node and descend to its nearest leaf. Return the leaf's index range and the new stack size.

    The range is empty if the node's squared distance from `query` exceeds `bound`.
    """
    nodes, boxes = tree.nodes, tree.boxes
    stack_size -= 1
    node = np.uint64(stack[np.uint64(stack_size)])
    if _compute_squared_box_distance(boxes[node], query) > bound:
        return np.uint64(0), np.uint64(0), stack_size
    while nodes[node, CHILD]:
        first, axis = np.uint64(nodes[node, CHILD]), np.uint64(nodes[node, AXIS])
        second = first + np.uint64(1)
        value = query[0] if axis == 0 else query[1] if axis == 1 else query[2]
        first_gap, second_gap = value - boxes[first, axis + np.uint64(3)], boxes[second, axis] - value
        if first_gap < second_gap:
            node, other, gap = first, second, second_gap
        else:
            node, other, gap = second, first, first_gap
        if gap * gap <= bound:
            stack[np.uint64(stack_size)] = other
            stack_size += 1
    return np.uint64(nodes[node, START]), np.uint64(nodes[node, STOP]), stack_size


@jit_no_alloc
def _search_nearest(
    tree: KdTree, queries: np.ndarray, rows: np.ndarray, row_mask: int,
    keys: np.ndarray, sorted_keys: np.ndarray, stack: np.ndarray, table: np.ndarray,
) -> None:  # fmt: skip
    """A key is a squared distance with the row in its low bits, so one comparison also breaks ties."""
    neighbor_count, initial_bound = table.shape[1], _MAX_SQUARED_DISTANCE
    for query_index in range(len(queries)):
        query, count, attempt_count = get_point(queries, query_index), 0, 0
        while count < neighbor_count:
            bound = np.int64(np.float64(initial_bound).view(np.int64) | row_mask).view(np.float64)
            stack[0], stack_size, count = 0, 1, 0
            while stack_size:
                start, stop, stack_size = _pop_leaf(tree, query, bound, stack, stack_size)
                for index in range(start, stop):
                    squared_distance = compute_squared_distance(get_point(tree.points, index), query)
                    distance_bits = np.float64(squared_distance).view(np.int64) & ~row_mask
                    keys[np.uint64(count)] = distance_bits | tree.rows[index]
                    count += squared_distance <= bound
                if count >= (2 * neighbor_count if stack_size else neighbor_count):
                    _sort_keys(keys, count, sorted_keys)
                    for column in range(neighbor_count):
                        keys[column] = sorted_keys[column]
                    count, bound = (
                        neighbor_count,
                        np.int64(keys[neighbor_count - 1] | row_mask).view(np.float64),
                    )
            attempt_count += 1
            initial_bound = 2 * initial_bound if attempt_count < 3 else _MAX_SQUARED_DISTANCE
        for column in range(neighbor_count):
            table[rows[query_index], column] = keys[column] & row_mask
        initial_bound = 1.35 * bound


@jit_no_alloc
def _sort_keys(keys: np.ndarray, count: int, sorted_keys: np.ndarray) -> None:
    """Sort by counting smaller keys: for so few keys, SIMD comparisons beat mispredicted branches."""
    for index in range(_SIMD_WIDTH):
        keys[np.uint64(count + index)] = _MAX_KEY
    padded_count = (count + _SIMD_WIDTH - 1) & -_SIMD_WIDTH
    for index in range(count):
        key, rank = keys[index], 0
        for other in range(padded_count):
            rank += keys[other] < key
        sorted_keys[np.uint64(rank)] = key


@jit_no_alloc
def _search_ties(
    tree: KdTree, queries: np.ndarray, rows: np.ndarray, tolerance: float,
    distances: np.ndarray, candidates: np.ndarray, stack: np.ndarray, ties: Ties,
) -> int:  # fmt: skip
    """Fill `ties` and return the number of pairs. All distances are squared."""
    pair_count, nearest = 0, np.uint32(0)
    for query_index in range(len(queries)):
        query = get_point(queries, query_index)
        min_distance = compute_squared_distance(get_point(tree.points, nearest), query)
        stack[0], stack_size, count = 0, 1, 0
        while stack_size:
            start, stop, stack_size = _pop_leaf(tree, query, min_distance + tolerance, stack, stack_size)
            leaf_min_distance, leaf_nearest = np.inf, start
            for index in range(start, stop):
                squared_distance = compute_squared_distance(get_point(tree.points, index), query)
                distances[np.uint64(count) + index - start] = squared_distance
                leaf_min_distance, leaf_nearest = (
                    min(leaf_min_distance, squared_distance),
                    index if squared_distance < leaf_min_distance else leaf_nearest,
                )
            if leaf_min_distance == 0:
                distances[0], candidates[0], min_distance, count = 0.0, leaf_nearest, 0.0, 1
                break
            if leaf_min_distance > min_distance + tolerance:
                continue
            for index in range(start, stop):
                candidates[np.uint64(count) + index - start] = index
            min_distance, candidate_count, count = (
                min(min_distance, leaf_min_distance),
                count + np.int64(stop - start),
                0,
            )
            for entry in range(candidate_count):
                squared_distance = distances[entry]
                distances[np.uint64(count)], candidates[np.uint64(count)] = (
                    squared_distance,
                    candidates[entry],
                )
                count += (squared_distance <= min_distance + tolerance) & (
                    (count < MAX_TIE_COUNT - 1) | (squared_distance == min_distance)
                )
            count = min(count, MAX_TIE_COUNT)
        min_row = np.uint32(len(tree.rows))
        for entry in range(count):
            row, is_exact = tree.rows[candidates[entry]], distances[entry] == min_distance
            ties.sources[pair_count], ties.targets[pair_count], ties.is_exact[pair_count] = (
                rows[query_index],
                row,
                is_exact,
            )
            pair_count += 1
            if is_exact & (row < min_row):
                min_row, nearest = row, candidates[entry]
        ties.nearest[rows[query_index]], ties.squared_distances[rows[query_index]] = min_row, min_distance
    return pair_count
