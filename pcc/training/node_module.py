"""The LightningModule of the causal octree codec, whose batches are octree nodes instead of clouds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from pcc.codecs.causal_octree.examples import Examples
from pcc.codecs.causal_octree.trainable import NETWORK_NAMES, TrainableCausalOctree
from pcc.codecs.learned import Estimate
from pcc.errors import TrainingError
from pcc.training.module import CodecModule
from pcc.utils.threads import map_parallel


class NodeModule(CodecModule):
    """Trains on nodes that are drawn from a periodically refilled pool.

    Args:
        networks: The networks to train: "coder", "predictor" or both.
        nodes: The number of nodes per step.
        pool_nodes: The number of nodes that are sampled from each batch of clouds.
        pool_steps: The number of steps that draw from one pool.
        **settings: The arguments of CodecModule.
    """

    codec: TrainableCausalOctree
    batch_unit = "nodes"

    def __init__(
        self, networks: Sequence[str], nodes: int, pool_nodes: int, pool_steps: int, **settings: Any
    ) -> None:
        super().__init__(**settings)
        self.networks = [name for name in NETWORK_NAMES if name in networks and getattr(self.codec, name)]
        if not self.networks or set(networks) - set(NETWORK_NAMES) or min(nodes, pool_nodes, pool_steps) < 1:
            raise TrainingError(
                "module.networks must name coder or predictor, "
                "and module.nodes, pool_nodes and pool_steps must be at least 1"
            )
        for name in set(NETWORK_NAMES) - set(self.networks):
            getattr(self.codec, name).requires_grad_(False)
        self.nodes, self.pool_nodes, self.pool_steps = nodes, pool_nodes, pool_steps

    def create_training_batches(self, clouds: Dataset) -> Dataset:
        return _NodeBatches(
            clouds, self.codec, self.networks, self.nodes, self.pool_nodes, self.pool_steps, self.seed
        )

    def get_batch_size(self) -> int:
        return self.nodes

    def estimate_batch(self, batch: Any) -> Estimate:
        return self.codec.score_examples(dict(zip(self.networks, batch, strict=True)))


class _NodeBatches(Dataset):
    """One batch of clouds fills a pool that many steps draw from. Batch n depends only on the seed and n."""

    def __init__(
        self,
        clouds: Dataset,
        codec: TrainableCausalOctree,
        networks: list[str],
        nodes: int,
        pool_nodes: int,
        pool_steps: int,
        seed: int,
    ) -> None:
        self.clouds, self.codec, self.networks, self.seed = clouds, codec, networks, seed
        self.nodes, self.pool_nodes, self.pool_steps = nodes, pool_nodes, pool_steps
        self.pool_index, self.pool = -1, list[Examples]()

    def __getitem__(self, index: int) -> list[Examples]:
        pool_index, step = divmod(index, self.pool_steps)
        if pool_index != self.pool_index:
            self._fill_pool(pool_index)
        batch = []
        for inputs, targets in self.pool:
            start = step * self.nodes % len(targets)
            stop = start + self.nodes
            rows = slice(start, stop) if stop <= len(targets) else np.arange(start, stop) % len(targets)
            batch.append(Examples(inputs[rows], targets[rows]))
        return batch

    def _fill_pool(self, index: int) -> None:
        rng, clouds = np.random.default_rng([self.seed, index, 1]), self.clouds[index]
        self.pool_index, self.pool = index, []
        for name in self.networks:
            self.pool.append(
                _shuffle_examples(self.codec.sample_examples(name, clouds, self.pool_nodes, rng), rng)
            )


def _shuffle_examples(chunks: list[Examples], rng: np.random.Generator) -> Examples:
    """Copy each row once, directly to its shuffled index, so that a step only needs a slice."""
    ends = np.cumsum([len(chunk.targets) for chunk in chunks])
    if not (count := ends[-1]):
        raise TrainingError("a batch of clouds has no nodes to learn from; raise data.min_points")
    pool = Examples(*(np.empty_like(column, shape=(count, *column.shape[1:])) for column in chunks[0]))
    destination_rows = np.empty(count, np.intp)
    destination_rows[rng.permutation(count)] = np.arange(count)

    def copy_rows(chunk: Examples, rows: np.ndarray) -> None:
        pool.inputs[rows], pool.targets[rows] = chunk

    map_parallel(copy_rows, chunks, np.split(destination_rows, ends[:-1]))
    return pool
