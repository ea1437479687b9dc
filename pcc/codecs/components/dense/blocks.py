"""Partitioning of voxels into cubic blocks, and conversion of blocks to dense occupancy grids."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from pcc.codecs.causal_octree.shipped import decode_octree
from pcc.errors import PccError, StreamError
from pcc.geometry.grid import Voxels
from pcc.geometry.morton import mark_run_starts

MAX_VOXELS = 1 << 32  # in all blocks together: 16,384 blocks of 64^3, which is minutes of work
_CPU_BATCH_VOXELS = 1 << 21
_MAX_DEVICE_BATCH_VOXELS = 1 << 23  # larger batches are no faster
_DEVICE_BYTES_PER_VOXEL = 1024  # activations and cuDNN workspace of the widest network, with headroom


def split_blocks(xyz: np.ndarray, size: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the coordinates of the occupied blocks in Morton order, and the local voxels of each.

    Args:
        xyz: (N, 3) voxels in Morton order.
        size: The side of a block, a power of two.
    """
    starts = np.flatnonzero(mark_run_starts(xyz // size))
    check_block_count(len(starts), size)
    return xyz[starts] // size, np.split(xyz % size, starts[1:])


def split_batches[T](blocks: Sequence[T], side: int, device: torch.device) -> Iterator[Sequence[T]]:
    """Yield consecutive batches of blocks of `side`^3 voxels, sized on CUDA by the free memory."""
    voxel_count = _CPU_BATCH_VOXELS
    if device.type == "cuda":
        cached_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free_bytes = torch.cuda.mem_get_info(device)[0] + cached_bytes
        voxel_count = min(free_bytes // _DEVICE_BYTES_PER_VOXEL, _MAX_DEVICE_BATCH_VOXELS)
    batch_size = max(voxel_count // side**3, 1)
    return (blocks[start : start + batch_size] for start in range(0, len(blocks), batch_size))


def check_block_count(count: int, size: int) -> None:
    """Raise PccError if `count` blocks of `size`^3 voxels exceed MAX_VOXELS."""
    if count * size**3 > MAX_VOXELS:
        raise PccError(
            f"the cloud needs {count} blocks of {size}^3, and the limit is {MAX_VOXELS // size**3}; "
            "use a larger step (--step), or a sparse codec"
        )


def read_blocks(data: bytes, size: int) -> np.ndarray:
    """Decode the coordinates of blocks of `size`^3 voxels from `data`, and validate their count."""
    blocks = decode_octree(data)
    if not 0 < len(blocks) * size**3 <= MAX_VOXELS:
        raise StreamError(f"the stream declares {len(blocks)} blocks of {size}^3")
    return blocks


def create_occupancy_grids(clouds: Sequence[np.ndarray], size: int, device: torch.device) -> Tensor:
    """Return the (len(clouds), 1, size, size, size) binary float grids of (N, 3) voxel arrays."""
    flat_indices = [
        ((index * size + xyz[:, 0]) * size + xyz[:, 1]) * size + xyz[:, 2] for index, xyz in enumerate(clouds)
    ]
    grids = torch.zeros(len(clouds) * size**3, device=device)
    grids.index_fill_(
        0, torch.from_numpy(np.concatenate(flat_indices)).to(device, non_blocking=True).long(), 1
    )
    return grids.view(len(clouds), 1, size, size, size)


def create_training_grids(batch: Sequence[Voxels], multiple: int, device: torch.device) -> Tensor:
    """Return the occupancy grids of `batch`, whose side is the smallest sufficient multiple of `multiple`."""
    side = -(-max(int(voxels.xyz.max()) + 1 for voxels in batch) // multiple) * multiple
    if side > 256:
        raise PccError(
            f"a dense codec trains on crops of at most 256 voxels per side (data.crop_size), not {side}"
        )
    return create_occupancy_grids([voxels.xyz for voxels in batch], side, device)
