"""The causal octree codec for encoding and decoding: bit-exact, and without torch."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from pcc.bitstream.primitives import ByteReader, encode_length_prefixed, encode_varints
from pcc.codecs.base import Codec, Runtime, Sections
from pcc.codecs.causal_octree.lossy import LevelRefiner, Predictor, count_side_info_bytes
from pcc.codecs.causal_octree.settings import compute_tensor_shapes
from pcc.codecs.causal_octree.traversal import AdaptationConfig, OccupancyModel, OctreeTraversal
from pcc.entropy import binary
from pcc.errors import ModelError, StreamError
from pcc.geometry import octree
from pcc.geometry.grid import GRID_BITS, Grid, Voxels

_MIN_LEVEL_GROWTH = 1.5  # a level is tried only if this multiple of the last level's bytes remains


class CausalOctree(Codec):
    """An octree codec with a fixed-point context model that adapts online, lossless or at a target rate.

    The design is pcc's own and follows no paper; README.md in this directory describes it. For each level,
    from the root, with occupancy bytes o, context features c and probabilities p:

        coded nodes --> c --> MLP --> head --> p --> binary arithmetic coder <--> o   (geometry section)
             ^                 ^       ^                                          |
             |                 +-------+---- RMSprop step after each chunk <------+
             +--------------------------------------------------------------------+

    The levels that do not fit a byte budget are predicted instead:

        known children --> c --> predictor --> logits --> threshold --> voxels
             ^                                   |
             +-- least confident children <------+                                    (refinement section)

    Args:
        contexts: The arguments of `WindowContextBuilder` or of `KnnContextBuilder`.
        widths: The widths of the MLP's hidden layers, multiples of 32.
        adaptation: The fields of `AdaptationConfig`.
        predictor: The predictor's window `size` and hidden `widths`, or None for lossless coding only.
    """

    name = "causal_octree"
    exact = True
    supports_whole_clouds = True
    decodes_bit_exactly = True
    decodes_in_morton_order = True

    def __init__(
        self,
        contexts: dict[str, Any],
        widths: Sequence[int],
        adaptation: dict[str, Any],
        predictor: dict[str, Any] | None,
    ) -> None:
        self.shapes = compute_tensor_shapes(contexts, widths, adaptation, predictor)
        self.contexts, self.adaptation = contexts, AdaptationConfig(**adaptation)
        self.predictor_size, self.meets_rates = predictor and predictor["size"], bool(predictor)
        self.evaluated_node_counts: Counter[str] = Counter()

    def prepare(self, tensors: dict[str, Any], runtime: Runtime) -> None:
        actual = {name: (array.shape, array.dtype) for name, array in tensors.items()}
        if actual != {name: (shape, np.int16) for name, shape in self.shapes.items()}:
            raise ModelError(f"the weights do not fit this {self.name} network")
        occupancy_layers, predictor_layers = (
            [tensors[name].T for name in self.shapes if name.startswith(prefix)]
            for prefix in ("coder", "predictor")
        )
        self.occupancy_model = OccupancyModel(
            self.contexts, self.adaptation, occupancy_layers[:-1], occupancy_layers[-1].T
        )
        self.predictor = Predictor(self.predictor_size, predictor_layers) if self.predictor_size else None

    def encode(self, voxels: Voxels) -> Sections:
        return {"geometry": self._encode_levels(voxels, None)[0]}

    def encode_within(self, voxels: Voxels, budget: int) -> Sections:
        geometry, traversal, remaining_levels = self._encode_levels(voxels, budget)
        if not remaining_levels:
            return {"geometry": geometry}
        refiner = self._create_refiner()
        refinement = refiner.encode(traversal.xyz, remaining_levels, budget - len(geometry))
        self.evaluated_node_counts["predictor"] += refiner.node_count
        return {"geometry": geometry, "refinement": refinement}

    @staticmethod
    def read_voxel_count(sections: Sections) -> int:
        return ByteReader(sections["geometry"]).read_varint()

    @staticmethod
    def read_lossy_level_count(sections: Sections) -> int:
        """Return the number of levels that the decoder predicts."""
        reader = ByteReader(sections["geometry"])
        return [reader.read_varint() for _ in range(3)][-1]

    def decode(self, sections: Sections, grid: Grid) -> np.ndarray:
        reader = ByteReader(sections["geometry"])
        voxel_count, depth, lossy_level_count, substream_count = (reader.read_varint() for _ in range(4))
        if not (lossy_level_count <= depth <= GRID_BITS and 0 < voxel_count <= min(8**depth, 2**31 - 1)):
            raise StreamError(f"the octree declares {voxel_count} voxels in {depth} levels")
        streams = [
            *(reader.read_length_prefixed() for _ in range(substream_count - 1)),
            reader.read_remaining(),
        ]
        traversal = OctreeTraversal(self.occupancy_model, voxel_count, depth, grid.origin, streams)
        with traversal.start_update_threads():
            while traversal.height > lossy_level_count:
                traversal.code_level(occupancy := np.zeros(len(traversal.xyz), np.uint8))
                traversal.descend_level(occupancy)
        self.evaluated_node_counts["coder"] += sum(substream.node_count for substream in traversal.substreams)
        if not lossy_level_count:
            if len(traversal.xyz) != voxel_count:
                raise StreamError(f"the octree does not hold the {voxel_count} voxels that it declares")
            return traversal.xyz
        refiner = self._create_refiner()
        xyz = refiner.decode(traversal.xyz, lossy_level_count, voxel_count, sections["refinement"])
        self.evaluated_node_counts["predictor"] += refiner.node_count
        return xyz

    def estimate_bits(self, voxels: Voxels) -> float:
        """Return the cross-entropy of `voxels` under the adapting model."""
        return sum(
            binary.get_ideal_bits(substream.state)
            for substream in self._encode_levels(voxels, None)[1].substreams
        )

    def get_layer_stats(self) -> list[tuple[str, int, int, int]]:
        """The head uses 8 rows for each node. Adaptation adds one or two matrix products to a layer."""
        occupancy_names = [name for name in self.shapes if name.startswith("coder")]
        adapted_names = occupancy_names[-len(self.adaptation.rates) :]
        layer_stats = []
        for name, (outputs, inputs) in self.shapes.items():
            node_count = self.evaluated_node_counts[name.split(".")[0]]
            product_count = 1 + (name in adapted_names) + (name in adapted_names[1:])
            active_outputs = 8 if name == occupancy_names[-1] else outputs
            mac_count = node_count * product_count * active_outputs * inputs
            layer_stats.append((name.removesuffix(".weight"), outputs * inputs, node_count, mac_count))
        return layer_stats

    def _create_refiner(self) -> LevelRefiner:
        if self.predictor is None:
            raise ModelError("this model has no predictor, so it supports only lossless coding")
        return LevelRefiner(self.predictor)

    def _encode_levels(
        self, voxels: Voxels, budget: int | None
    ) -> tuple[bytes, OctreeTraversal, list[np.ndarray]]:
        """Encode the levels that fit `budget`. Return the section, the traversal and the remaining levels."""
        depth = octree.compute_depth(voxels.xyz)
        levels = octree.build_occupancy_levels(voxels.xyz, depth)
        traversal = OctreeTraversal(self.occupancy_model, len(voxels), depth, voxels.grid.origin, None)

        def pack_section(lossy_level_count: int) -> bytes:
            *others, last = traversal.finish_streams()
            return (
                encode_varints([len(voxels), depth, lossy_level_count, len(others) + 1])
                + b"".join(map(encode_length_prefixed, others))
                + last
            )

        with traversal.start_update_threads():
            data, last_level_bytes = pack_section(depth), 0
            while levels:
                # A surface's levels grow about fourfold, so skip the trial of a level that cannot fit.
                if (
                    budget is not None
                    and len(levels[0]) > 4096
                    and len(data) + _MIN_LEVEL_GROWTH * last_level_bytes > budget
                ):
                    break
                traversal.code_level(levels[0])
                if budget is not None:
                    extended = pack_section(len(levels) - 1)
                    if len(extended) + (count_side_info_bytes(len(levels) - 1) if levels[1:] else 0) > budget:
                        break
                    data, last_level_bytes = extended, len(extended) - len(data)
                if levels[1:]:
                    traversal.descend_level(levels[0])
                del levels[0]
        self.evaluated_node_counts["coder"] += sum(substream.node_count for substream in traversal.substreams)
        return data if levels else pack_section(0), traversal, levels
