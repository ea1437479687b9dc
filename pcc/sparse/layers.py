"""Sparse layers. Weights are (offsets, in, out) with x varying fastest, as in MinkowskiEngine."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pcc.sparse.backends import Backend, ConvolutionType, get_index_table, load_backend
from pcc.sparse.level import Level


@dataclass(frozen=True)
class SparseTensor:
    """One row of `features` for each voxel of `level`."""

    level: Level
    features: Tensor  # (len(level), channels)

    def pruned(self, keep: Tensor) -> "SparseTensor":
        """Return the rows that the (N,) mask `keep` selects, in the same order."""
        level, rows = self.level.prune_rows(keep)
        return SparseTensor(level, self.features.index_select(0, rows))

    def select_rows(self, rows: Tensor) -> "SparseTensor":
        """Return the rows with the indices `rows`, which must be ascending."""
        return SparseTensor(self.level.select_rows(rows), self.features.index_select(0, rows))

    def select_children(self, level: Level) -> "SparseTensor":
        """From the output of `SparseUp` on `level.parent`, select the voxels of `level`."""
        if len(self.level) != 8 * len(level.parent):
            raise ValueError(
                f"expected 8 rows for each of {len(level.parent)} parents, not {len(self.level)}"
            )
        if self.features.is_cpu:  # as it is after a fixed-point layer, wherever `level` is
            level = level.move_to_cpu()
        return SparseTensor(level, self.features.index_select(0, level.slots))

    def move_to_cpu(self) -> "SparseTensor":
        return SparseTensor(self.level.move_to_cpu(), self.features.cpu())


class SparseLayer(nn.Module):
    """The base class of sparse convolutions.

    Args:
        convolution_type: "point", "window", "down" or "up".
        inputs: The number of input channels.
        outputs: The number of output channels.
        relu: Whether to apply a ReLU, which a back end can fuse into the convolution.
        gain: A factor on the standard deviation of the initial weights.
    """

    def __init__(
        self, convolution_type: ConvolutionType, inputs: int, outputs: int, relu: bool, gain: float
    ) -> None:
        super().__init__()
        self.convolution_type, self.relu = convolution_type, relu
        self.backend: Backend = load_backend("auto")
        # On a surface about half of a window is occupied, and a child has one parent.
        offset_count, active_offset_count = {
            "point": (1, 1),
            "window": (27, 16),
            "down": (8, 4),
            "up": (8, 1),
        }[convolution_type]
        deviation = gain * math.sqrt((2 if relu else 1) / (active_offset_count * inputs))
        self.weight = nn.Parameter(torch.randn(offset_count, inputs, outputs) * deviation)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def _convolve(self, features: Tensor, level: Level) -> Tensor:
        """`level` is the finer of the layer's two scales."""
        if len(level) == 0:
            return features.new_zeros(0, len(self.bias))
        return self.backend(self.convolution_type, level, features, self.weight, self.bias, self.relu)

    def macs(self, source: SparseTensor) -> int:
        """The profiler's hook: count the multiply-accumulates on `source`, over occupied voxel pairs."""
        row_count = len(source.level)
        pair_count = (
            8 * row_count
            if self.convolution_type == "up"
            else int((get_index_table(self.convolution_type, source.level) >= 0).sum())
        )
        return pair_count * self.weight[0].numel()


class SparseConv(SparseLayer):
    """A stride-1 submanifold convolution: out(p) = b + sum of in(p + d) W[d], on the input's voxels.

    Args:
        inputs: The number of input channels.
        outputs: The number of output channels.
        kernel: The kernel size, 1 or 3.
        relu: Whether to apply a ReLU, which a back end can fuse into the convolution.
        gain: A factor on the standard deviation of the initial weights.
    """

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, relu: bool = False, gain: float = 1):
        if kernel not in (1, 3):
            raise ValueError(f"the kernel size must be 1 or 3, not {kernel}")
        super().__init__("window" if kernel == 3 else "point", inputs, outputs, relu, gain)

    def forward(self, source: SparseTensor) -> SparseTensor:
        return SparseTensor(source.level, self._convolve(source.features, source.level))


class SparseDown(SparseLayer):
    """A convolution with stride 2 and kernel size 2: out(q) = b + sum of in(2q + d) W[d].

    Args:
        inputs: The number of input channels.
        outputs: The number of output channels.
        relu: Whether to apply a ReLU, which a back end can fuse into the convolution.
        gain: A factor on the standard deviation of the initial weights.
    """

    def __init__(self, inputs: int, outputs: int, relu: bool = False, gain: float = 1):
        super().__init__("down", inputs, outputs, relu, gain)

    def forward(self, source: SparseTensor) -> SparseTensor:
        return SparseTensor(source.level.parent, self._convolve(source.features, source.level))


class SparseUp(SparseLayer):
    """A generative transposed convolution with stride 2: out(2q + d) = b + in(q) W[d] for all eight d.

    Args:
        inputs: The number of input channels.
        outputs: The number of output channels.
        relu: Whether to apply a ReLU, which a back end can fuse into the convolution.
        gain: A factor on the standard deviation of the initial weights.
    """

    def __init__(self, inputs: int, outputs: int, relu: bool = False, gain: float = 1):
        super().__init__("up", inputs, outputs, relu, gain)

    def forward(self, source: SparseTensor) -> SparseTensor:
        children = source.level.expand_children()
        return SparseTensor(children, self._convolve(source.features, children))


def set_backend(network: nn.Module, name: str) -> None:
    """Run every sparse layer of `network` on the back end `name`, one of `backends.BACKEND_NAMES`."""
    backend = load_backend(name)
    for layer in network.modules():
        if isinstance(layer, SparseLayer):
            layer.backend = backend
