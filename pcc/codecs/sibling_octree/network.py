"""The entropy and refinement networks. The `paper` size is convolutional, and `small` uses linear layers."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from pcc.codecs.sibling_octree.contexts import (
    BASIC_POSITION_CHANNELS,
    EXTENDED_POSITION_CHANNELS,
    WINDOW_SIDE,
)

ANCESTOR_CHANNELS = 32  # of the features that a node passes to its children
_WINDOW_VOXELS = WINDOW_SIDE**3


@dataclass(frozen=True)
class ContextSwitches:
    """Which contexts the entropy network uses."""

    siblings: bool
    neighbors: bool
    ancestors: bool
    surface: bool


def _insert_relus(layers: list[nn.Module]) -> list[nn.Module]:
    """Return `layers` with a ReLU between consecutive ones."""
    return [module for layer in layers for module in (layer, nn.ReLU(inplace=True))][:-1]


def _build_linear_layers(*widths: int) -> list[nn.Module]:
    return _insert_relus([nn.Linear(a, b) for a, b in pairwise(widths)])


def _build_convolutions(*widths: int) -> list[nn.Module]:
    return _insert_relus([nn.Conv3d(a, b, 3) for a, b in pairwise(widths)])


class _PaperSiblings(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Conv3d(1, 16, 3, padding=1), nn.Conv3d(16, 32, 3, padding=1)
        joined = [nn.Conv3d(48, 64, 3, padding=1), nn.Conv3d(64, 128, 4, padding=1), nn.Conv3d(128, 32, 3)]
        self.joined = nn.Sequential(*_insert_relus(list(joined)), nn.Flatten())

    def forward(self, grids: Tensor) -> Tensor:
        first = self.first(grids.view(-1, 1, 4, 4, 4)).relu()
        return self.joined(torch.cat([first, self.second(first).relu()], dim=1))


class EntropyNetwork(nn.Module):
    """Predicts a node's occupancy byte. A context that `switches` disables has no layers."""

    def __init__(self, is_paper_size: bool, switches: ContextSwitches) -> None:
        super().__init__()
        self.switches, position_channels = (
            switches,
            BASIC_POSITION_CHANNELS if is_paper_size else EXTENDED_POSITION_CHANNELS,
        )
        cube = nn.Unflatten(1, (1, *[WINDOW_SIDE] * 3))
        if switches.neighbors or switches.surface:
            stem = (
                [cube, *_build_convolutions(1, 32, 64)]
                if is_paper_size
                else _build_linear_layers(_WINDOW_VOXELS + position_channels, 192)
            )
            self.stem = nn.Sequential(*stem, nn.ReLU(inplace=True))
        if switches.neighbors:
            self.neighbours = nn.Sequential(
                *_build_convolutions(64, 128, 96) if is_paper_size else _build_linear_layers(192, 128, 96),
                nn.Flatten(),
            )
        if switches.ancestors:
            self.to_children = nn.Sequential(
                *_build_linear_layers(96 * switches.neighbors + position_channels, 32, ANCESTOR_CHANNELS)
            )
            self.from_own = nn.Linear(ANCESTOR_CHANNELS, 96)
        if switches.surface:
            self.surface_window = nn.Sequential(
                *_build_convolutions(64, 64, 32) if is_paper_size else _build_linear_layers(192, 32),
                nn.Flatten(),
            )
            self.surface = nn.Sequential(*_build_linear_layers(32 + position_channels, 64, 64, 32))
            self.quadric = nn.Linear(32, 6)
        if switches.siblings:
            self.siblings = (
                _PaperSiblings() if is_paper_size else nn.Sequential(*_build_linear_layers(64, 64, 32))
            )
        head_channels = position_channels + 96 * (switches.neighbors or switches.ancestors)
        head_channels += 32 * (switches.ancestors + switches.surface + switches.siblings)
        self.head = nn.Sequential(*_build_linear_layers(head_channels, *[256] * (4 if is_paper_size else 3)))
        self.is_paper_size = is_paper_size

    def compute_node_features(
        self, windows: Tensor, positions: Tensor
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """Return the features that depend on no other node: its own, those for its children, and surface."""
        stem, neighbor_features, ancestor_features = self._extract_features(windows, positions)
        node_features, surface = [positions], None
        if ancestor_features is not None:
            node_features.append(
                (
                    self.from_own(ancestor_features) + (0 if neighbor_features is None else neighbor_features)
                ).relu()
            )
        elif neighbor_features is not None:
            node_features.append(neighbor_features.relu())
        if self.switches.surface:
            surface = self.surface(torch.cat([self.surface_window(stem), positions], dim=1))
            node_features.append(surface)
        return torch.cat(node_features, dim=1), ancestor_features, surface

    def compute_ancestor_features(self, windows: Tensor, positions: Tensor) -> Tensor | None:
        """Return the features that each node passes to its children, or None without that context."""
        return self._extract_features(windows, positions)[2]

    def forward(self, node_features: Tensor, parent_features: Tensor, siblings: Tensor) -> Tensor:
        """Return the (N, 255) logits of the occupancy bytes 1 to 255. A node is never empty."""
        features = [node_features]
        if self.switches.ancestors:
            features.append(parent_features)
        if self.switches.siblings:
            features.append(self.siblings(siblings))
        return self.head(torch.cat(features, dim=1))[:, 1:]

    def _extract_features(
        self, windows: Tensor, positions: Tensor
    ) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        stem = neighbor_features = ancestor_features = None
        if self.switches.neighbors or self.switches.surface:
            stem = self.stem(windows if self.is_paper_size else torch.cat([windows, positions], dim=1))
        if self.switches.neighbors:
            neighbor_features = self.neighbours(stem)
        if self.switches.ancestors:
            ancestor_features = self.to_children(
                positions if neighbor_features is None else torch.cat([neighbor_features, positions], 1)
            )
        return stem, neighbor_features, ancestor_features


class RefinementNetwork(nn.Module):
    """Predicts (N, 8, 3) offsets from the centers of a leaf's children, in units of the leaf's side."""

    def __init__(self, is_paper_size: bool) -> None:
        super().__init__()
        cube = nn.Unflatten(1, (1, *[WINDOW_SIDE] * 3))
        window = (
            [cube, *_build_convolutions(1, 32, 64, 128, 256), nn.Flatten()]
            if is_paper_size
            else _build_linear_layers(_WINDOW_VOXELS, 48)
        )
        self.window = nn.Sequential(*window)
        widths = (
            (256 + BASIC_POSITION_CHANNELS, 128, 128, 64)
            if is_paper_size
            else (48 + EXTENDED_POSITION_CHANNELS, 64, 64)
        )
        self.offsets = nn.Sequential(*_build_linear_layers(*widths, 24))

    def forward(self, windows: Tensor, positions: Tensor) -> Tensor:
        return self.offsets(torch.cat([self.window(windows), positions], dim=1)).view(-1, 8, 3)
