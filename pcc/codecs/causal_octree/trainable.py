"""The causal octree codec for training: the same networks in floating point."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from pcc.codecs.causal_octree.codec import CausalOctree
from pcc.codecs.causal_octree.examples import (
    Examples,
    concatenate_examples,
    sample_occupancy_examples,
    sample_predictor_examples,
)
from pcc.codecs.causal_octree.settings import compute_tensor_shapes
from pcc.codecs.components.integer_mlp import IntegerMlpCodec
from pcc.codecs.learned import Estimate
from pcc.geometry.grid import Voxels
from pcc.geometry.morton import WINDOW_CENTER
from pcc.utils.threads import map_parallel

NETWORK_NAMES = ("coder", "predictor")
_OCCUPANCY_BITS = torch.arange(256)[:, None] >> torch.arange(8) & 1
# Decision j uses the head's row 1 b0 ... b(j-1), read as a binary number.
_HEAD_ROWS = torch.stack(
    [(1 << j) + (_OCCUPANCY_BITS[:, :j] << torch.arange(j).flip(0)).sum(1) for j in range(8)], dim=1
)


class TrainableCausalOctree(IntegerMlpCodec):
    """Trains the networks of `CausalOctree`, and takes the same `settings`."""

    name = CausalOctree.name
    coding_class = CausalOctree

    def __init__(self, **settings: Any) -> None:
        super().__init__(settings, NETWORK_NAMES, compute_tensor_shapes(**settings))

    def sample_examples(
        self, network: str, clouds: Sequence[Voxels], count: int, rng: np.random.Generator
    ) -> list[Examples]:
        """Return examples from each cloud, in proportion to its size.

        Args:
            network: One of NETWORK_NAMES.
            clouds: The clouds to sample.
            count: The approximate total number of examples.
            rng: The random generator.
        """
        sample_cloud, setting = (
            (sample_occupancy_examples, self.settings["contexts"])
            if network == "coder"
            else (sample_predictor_examples, self.settings["predictor"]["size"])
        )
        total = sum(map(len, clouds))
        counts = [count * len(cloud) // total + 1 for cloud in clouds]
        return map_parallel(sample_cloud, clouds, [setting] * len(clouds), counts, rng.spawn(len(clouds)))

    def forward(self, batch: Sequence[Voxels]) -> Estimate:
        rng, count = np.random.default_rng(0), 32 * sum(map(len, batch))
        names = [name for name in NETWORK_NAMES if getattr(self, name)]
        return self.score_examples(
            {name: concatenate_examples(self.sample_examples(name, batch, count, rng)) for name in names}
        )

    def score_examples(self, examples: dict[str, Examples]) -> Estimate:
        """Evaluate `examples`, keyed by network name.

        The rate is the occupancy model's cross-entropy in bits per node, and the distortion is the
        predictor's.
        """
        bits = dict.fromkeys(NETWORK_NAMES, torch.zeros((), device=self.device))
        for name, (inputs, targets) in examples.items():
            values, last = self.convert_inputs(inputs), getattr(self, name)[-1]
            features = self.run_hidden_layers(name, values)
            logits, byte = last(features), torch.from_numpy(targets).to(self.device).long()
            if name == "coder":
                rows = _HEAD_ROWS.to(self.device, non_blocking=True)[byte]
                logits, loss_mask = logits.gather(1, rows), rows != 128
            else:
                loss_mask = (
                    values[:, self.settings["predictor"]["size"] ** 3 + 8 * WINDOW_CENTER :][:, :8] == 0
                )
            target_bits = _OCCUPANCY_BITS.to(self.device, non_blocking=True)[byte].float()
            nats = F.binary_cross_entropy_with_logits(
                logits.float(), target_bits, loss_mask.float(), reduction="sum"
            )
            bits[name] = nats / (math.log(2) * len(targets))
        return Estimate(bits["coder"], bits["predictor"])
