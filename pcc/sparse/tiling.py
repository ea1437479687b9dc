"""Split one cloud into overlapping tiles, so that a network's memory does not grow with the cloud."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pcc.geometry.morton import compute_bounds
from pcc.sparse.devices import get_free_bytes
from pcc.sparse.level import Level

# A layer's inputs, outputs and tables take up to about 100 bytes for each value; the rest is headroom.
_FREE_BYTES_PER_VALUE = 192


def get_tile_values(device: torch.device, host_values: int) -> int:
    """Return the maximum size of a tile's largest tensor: `host_values`, or more on a CUDA `device`."""
    if device.type != "cuda":
        return host_values
    return max(get_free_bytes(device) // _FREE_BYTES_PER_VALUE, host_values)


def split_into_tiles(level: Level, halo: int, max_rows: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield (rows, core): the ascending rows of a tile, and the mask of its core.

    The cores partition the level. A network whose receptive field radius is at most `halo` computes the
    same values in a core as it would on the entire cloud.

    Args:
        level: The voxels of one cloud.
        halo: A tile includes every voxel within this distance of its core.
        max_rows: The maximum size of a core.
    """
    xyz = level.get_host_xyz()
    pending = [(np.arange(len(xyz)), np.ones(len(xyz), bool))]
    while pending:
        rows, core = pending.pop()
        if core.sum() <= max_rows:
            yield torch.from_numpy(rows).to(level.xyz.device), torch.from_numpy(core).to(level.xyz.device)
            continue
        points = xyz.take(rows, axis=0)
        low, high = compute_bounds(points[core])
        axis = (high - low).argmax()
        position = points[:, axis]
        split = max(int(np.median(position[core])), low[axis] + 1)
        low_mask, high_mask = position < split + halo, position >= split - halo
        pending.append((rows[high_mask], (core & (position >= split))[high_mask]))
        pending.append((rows[low_mask], (core & (position < split))[low_mask]))
