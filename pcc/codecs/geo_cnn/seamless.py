"""Block-wise evaluation of version 1, with the result of one unbounded dense grid.

Each block is computed from a margin of its neighbors instead of padding. Far from any point the
latents take one constant value, the background, so only the blocks that differ from it are coded.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from pcc.codecs.components.dense.autoencoder import STRIDE
from pcc.codecs.components.dense.blocks import check_block_count, create_occupancy_grids, split_batches
from pcc.entropy.prior import as_integers
from pcc.geometry.morton import WINDOW, morton_unique

# The receptive field of stride-2 kernels of 9, 5 and 5 beyond a block: in voxels, then in latents.
_LEADING_MARGIN, _TRAILING_MARGIN = 9, 16
_LATENT_MARGIN = 2

Block = tuple[int, ...]
Analysis = Callable[[Tensor], Tensor]


def compute_background(analysis: Analysis, device: torch.device) -> np.ndarray:
    """Return the (1, channels, 1, 1, 1) rounded latents of empty space."""
    return as_integers(
        analysis(
            create_occupancy_grids(
                [np.empty((0, 3), np.int64)], _LEADING_MARGIN + STRIDE + _TRAILING_MARGIN, device
            )
        )
    )


def analyze_with_margins(
    analysis: Analysis, clouds: dict[Block, np.ndarray], size: int, device: torch.device
) -> Iterator[tuple[Block, np.ndarray]]:
    """Yield each block whose receptive field contains a voxel, in Morton order, with its rounded latents.

    Args:
        analysis: The unpadded analysis transform.
        clouds: The local voxels of each occupied block. Block coordinates must be at least 1.
        size: The side of a block.
        device: The device of `analysis`.
    """
    side = _LEADING_MARGIN + size + _TRAILING_MARGIN
    candidates = morton_unique((np.array(list(clouds))[:, None] + WINDOW).reshape(-1, 3))
    input_voxels = {}
    for block in map(tuple, candidates.tolist()):
        xyz = np.concatenate(
            [voxels + offset * size + _LEADING_MARGIN for offset, voxels in _iterate_neighbors(clouds, block)]
        )
        inside = (xyz >= 0) & (xyz < side)
        if len(xyz := xyz[inside[:, 0] & inside[:, 1] & inside[:, 2]]):
            input_voxels[block] = xyz.astype(np.int32)
            check_block_count(len(input_voxels), size)
    for batch in split_batches(list(input_voxels), side, device):
        latents = as_integers(
            analysis(create_occupancy_grids([input_voxels[block] for block in batch], side, device))
        )
        yield from zip(batch, latents[:, None], strict=True)


def gather_with_margin(
    latents: dict[Block, np.ndarray], block: Block, background_latents: np.ndarray
) -> np.ndarray:
    """Return the (1, channels, x, y, z) latents of `block`, with the margin that the synthesis reads."""
    side = latents[block].shape[-1]
    neighborhood = np.tile(background_latents, (1, 1, 3 * side, 3 * side, 3 * side))
    for offset, values in _iterate_neighbors(latents, block):
        x, y, z = (slice(start, start + side) for start in (offset + 1) * side)
        neighborhood[..., x, y, z] = values
    window = slice(side - _LATENT_MARGIN, 2 * side + _LATENT_MARGIN)
    return neighborhood[..., window, window, window]


def extract_densest_window(
    latents: dict[Block, np.ndarray], block: Block, background_latents: np.ndarray, voxels: np.ndarray
) -> np.ndarray:
    """Return the latents that synthesize the 8^3 voxels of `block` that hold the most of `voxels`."""
    shape = latents[block].shape[2:]
    densest = np.bincount(np.ravel_multi_index(tuple((voxels // STRIDE).T), shape)).argmax()
    x, y, z = (slice(start, start + 2 * _LATENT_MARGIN + 1) for start in np.unravel_index(densest, shape))
    return gather_with_margin(latents, block, background_latents)[..., x, y, z]


def _iterate_neighbors(
    blocks: dict[Block, np.ndarray], block: Block
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for offset, neighbor in zip(WINDOW, map(tuple, (WINDOW + block).tolist()), strict=True):
        if neighbor in blocks:
            yield offset, blocks[neighbor]
