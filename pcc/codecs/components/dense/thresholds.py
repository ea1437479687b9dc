"""Binarization of occupancy. Threshold t selects the voxels whose probability is at least t / 256."""

import numpy as np
from torch import Tensor

from pcc.jit import jit_alloc, jit_cached, jit_internal

FIXED_THRESHOLD = 128
_CANDIDATES_PER_POINT = 4  # the search skips thresholds that select more voxels per input point


def quantize_probabilities(logits: Tensor) -> np.ndarray:
    """Return (N, x, y, z) floor(256 p) as uint8, from (N, 1, x, y, z) logits.

    Each block's most probable voxel gets 255 and so passes every threshold: no block decodes empty.
    """
    flat = logits.float().flatten(1)
    probabilities = (flat.sigmoid() * 256).clamp_(max=255).byte()
    probabilities.scatter_(1, flat.argmax(dim=1, keepdim=True), 255)
    return probabilities.view(len(logits), *logits.shape[-3:]).cpu().numpy()


def select_voxels(probabilities: np.ndarray, threshold: int) -> np.ndarray:
    """Return the (N, 3) voxels of a block whose quantized `probabilities` are at least `threshold`."""
    return np.column_stack(np.unravel_index(np.flatnonzero(probabilities >= threshold), probabilities.shape))


def passes_fixed_threshold(probabilities: np.ndarray) -> bool:
    """Return whether the fixed threshold selects more than the one voxel that every threshold does."""
    return bool(np.count_nonzero(probabilities >= FIXED_THRESHOLD) > 1)


def select_threshold(probabilities: np.ndarray, voxels: np.ndarray, search: bool) -> int:
    """Return the fixed threshold or, if it selects only one voxel, the threshold with the lowest D1 MSE.

    Args:
        probabilities: One block of `quantize_probabilities`.
        voxels: The (N, 3) input voxels of that block.
        search: Whether to search even where the fixed threshold selects several voxels.
    """
    if not search and passes_fixed_threshold(probabilities):
        return FIXED_THRESHOLD
    selected_counts = np.cumsum(np.bincount(probabilities.ravel(), minlength=256)[::-1])[::-1]
    min_threshold = int(np.count_nonzero(selected_counts[:255] > _CANDIDATES_PER_POINT * len(voxels) + 64))
    errors = compute_threshold_errors(probabilities, voxels, min_threshold)
    best = np.flatnonzero(errors == errors.min())
    return int(best[np.abs(best - FIXED_THRESHOLD).argmin()])


def compute_threshold_errors(probabilities: np.ndarray, voxels: np.ndarray, min_threshold: int) -> np.ndarray:
    """Return the (256,) symmetric D1 MSE at each threshold, which is infinite below `min_threshold`.

    Each threshold selects a superset of the next higher one, so one pass over the candidates in descending
    probability gives every error exactly. The reference software builds a k-d tree for each threshold.
    """
    candidates = select_voxels(probabilities, min_threshold)
    candidate_probabilities = probabilities[tuple(candidates.T)]
    order = np.argsort(~candidate_probabilities, kind="stable")
    x, y, z = np.ascontiguousarray(voxels.T, np.float32)
    errors = _accumulate_errors(candidates[order].astype(np.float32), candidate_probabilities[order], x, y, z)
    errors[:min_threshold] = np.inf
    return errors


@jit_cached(nogil=True, fastmath=True)
def _accumulate_errors(
    candidates: np.ndarray, probabilities: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray
) -> np.ndarray:
    errors = np.empty(256)
    backward_errors = np.full(len(x), 1 << 30, np.int32)  # squared distances to the selected voxels
    selected_count, forward_error_sum = 0, 0
    for threshold in range(255, -1, -1):
        while selected_count < len(probabilities) and probabilities[selected_count] >= threshold:
            cx, cy, cz = (
                candidates[selected_count, 0],
                candidates[selected_count, 1],
                candidates[selected_count, 2],
            )
            nearest = np.int32(1 << 30)
            for i in range(len(x)):
                dx, dy, dz = x[i] - cx, y[i] - cy, z[i] - cz
                distance = np.int32(dx * dx + dy * dy + dz * dz)
                backward_errors[i], nearest = min(backward_errors[i], distance), min(nearest, distance)
            forward_error_sum += int(nearest)
            selected_count += 1
        errors[threshold] = max(forward_error_sum / max(selected_count, 1), backward_errors.sum() / len(x))
    return errors


def compute_d1_mse(probabilities: np.ndarray, voxels: np.ndarray, threshold: int) -> float:
    """Return the symmetric D1 MSE between a block's `voxels` and those that `cut` selects."""
    occupied = np.zeros(probabilities.shape, np.bool_)
    occupied[tuple(voxels.T)] = True
    decoded, voxels = select_voxels(probabilities, threshold), np.ascontiguousarray(voxels, np.int64)
    return max(
        _compute_directed_mse(decoded, voxels, occupied),
        _compute_directed_mse(voxels, decoded, probabilities >= threshold),
    )


@jit_alloc
def _compute_directed_mse(queries: np.ndarray, targets: np.ndarray, target_grid: np.ndarray) -> float:
    total = 0
    for row in range(len(queries)):
        x, y, z = queries[row, 0], queries[row, 1], queries[row, 2]
        if not target_grid[x, y, z]:
            total += _find_nearest_squared_distance(x, y, z, targets, target_grid)
    return total / len(queries)


@jit_internal
def _find_nearest_squared_distance(x: int, y: int, z: int, targets: np.ndarray, grid: np.ndarray) -> int:
    """Search the 3x3x3 neighborhood, whose every voxel is nearer than any outside it, then all targets."""
    nearest = 1 << 30
    for i in range(max(x - 1, 0), min(x + 2, grid.shape[0])):
        for j in range(max(y - 1, 0), min(y + 2, grid.shape[1])):
            for k in range(max(z - 1, 0), min(z + 2, grid.shape[2])):
                if grid[i, j, k]:
                    nearest = min(nearest, abs(i - x) + abs(j - y) + abs(k - z))
    if nearest > 3:
        for row in range(len(targets)):
            dx, dy, dz = targets[row, 0] - x, targets[row, 1] - y, targets[row, 2] - z
            nearest = min(nearest, dx * dx + dy * dy + dz * dz)
    return nearest
