"""The range image codec as it trains: the same networks and mixture in floats."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pcc.codecs.causal_octree.examples import Examples, concatenate_examples
from pcc.codecs.components.integer_mlp import IntegerMlpCodec
from pcc.codecs.learned import Estimate
from pcc.codecs.range_image.codec import CHANNELS, RangeImageCodec
from pcc.codecs.range_image.examples import TrainingSweep, sample_examples
from pcc.codecs.range_image.features import COMPONENT_COUNT
from pcc.codecs.range_image.mixture import MAX_DEVIATION, MAX_LOG_SCALE, MAX_LOGIT, MIN_LOG_SCALE, SCALE_UNIT
from pcc.utils.threads import map_parallel


def compute_bits(outputs: Tensor, targets: Tensor) -> Tensor:
    """Return each example's code length: the reference of `pcc.codecs.range_image.mixture`.

    Args:
        outputs: (OUTPUT_COUNT, N) outputs of a network.
        targets: (COMPONENT_COUNT + 3, N) transposed targets of `sample_examples`.
    """
    logits, shifts, log_scales = outputs.split(COMPONENT_COUNT)
    anchors, (log_scale, value, max_value) = targets[:COMPONENT_COUNT], targets[COMPONENT_COUNT:]
    weights = torch.softmax(logits.clamp(-MAX_LOGIT, MAX_LOGIT) * math.log(2), dim=0)
    scales = torch.exp2((log_scales + log_scale).clamp(MIN_LOG_SCALE, MAX_LOG_SCALE))
    edges = torch.stack([-0.5 - 1e9 * (value == 0), 0.5 + 1e9 * (value == max_value)])[:, None]
    deviations = (edges + (value - anchors - shifts * (scales + 0.5))) / (scales * SCALE_UNIT)
    magnitudes, signs = deviations.abs().clamp_max(MAX_DEVIATION), deviations.detach().sign()
    tails = (1 + magnitudes * (1 + 2.5 * magnitudes)).square().square().reciprocal() * signs
    masses = (signs[1] - signs[0]) + (tails[0] - tails[1])
    return -torch.log2(0.5 * (weights * masses).sum(0) + 1e-9)


class TrainableRangeImageCodec(IntegerMlpCodec):
    """Takes the settings of `RangeImageCodec`."""

    name = RangeImageCodec.name
    coding_class = RangeImageCodec

    def __init__(self, **settings: Any) -> None:
        super().__init__(settings, CHANNELS, RangeImageCodec(**settings).shapes)

    def sample_examples(
        self, channel: str, sweeps: Sequence[TrainingSweep], count: int, rng: np.random.Generator
    ) -> list[Examples]:
        """Draw about `count` in all, equally from each sweep."""
        is_extended, sweep_count = bool(self.settings[channel]["extended_context"]), len(sweeps)
        return map_parallel(
            lambda sweep, sweep_rng: sample_examples(
                sweep, channel, is_extended, count // sweep_count + 1, sweep_rng
            ),
            sweeps,
            rng.spawn(sweep_count),
        )

    def forward(self, batch: Sequence[TrainingSweep]) -> Estimate:  # type: ignore[override]
        rng, count = np.random.default_rng(0), len(batch) * max(map(len, batch))
        return self.score_examples(
            {
                channel: concatenate_examples(self.sample_examples(channel, batch, count, rng))
                for channel in CHANNELS
            }
        )

    def score_examples(self, examples: dict[str, Examples]) -> Estimate:
        """The rate is the range's bits per point. The intensity's take the place of the distortion."""
        bits = dict.fromkeys(CHANNELS, torch.zeros((), device=self.device))
        for channel, (inputs, targets) in examples.items():
            features, head = (
                self.run_hidden_layers(channel, self.convert_inputs(inputs)),
                getattr(self, channel)[-1],
            )
            transposed_targets = torch.from_numpy(targets).to(self.device).T.contiguous()
            bits[channel] = compute_bits((head.weight @ features.T).float(), transposed_targets).mean()
        return Estimate(bits["range"], bits["intensity"])
