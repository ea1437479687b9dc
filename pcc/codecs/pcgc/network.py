"""PCGCv2's encoder and decoder stages, each with a tiled pass for large clouds."""

import torch
from torch import Tensor, nn

from pcc.sparse import SparseConv, SparseDown, SparseTensor, SparseUp
from pcc.sparse.tiling import split_into_tiles

_UNIT_COUNT = 3
_BRANCH_GAIN = 0.3  # residual branches start small, so that depth does not amplify the activations


class InceptionResidual(nn.Module):
    """The Inception-ResNet (IRN) unit: two branches of half the `channels`, added to the input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        quarter, half = channels // 4, channels // 2
        self.wide = nn.Sequential(
            SparseConv(channels, quarter, relu=True),
            SparseConv(quarter, half, gain=_BRANCH_GAIN),
        )
        self.narrow = nn.Sequential(
            SparseConv(channels, quarter, kernel=1, relu=True),
            SparseConv(quarter, quarter, relu=True),
            SparseConv(quarter, half, kernel=1, gain=_BRANCH_GAIN),
        )

    def forward(self, source: SparseTensor) -> SparseTensor:
        branches = torch.cat([self.wide(source).features, self.narrow(source).features], dim=1)
        return SparseTensor(source.level, branches.add_(source.features))


def _build_residual_units(channels: int) -> nn.Sequential:
    return nn.Sequential(*(InceptionResidual(channels) for _ in range(_UNIT_COUNT)))


class EncoderStage(nn.Module):
    """Halves the resolution: a convolution, a stride-2 convolution and three IRN units."""

    RECEPTIVE_RADIUS = 1 + 2 * _UNIT_COUNT  # in output voxels

    def __init__(self, in_channels: int, hidden_channels: int, out_channels: int) -> None:
        super().__init__()
        self.out_channels = out_channels
        self.conv = SparseConv(in_channels, hidden_channels, relu=True)
        self.down = SparseDown(hidden_channels, out_channels, relu=True)
        self.units = _build_residual_units(out_channels)

    def forward(self, source: SparseTensor) -> SparseTensor:
        return self.units(self.down(self.conv(source)))

    def forward_tiled(self, source: SparseTensor, tile_values: int) -> SparseTensor:
        """Return `forward(source)`, computed in tiles whose widest tensor has about `tile_values` floats."""
        level, max_rows = source.level, tile_values // (4 * self.out_channels)
        if len(level.parent) <= max_rows:
            return self(source)
        features = source.features.new_empty(len(level.parent), self.out_channels)
        for rows, core in split_into_tiles(level.parent, self.RECEPTIVE_RADIUS, max_rows):
            children = level.siblings[rows].flatten()
            features[rows[core]] = self(source.select_rows(children[children >= 0])).features[core]
        return SparseTensor(level.parent, features)


class DecoderStage(nn.Module):
    """Doubles the resolution, and classifies all eight children of every voxel."""

    RECEPTIVE_RADIUS = 1 + _UNIT_COUNT  # in input voxels: 2 + 2 * _UNITS windows at twice the resolution

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.out_channels = out_channels
        self.up = SparseUp(in_channels, out_channels, relu=True)
        self.conv = SparseConv(out_channels, out_channels, relu=True)
        self.units = _build_residual_units(out_channels)
        self.classifier = SparseConv(out_channels, 1, gain=_BRANCH_GAIN)

    def forward(self, source: SparseTensor) -> tuple[SparseTensor, Tensor]:
        """Return the candidate children and their (N,) occupancy logits."""
        candidates = self.units(self.conv(self.up(source)))
        return candidates, self.classifier(candidates).features[:, 0]

    def forward_tiled(
        self, source: SparseTensor, tile_values: int, is_last: bool
    ) -> tuple[SparseTensor, Tensor]:
        """Return `forward(source)`, computed in tiles. With `is_last`, the unused features are dropped."""
        max_rows = tile_values // (8 * self.out_channels)
        if len(source.level) <= max_rows:
            candidates, logits = self(source)
            return SparseTensor(candidates.level, candidates.features[:, : 0 if is_last else None]), logits
        parent_count, channels = len(source.level), 0 if is_last else self.out_channels
        features, logits = (
            source.features.new_empty(parent_count, 8, channels),
            source.features.new_empty(parent_count, 8),
        )
        for rows, core in split_into_tiles(source.level, self.RECEPTIVE_RADIUS, max_rows):
            candidates, tile_logits = self(source.select_rows(rows))
            logits[rows[core]] = tile_logits.view(-1, 8)[core]
            features[rows[core]] = candidates.features.view(len(rows), 8, -1)[core, :, :channels]
        return SparseTensor(source.level.expand_children(), features.flatten(0, 1)), logits.flatten()
