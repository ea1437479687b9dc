"""A batch of voxel sets at one scale, and the row tables that all layers at that scale share."""

from collections.abc import Sequence
from functools import cache, cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pcc.geometry.morton import OCTANTS, WINDOW_CENTER, WINDOW_OCTANT, WINDOW_PARENT
from pcc.sparse import devices
from pcc.sparse.cpu import build_neighbor_table
from pcc.sparse.devices import upload_array
from pcc.sparse.hierarchy import find_neighbors, find_parents

# Up to this size, the host finds neighbors sooner than it could launch the kernels for every coarser scale.
_MAX_HOST_NEIGHBOR_ROWS = 1 << 14


class Level:
    """The voxels of a batch at one scale. In every table, -1 means that there is no voxel.

    Args:
        xyz: (N, 3) voxels of consecutive clouds, each in Morton order.
        sizes: The row count of each cloud.
    """

    def __init__(self, xyz: Tensor, sizes: Sequence[int]) -> None:
        self.xyz = xyz  # (N, 3) non-negative int64, in units of this level's voxels
        self.sizes = list(sizes)  # rows of each cloud
        self.cache: dict[Any, Any] = {}  # data that back ends derive from this level
        self._host_xyz: np.ndarray | None = None  # `xyz` on the host, where it is known without a transfer

    @classmethod
    def of(cls, clouds: Sequence[np.ndarray], device: torch.device | str = "cpu") -> "Level":
        """Batch `clouds`, (N, 3) arrays of distinct voxels in Morton order, on `device`."""
        return cls._from_host(np.concatenate(clouds), [len(cloud) for cloud in clouds], torch.device(device))

    @classmethod
    def _from_host(cls, xyz: np.ndarray, sizes: Sequence[int], device: torch.device) -> "Level":
        level = cls(upload_array(xyz, device), sizes)
        level._host_xyz = xyz
        return level

    def __len__(self) -> int:
        return len(self.xyz)

    def get_host_xyz(self) -> np.ndarray:
        """`xyz` as an array. A level from `of` and its parents return it without waiting for the device."""
        return self.xyz.cpu().numpy() if self._host_xyz is None else self._host_xyz

    def move_to_cpu(self) -> "Level":
        """This level if it is on the CPU, else a copy there, which is made once."""
        if not self.xyz.is_cpu and "cpu" not in self.cache:
            self.cache["cpu"] = Level(torch.from_numpy(self.get_host_xyz()), self.sizes)
        return self.cache.get("cpu", self)

    @property
    def parent(self) -> "Level":
        """The distinct floor(xyz / 2)."""
        return self._parent_and_slots[0]

    @property
    def slots(self) -> Tensor:
        """(N,) 8 * parent row + octant."""
        return self._parent_and_slots[1]

    @cached_property
    def _bounds(self) -> Tensor:
        """(clouds + 1,) the row at which each cloud starts, and the last one ends."""
        return upload_array([0, *accumulate(self.sizes)], self.xyz.device)

    @cached_property
    def _parent_and_slots(self) -> tuple["Level", Tensor]:
        """Computed on the host, which must know the parent's sizes and would otherwise wait for them."""
        parent_xyz, parent_sizes, slots = find_parents(self.get_host_xyz(), self.sizes)
        return self._from_host(parent_xyz, parent_sizes, self.xyz.device), upload_array(
            slots, self.xyz.device
        )

    @cached_property
    def rows(self) -> Tensor:
        """(N, 1) int32: the table of a pointwise layer."""
        return torch.arange(len(self), dtype=torch.int32, device=self.xyz.device)[:, None]

    @cached_property
    def siblings(self) -> Tensor:
        """(parent rows, 8) int32: the rows of this level under each parent."""
        table = self.rows.new_full((len(self.parent) * 8,), -1)
        table[self.slots] = self.rows[:, 0]
        return table.view(-1, 8)

    @cached_property
    def parents(self) -> Tensor:
        """(N, 8) int32: the parent's row in the column of the voxel's octant. `siblings` transposed."""
        table = self.rows.new_full((len(self), 8), -1)
        return table.scatter_(1, (self.slots & 7)[:, None], (self.slots >> 3).int()[:, None])

    @cached_property
    def neighbors(self) -> Tensor:
        """(N, 27) int32: the rows in each voxel's window, x varying fastest."""
        on_accelerator = devices.is_accelerator(self.xyz)
        if on_accelerator and self._host_xyz is not None and len(self) <= _MAX_HOST_NEIGHBOR_ROWS:
            return upload_array(find_neighbors(self._host_xyz, self.sizes), self.xyz.device)
        if max(self.sizes) <= 1:
            table = self.rows.new_full((len(self), 27), -1)
            table[:, WINDOW_CENTER] = self.rows[:, 0]
            return table
        derive = build_neighbor_table_reference if on_accelerator else build_neighbor_table
        return derive(self.parent.neighbors, self.siblings, self.slots)

    def expand_children(self) -> "Level":
        """Return all eight children of every voxel."""
        octants = _get_constants(self.xyz.device)[0]
        level = Level((2 * self.xyz[:, None] + octants).view(-1, 3), [8 * size for size in self.sizes])
        level._parent_and_slots = self, torch.arange(len(level), device=self.xyz.device)
        return level

    def select_rows(self, rows: Tensor) -> "Level":
        """Return the voxels with the indices `rows`, which must be ascending."""
        return Level(self.xyz.index_select(0, rows), torch.searchsorted(rows, self._bounds).diff().tolist())

    def prune_rows(self, keep: Tensor) -> tuple["Level", Tensor]:
        """Return the voxels that the (N,) mask `keep` selects, and their rows, with one synchronization."""
        if not devices.is_accelerator(keep):
            rows = keep.nonzero()[:, 0]
            return self.select_rows(rows), rows
        ranks = torch.constant_pad_nd(keep.cumsum(0), (1, 0))  # the number of selected rows before each row
        sizes = ranks[self._bounds].diff().tolist()
        rows = torch.searchsorted(ranks[1:], torch.arange(1, sum(sizes) + 1, device=keep.device))
        level = Level(self.xyz[rows], sizes)
        if "neighbors" in vars(self):  # renumbering is cheaper than deriving them again
            new_rows = torch.constant_pad_nd(torch.where(keep, ranks[:-1], -1).int(), (0, 1), -1)
            level.neighbors = new_rows[self.neighbors[rows]]
        return level, rows

    def top(self, scores: Tensor, counts: Sequence[int]) -> Tensor:
        """Return the mask of each cloud's top-k rows. Ties are resolved in favor of the earlier row.

        Args:
            scores: (N,) values to rank.
            counts: The k of each cloud.
        """
        keep = torch.zeros_like(scores, dtype=torch.bool)
        if devices.is_accelerator(scores):
            # Two sorts, since the loop below would synchronize with the device for every cloud.
            order = scores.argsort(descending=True, stable=True)
            clouds, by_cloud = (torch.searchsorted(self._bounds, order, right=True) - 1).sort(stable=True)
            ends = self._bounds[:-1] + upload_array(list(counts), scores.device)
            return keep.index_copy_(0, order[by_cloud], self.rows[:, 0] < ends[clouds])
        for cloud_mask, cloud, count in zip(
            keep.split(self.sizes), scores.split(self.sizes), counts, strict=True
        ):
            if count >= len(cloud):
                cloud_mask[:] = True
            elif count > 0:
                threshold = cloud.kthvalue(len(cloud) - count + 1).values
                cloud_mask[:] = cloud > threshold
                cloud_mask[(cloud == threshold).nonzero()[: count - int(cloud_mask.sum()), 0]] = True
        return keep


def build_neighbor_table_reference(parent_neighbors: Tensor, siblings: Tensor, slots: Tensor) -> Tensor:
    """The plain torch equivalent of `cpu.build_neighbor_table`, for any device."""
    _, window_parent, window_octant = _get_constants(slots.device)
    octants = slots & 7
    rows = parent_neighbors[(slots >> 3)[:, None], window_parent[octants]]
    return siblings[rows, window_octant[octants]].masked_fill_(rows < 0, -1)


@cache
def _get_constants(device: torch.device) -> tuple[Tensor, ...]:
    """OCTANTS, WINDOW_PARENT and WINDOW_OCTANT on `device`. The copy blocks, so any stream may read them."""
    with torch.inference_mode(False):
        return tuple(torch.tensor(table, device=device) for table in (OCTANTS, WINDOW_PARENT, WINDOW_OCTANT))
