"""Training examples, computed by the same kernels as the network's inputs during coding."""

from typing import Any, NamedTuple

import numpy as np

from pcc.codecs.causal_octree.contexts import (
    WindowContextBuilder,
    collect_training_samples,
    create_context_builder,
)
from pcc.codecs.causal_octree.lossy import get_density_class
from pcc.codecs.causal_octree.voxel_context import (
    ALL_CELL_COUNT,
    build_window,
    compute_window_features,
    count_window_inputs,
)
from pcc.geometry import octree
from pcc.geometry.grid import Voxels

_PREDICTED_LEVEL_COUNT = 3
_UNCONDITIONED_FRACTION = 0.45  # of the predictor's levels, in which no child is known


class Examples(NamedTuple):
    inputs: np.ndarray  # (N, inputs) int16
    targets: np.ndarray  # (N,) occupancy bytes


def sample_occupancy_examples(
    voxels: Voxels, settings: dict[str, Any], count: int, rng: np.random.Generator
) -> Examples:
    """Sample nodes uniformly from all levels, for the occupancy model.

    Args:
        voxels: The cloud.
        settings: The `contexts` entry of the model's settings.
        count: The expected number of examples.
        rng: The random generator.
    """
    depth, contexts = octree.compute_depth(voxels.xyz), create_context_builder(settings)
    contexts.start_cloud(len(voxels), voxels.grid.origin)
    levels = octree.build_occupancy_levels(voxels.xyz, depth)
    sample_fraction = count / max(sum(map(len, levels)), 1)
    level, batches = octree.create_root_level(), [_allocate_examples(0, contexts.input_count)]
    for height, occupancy in zip(reversed(range(depth)), levels, strict=True):
        sample_mask = rng.random(len(occupancy)) < sample_fraction
        if isinstance(contexts, WindowContextBuilder):
            sample_mask &= _compute_interior_mask(level[0], depth - height - 1)
        contexts.set_level(*level, height)
        window, knn, order, _ = contexts.build_partition(0, len(occupancy))
        # The feature kernels write past the last row.
        buffers = _allocate_examples(int(sample_mask.sum()) + 1, contexts.input_count)
        sample_count = collect_training_samples(window, knn, order, occupancy, sample_mask, *buffers)
        batches.append(Examples(buffers.inputs[:sample_count], buffers.targets[:sample_count]))
        if height:
            level = octree.expand_level(level[0], occupancy)
    return concatenate_examples(batches)


def sample_predictor_examples(voxels: Voxels, size: int, count: int, rng: np.random.Generator) -> Examples:
    """Sample nodes from the finest levels, with a random fraction of all children known.

    Coarser levels are oversampled, since their errors are larger.

    Args:
        voxels: The cloud.
        size: The side of the predictor's window.
        count: The approximate number of examples.
        rng: The random generator.
    """
    depth, xyz = octree.compute_depth(voxels.xyz), voxels.xyz
    batches = [_allocate_examples(0, count_window_inputs(size, ALL_CELL_COUNT))]
    for height in range(min(depth, _PREDICTED_LEVEL_COUNT)):
        child_count, (xyz, occupancy) = len(xyz), octree.compute_parents(xyz)
        window = build_window(xyz, size, ALL_CELL_COUNT, height, get_density_class(len(xyz), child_count))
        if rng.random() > _UNCONDITIONED_FRACTION:
            known_mask = rng.random(8 * len(xyz)) < np.exp(rng.uniform(np.log(0.03), np.log(0.7)))
            mask = np.packbits(known_mask, bitorder="little").astype(np.uint16)
            window.child_states[window.cell_indices] = (occupancy & mask) | (~occupancy & mask) << 8
        sample_mask = rng.random(len(xyz)) < count * 0.6 * 0.4**height / len(xyz)
        nodes = np.flatnonzero(sample_mask & _compute_interior_mask(xyz, depth - height - 1)).astype(np.int32)
        batches.append(buffers := _allocate_examples(len(nodes), batches[0].inputs.shape[1]))
        compute_window_features(window, nodes, buffers.inputs.reshape(-1))
        buffers.targets[:] = occupancy[nodes]
    return concatenate_examples(batches)


def concatenate_examples(batches: list[Examples]) -> Examples:
    """Concatenate `batches`, of which there must be at least one."""
    return Examples(*(np.concatenate(column) for column in zip(*batches, strict=True)))


def _allocate_examples(count: int, input_count: int) -> Examples:
    return Examples(np.empty((count, input_count), np.int16), np.empty(count, np.uint8))


def _compute_interior_mask(xyz: np.ndarray, bit_depth: int) -> np.ndarray:
    """Exclude the nodes near a crop's faces, whose contexts are truncated."""
    is_interior = (xyz >= 2) & (xyz < (1 << bit_depth) - 2)
    return is_interior[:, 0] & is_interior[:, 1] & is_interior[:, 2]
