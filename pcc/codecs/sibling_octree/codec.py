"""The sibling-context octree model's training pass and bitstream."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcc.bitstream.primitives import ByteReader, encode_varints
from pcc.codecs.base import Sections
from pcc.codecs.learned import Estimate, LearnedCodec
from pcc.codecs.sibling_octree.contexts import ContextOctree
from pcc.codecs.sibling_octree.losses import (
    CHILD_CENTERS,
    compute_refinement_loss,
    compute_surface_loss,
    unpack_occupancy,
)
from pcc.codecs.sibling_octree.network import (
    ANCESTOR_CHANNELS,
    ContextSwitches,
    EntropyNetwork,
    RefinementNetwork,
)
from pcc.entropy.coders import RowDecoder, RowEncoder
from pcc.entropy.fixed_point import compute_softmax_frequencies
from pcc.errors import PccError, StreamError
from pcc.geometry.grid import GRID_BITS, Grid, Voxels

_GROUP_SIZE = 4096  # nodes that share the eight octant passes; the stream format depends on it
_REFINER_SAMPLE_STRIDE = 4  # one in this many training nodes also trains the refiner

# Takes a level, rows and their (rows, 255) logits. It codes the rows' occupancy bytes, and returns them.
OccupancyCoder = Callable[[int, np.ndarray, Tensor], np.ndarray]


class SiblingOctree(LearnedCodec):
    """The octree entropy model of Chen, Qian, Wang and Chen.

    "Point Cloud Compression with Sibling Context and Surface Priors", ECCV 2022.

        9^3 window of neighbors --+--> neighbor features ------+
                                  +--> surface features -------+
        parent's features -----------> ancestor features ------+--> MLP --> p(occupancy byte) --> range coder
        earlier siblings' children --> sibling features -------+
        position ----------------------------------------------+

    Args:
        size: "paper" for convolutions, or "small" for linear layers.
        siblings: Whether to use the children of already coded siblings.
        neighbours: Whether to use the window of same-level neighbors.
        ancestors: Whether to use the parent's features.
        surface: Whether to use the quadric surface prior.
        level_models: The number of entropy networks. All but one serve one of the finest levels each.
        refiner: Whether to train the refinement network.
        surface_weight: The weight of the surface loss.
        training_nodes: The number of nodes that are sampled from each batch.
    """

    name = "sibling_octree"
    exact = True

    def __init__(
        self,
        size: str = "small",
        siblings: bool = True,
        neighbours: bool = True,
        ancestors: bool = True,
        surface: bool = True,
        level_models: int = 1,
        refiner: bool = True,
        surface_weight: float = 0.2,
        training_nodes: int = 2048,
    ) -> None:
        super().__init__()
        if size not in ("small", "paper") or not 1 <= level_models <= GRID_BITS or training_nodes < 1:
            raise PccError(
                "codec.size must be small or paper, level_models from 1 to 32, and training_nodes positive"
            )
        self.is_paper_size, self.surface_weight, self.training_nodes = (
            size == "paper",
            surface_weight,
            training_nodes,
        )
        self.switches = ContextSwitches(siblings, neighbours, ancestors, surface)
        self.levels: Any = nn.ModuleList(
            EntropyNetwork(self.is_paper_size, self.switches) for _ in range(level_models)
        )
        self.refiner = RefinementNetwork(self.is_paper_size) if refiner else None
        self._batch_size = 128 if self.is_paper_size else 1024  # nodes per network call, to bound memory

    def forward(self, batch: Sequence[Voxels]) -> Estimate:
        """Estimate the rate from `training_nodes` nodes, sampled uniformly from the batch's octrees."""
        trees = [ContextOctree.from_voxels(voxels.xyz, voxels.grid) for voxels in batch]
        levels = [(tree, level) for tree in trees for level in range(tree.depth)]
        starts = np.cumsum([0] + [len(tree.get_xyz(level)) for tree, level in levels])
        sampled_rows = torch.randint(int(starts[-1]), (self.training_nodes,)).numpy()
        groups = defaultdict(list)  # by the networks of the node and of its parent
        for (tree, level), start, stop in zip(levels, starts, starts[1:], strict=False):
            if len(rows := np.sort(sampled_rows[(start <= sampled_rows) & (sampled_rows < stop)]) - start):
                networks = self._select_network(tree, level), self._select_network(tree, level - 1)
                groups[networks].append(self._collect_examples(tree, level, rows))
        losses = []
        for networks, examples in groups.items():
            tensors = [self._to_tensor(np.concatenate(arrays)) for arrays in zip(*examples, strict=True)]
            losses.append(self._compute_losses(*networks, *tensors))
        nats, surface, refinement = torch.stack(losses).sum(dim=0) / len(sampled_rows)
        bpp = nats / math.log(2) * int(starts[-1]) / sum(map(len, batch))
        # The paper's loss is in nats per node; this puts the other terms in the same units as bpp.
        auxiliary = (self.surface_weight * surface + refinement) * (bpp / nats.clamp_min(1e-6)).detach()
        logs = {
            "nats_per_node": nats.detach(),
            "surface": surface.detach(),
            "refinement": refinement.detach(),
        }
        return Estimate(bpp, auxiliary, logs=logs)

    def exact_networks(self) -> list[nn.Module]:
        return [self.levels] if self.refiner is None else [self.levels, self.refiner]

    def encode(self, voxels: Voxels) -> Sections:
        tree, encoder = ContextOctree.from_voxels(voxels.xyz, voxels.grid), RowEncoder()

        def encode_rows(level: int, rows: np.ndarray, logits: Tensor) -> np.ndarray:
            encoder.encode(tree.get_occupancy(level)[rows] - 1, compute_softmax_frequencies(logits))
            return tree.get_occupancy(level)[rows]

        self._traverse_octree(tree.depth, voxels.grid, len(voxels), encode_rows)
        return {"geometry": encode_varints([len(voxels), tree.depth]) + encoder.finish()}

    def decode(self, sections: Sections, grid: Grid, refine: bool = False) -> np.ndarray:
        """Decode the voxels. `refine` replaces each by its most probable children, displaced, at no rate."""
        if refine and self.refiner is None:
            raise PccError("this model has no refiner; train one with codec.refiner=true")
        reader = ByteReader(sections["geometry"])
        count, depth = reader.read_varint(), reader.read_varint()
        if not 1 <= depth <= GRID_BITS:
            raise StreamError(f"the octree declares {depth} levels")
        decoder = RowDecoder(reader.read_remaining())
        tree, parent_features = self._traverse_octree(
            depth, grid, count, lambda _, __, logits: decoder.decode(compute_softmax_frequencies(logits)) + 1
        )
        return self._refine_voxels(tree, parent_features) if refine else tree.get_xyz(depth)

    def estimate_bits(self, voxels: Voxels, **options: Any) -> float:
        tree, nats = ContextOctree.from_voxels(voxels.xyz, voxels.grid), []

        def accumulate_nats(level: int, rows: np.ndarray, logits: Tensor) -> np.ndarray:
            occupancy = tree.get_occupancy(level)[rows]
            nats.append(
                float(F.cross_entropy(logits, self._to_tensor(occupancy).long() - 1, reduction="sum"))
            )
            return occupancy

        self._traverse_octree(tree.depth, voxels.grid, len(voxels), accumulate_nats)
        return sum(nats) / math.log(2)

    def _traverse_octree(
        self, depth: int, grid: Grid, count: int, code_occupancy: OccupancyCoder
    ) -> tuple[ContextOctree, Tensor]:
        """Build the tree in decoding order. Also return the ancestor features of the leaves' parents."""
        tree, parent_features = ContextOctree(depth, grid), self._to_tensor(np.zeros((1, ANCESTOR_CHANNELS)))
        for level in range(depth):
            network, node_count = self._select_network(tree, level), len(tree.get_xyz(level))
            occupancy, ancestor_features = (
                np.zeros(node_count, np.uint8),
                parent_features.new_zeros(node_count, ANCESTOR_CHANNELS),
            )
            for group in _split_rows(node_count, _GROUP_SIZE):
                node_features = self._compute_group_features(tree, level, group, ancestor_features)
                octants = tree.compute_octants(level, group)
                for octant in np.unique(octants):
                    rows = group[octants == octant]
                    logits = [
                        network(
                            node_features[batch_rows - group[0]],
                            parent_features[tree.get_parent_rows(level)[batch_rows]],
                            self._to_tensor(tree.gather_siblings(level, batch_rows, occupancy)),
                        )
                        for batch_rows in (
                            rows[subset] for subset in _split_rows(len(rows), self._batch_size)
                        )
                    ]
                    occupancy[rows] = code_occupancy(level, rows, torch.cat(logits))
            tree.append_level(occupancy)
            parent_features, child_count = ancestor_features, len(tree.get_xyz(level + 1))
            if child_count > count or (level + 1 == depth and child_count < count):
                raise StreamError(f"the octree does not hold the {count} voxels that it declares")
        return tree, parent_features

    def _compute_group_features(
        self, tree: ContextOctree, level: int, rows: np.ndarray, ancestor_features: Tensor
    ) -> Tensor:
        features = []
        for batch_rows in (rows[subset] for subset in _split_rows(len(rows), self._batch_size)):
            node_features, batch_ancestor_features, _ = self._select_network(
                tree, level
            ).compute_node_features(*map(self._to_tensor, self._gather_inputs(tree, level, batch_rows)))
            features.append(node_features)
            if batch_ancestor_features is not None:
                ancestor_features[batch_rows] = batch_ancestor_features
        return torch.cat(features)

    def _refine_voxels(self, tree: ContextOctree, parent_features: Tensor) -> np.ndarray:
        assert self.refiner is not None
        level, network, points = tree.depth, self._select_network(tree, tree.depth), []
        for rows in _split_rows(len(tree.get_xyz(level)), self._batch_size):
            windows, positions = map(self._to_tensor, self._gather_inputs(tree, level, rows))
            node_features = network.compute_node_features(windows, positions)[0]
            children = unpack_occupancy(
                _predict_occupancy(network, node_features, parent_features[tree.get_parent_rows(level)[rows]])
            ).numpy()
            refined_xyz = (
                tree.get_xyz(level)[rows, None] + CHILD_CENTERS + self.refiner(windows, positions).numpy()
            )
            points.append(refined_xyz[children])
        return np.concatenate(points)

    def _collect_examples(self, tree: ContextOctree, level: int, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        occupancy = tree.get_occupancy(level)
        parent_inputs = self._gather_inputs(tree, max(level - 1, 0), tree.get_parent_rows(level)[rows])
        has_parent = np.full((len(rows), 1), level > 0)
        return (
            *self._gather_inputs(tree, level, rows),
            *parent_inputs,
            has_parent,
            tree.gather_siblings(level, rows, occupancy),
            occupancy[rows],
        )

    def _compute_losses(
        self, network: EntropyNetwork, parent_network: EntropyNetwork, *examples: Tensor
    ) -> Tensor:
        """Return the cross-entropy, surface loss and refinement loss, each summed over the nodes."""
        windows, positions, parent_windows, parent_positions, has_parent, siblings, occupancy = examples
        occupancy = occupancy.long()
        with torch.no_grad():
            batch_ancestor_features = parent_network.compute_ancestor_features(
                parent_windows, parent_positions
            )
        parent_features = (
            has_parent if batch_ancestor_features is None else batch_ancestor_features * has_parent
        )
        node_features, _, surface = network.compute_node_features(windows, positions)
        nats = F.cross_entropy(
            network(node_features, parent_features, siblings).float(), occupancy - 1, reduction="sum"
        )
        surface_loss_sum = refinement = nats.new_zeros(())
        if surface is not None:
            surface_loss_sum = compute_surface_loss(network.quadric(surface.relu()), windows).sum()
        if self.refiner is not None:
            subset = slice(None, None, _REFINER_SAMPLE_STRIDE)
            offsets = self.refiner(windows[subset], positions[subset])
            predicted = _predict_occupancy(network, node_features[subset], parent_features[subset])
            refinement = compute_refinement_loss(offsets, predicted, occupancy[subset]) * len(occupancy)
        return torch.stack([nats, surface_loss_sum, refinement])

    def _select_network(self, tree: ContextOctree, level: int) -> EntropyNetwork:
        """Networks are indexed from the leaves, and the last one serves all coarser levels."""
        return self.levels[min(max(tree.depth - 1 - level, 0), len(self.levels) - 1)]

    def _gather_inputs(
        self, tree: ContextOctree, level: int, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return tree.gather_windows(level, rows), tree.compute_position_features(
            level, rows, extended=not self.is_paper_size
        )

    def _to_tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.levels[0].head[0].weight)


@torch.no_grad()
def _predict_occupancy(network: EntropyNetwork, node_features: Tensor, parent_features: Tensor) -> Tensor:
    """Return each node's most probable occupancy byte when no sibling is known."""
    return (
        network(node_features, parent_features, node_features.new_zeros(len(node_features), 64)).argmax(dim=1)
        + 1
    )


def _split_rows(count: int, length: int) -> Iterator[np.ndarray]:
    return (np.arange(start, min(start + length, count)) for start in range(0, count, length))
