"""The losslessly coded levels of an octree, in substreams that threads code in parallel.

The number of substreams depends only on the cloud, so the stream does not depend on the thread count.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from pcc.codecs.causal_octree.contexts import create_context_builder
from pcc.codecs.causal_octree.network import build_network, build_optimizer_state
from pcc.codecs.causal_octree.substream import Substream
from pcc.entropy import binary
from pcc.errors import StreamError
from pcc.geometry import octree
from pcc.geometry.morton import mark_run_starts
from pcc.utils.threads import get_thread_count, map_parallel

_MIN_PARTITIONED_NODES = 8192  # smaller levels are not worth partitioning


@dataclass(frozen=True)
class AdaptationConfig:
    """Online adaptation. The field names are stored keys; conf/codec/causal_octree.yaml gives their ranges.

    Attributes:
        chunk: The update interval, in nodes.
        rates: The learning rates of the last layers, ending with the head.
        boost: The learning rate boost at the start of a level, and its half-life in updates.
        gain: The SNR gain of `apply_rmsprop_step`.
        overlap: Whether updates are asynchronous, one chunk behind.
        lanes: The number of substreams for each `lane_voxels` voxels.
        lane_voxels: See `lanes`.
    """

    chunk: int
    rates: Sequence[float]
    boost: Sequence[int]
    gain: int
    overlap: bool
    lanes: int
    lane_voxels: int


@dataclass(frozen=True)
class OccupancyModel:
    """The context settings and the initial weights of the network that predicts occupancy bytes."""

    contexts: dict[str, Any]
    adaptation: AdaptationConfig
    layers: Sequence[np.ndarray]
    head: np.ndarray


class OctreeTraversal:
    """Encodes or decodes an octree from the root, one level at a time.

    Args:
        model: The occupancy model.
        voxel_count: The number of leaves.
        depth: The number of levels.
        origin: The origin of the grid, which locates the sensor.
        streams: The substreams to decode, or None to encode.
    """

    def __init__(
        self,
        model: OccupancyModel,
        voxel_count: int,
        depth: int,
        origin: tuple[int, int, int],
        streams: list[bytes] | None,
    ) -> None:
        adaptation = model.adaptation
        self.streams, self.voxel_count, self.height = streams, voxel_count, depth
        self.contexts = create_context_builder(model.contexts)
        self.contexts.start_cloud(voxel_count, origin)
        self.level = octree.create_root_level()
        networks = [
            build_network(model.layers, model.head, adaptation.chunk) for _ in range(1 + adaptation.overlap)
        ]
        optimizer = build_optimizer_state(
            model.layers, model.head, adaptation.chunk, adaptation.rates, [*adaptation.boost, adaptation.gain]
        )
        self.substreams = [Substream(networks, optimizer, *self._create_entropy_coder(0))]
        self.max_substream_count = adaptation.lanes * -(-voxel_count // adaptation.lane_voxels)
        self.executor: ThreadPoolExecutor | None = None

    @property
    def xyz(self) -> np.ndarray:
        """The coordinates of the nodes of the current level."""
        return self.level[0]

    @contextmanager
    def start_update_threads(self) -> Iterator["OctreeTraversal"]:
        """Within this context, threads that code no substream run the asynchronous weight updates."""
        with ExitStack() as stack:
            if (idle_thread_count := get_thread_count() - self.max_substream_count) > 0:
                self.executor = stack.enter_context(ThreadPoolExecutor(idle_thread_count))
            yield self

    def code_level(self, occupancy: np.ndarray) -> None:
        """Encode `occupancy`, the bytes of the current level, or decode into it."""
        xyz = self.xyz
        self.contexts.set_level(*self.level, self.height - 1)
        while (count := len(self.substreams)) < self.max_substream_count:
            if len(xyz) < _MIN_PARTITIONED_NODES * max(count // 2, 1):
                break
            self.substreams.append(self.substreams[0].fork_substream(*self._create_entropy_coder(count)))
        boundaries = [_find_next_brick(xyz, len(xyz) * index // count) for index in range(count + 1)]

        def code_substream(substream: Substream, span: tuple[int, int]) -> None:
            substream.code_partition(self.contexts.build_partition(*span), xyz, occupancy, self.executor)

        map_parallel(code_substream, self.substreams, list(pairwise(boundaries)))
        if self.streams is not None:
            for substream in self.substreams:
                binary.check_truncation(substream.state, substream.buffer)

    def descend_level(self, occupancy: np.ndarray) -> None:
        """Advance to the children that `occupancy` describes."""
        self.level, self.height = octree.expand_level(self.xyz, occupancy), self.height - 1
        if len(self.xyz) > self.voxel_count:
            raise StreamError(f"the octree holds more than the {self.voxel_count} voxels that it declares")

    def finish_streams(self) -> list[bytes]:
        """Return each substream as encoded so far. Encoding may continue."""
        return [binary.finish_stream(substream.state, substream.buffer) for substream in self.substreams]

    def _create_entropy_coder(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        if self.streams is None:
            return binary.create_encoder()
        if index >= len(self.streams):
            raise StreamError(
                f"the octree has {len(self.streams)} substreams, but needs at least {index + 1}"
            )
        return binary.create_decoder(self.streams[index])


def _find_next_brick(xyz: np.ndarray, row: int) -> int:
    """Return the first row, at or after `row`, that starts a brick of 8^3 cells."""
    if row in (0, len(xyz)):
        return row
    return row + int(mark_run_starts(xyz[row - 1 : row + 513] >> 3)[1:].argmax())
