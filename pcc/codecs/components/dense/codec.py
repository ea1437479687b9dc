"""A codec of independent dense blocks, each coded by the best of one or more autoencoders."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from pcc.bitstream.primitives import ByteReader, encode_length_prefixed, encode_varints
from pcc.codecs.base import Runtime, Sections
from pcc.codecs.causal_octree.shipped import encode_octree
from pcc.codecs.components.dense.autoencoder import STRIDE, Autoencoder
from pcc.codecs.components.dense.blocks import (
    create_occupancy_grids,
    create_training_grids,
    read_blocks,
    split_batches,
    split_blocks,
)
from pcc.codecs.components.dense.latents import BlockSymbols
from pcc.codecs.components.dense.thresholds import compute_d1_mse, select_threshold, select_voxels
from pcc.codecs.components.losses import compute_focal_loss
from pcc.codecs.learned import Estimate, LearnedCodec
from pcc.entropy.adaptive import decode_bytes, encode_bytes
from pcc.entropy.prior import quantised
from pcc.errors import PccError, StreamError
from pcc.geometry.grid import Grid, Voxels
from pcc.utils.threads import map_parallel

BLOCK_SIZES = (32, 64, 128)
# The papers sum the loss over a 64^3 block. Here it is a mean over occupied voxels, times the voxels
# of a flat surface across such a block, so that their weights hold at any crop and batch size.
_NOMINAL_BLOCK_POINTS = 64 * 64


@dataclass(frozen=True)
class BlockDecision:
    """The index of the autoencoder, the threshold and the symbols that code one block."""

    model: int
    threshold: int
    symbols: BlockSymbols


@dataclass(frozen=True)
class CodingPlan:
    """The encoder's decisions for every block of a cloud."""

    blocks: np.ndarray  # (N, 3), in Morton order
    size: int
    decisions: list[BlockDecision]
    extra_sections: Sections = field(default_factory=dict)


class BlockCodec(LearnedCodec):
    """The base of ADLPCC and PCC_GEO_CNN.

    Args:
        models: The autoencoders among which each block selects.
        gamma: The focusing exponent of the focal loss.
        threshold: The default of the encoder option, "fixed" or "search".
        quantiser: The quantization proxy in training, "noise" or "round".
    """

    alignment = max(BLOCK_SIZES)

    def __init__(self, models: Sequence[Autoencoder], gamma: float, threshold: str, quantiser: str) -> None:
        super().__init__()
        if not 0 < len(models) < 256 or quantiser not in ("noise", "round"):
            raise PccError("a codec needs 1 to 255 alpha models, and codec.quantiser must be noise or round")
        self.models: Any = nn.ModuleList(models)
        self.gamma, self.threshold, self.adds_noise = gamma, threshold, quantiser == "noise"

    def forward(self, batch: Sequence[Voxels]) -> Estimate:
        """Run every model on `batch`. They share no weights, so the mean loss trains each independently."""
        blocks = create_training_grids(batch, STRIDE * self.models[0].entropy.stride, self.device)
        point_count, rates, distortions, all_latents = sum(map(len, batch)), [], [], []
        for model in self.models:
            latents = model.analysis(blocks).float()
            logits = model.synthesis(quantised(latents, self.training and self.adds_noise))
            all_latents.append(latents.detach())
            rates.append(model.entropy(latents) / point_count)
            distortions.append(
                compute_focal_loss(logits, blocks > 0, model.alpha, self.gamma).sum() / point_count
            )
        distortion = torch.stack(distortions).mean() * _NOMINAL_BLOCK_POINTS
        min_rate_index = torch.stack(rates).argmin()[None]  # the model nearest to collapse
        return Estimate(torch.stack(rates).mean(), distortion, torch.stack(all_latents)[min_rate_index][0])

    def prepare(self, tensors: dict[str, Any], runtime: Runtime) -> None:
        super().prepare(tensors, runtime)
        if self.device.type == "cpu":
            for model in self.models:
                model.enable_background_skipping()

    def exact_networks(self) -> list[nn.Module]:
        return [network for model in self.models for network in model.entropy.exact_networks()]

    def encode(
        self, voxels: Voxels, threshold: str | None = None, block_size: int = 64, rate_weight: float = 0
    ) -> Sections:
        """Code each block with the model that minimizes D1 MSE + `rate_weight` * bpp.

        Args:
            voxels: The cloud.
            threshold: "fixed" binarizes at probability 0.5, and "search" at each block's best threshold.
            block_size: The side of a block: 32, 64 or 128.
            rate_weight: The Lagrange multiplier of the model selection.
        """
        plan = self._create_plan(voxels, threshold, block_size, rate_weight)
        coded = [
            self.models[model].entropy.encode(
                [decision.symbols for decision in plan.decisions if decision.model == model]
            )
            for model in sorted({decision.model for decision in plan.decisions})
        ]
        sections = _write_layout(plan) | {
            "latents": b"".join(encode_length_prefixed(data) for data, _ in coded)
        }
        if hyper := b"".join(encode_length_prefixed(data) for _, data in coded if data):
            sections["hyper_latents"] = hyper
        return sections

    def estimate_bits(self, voxels: Voxels, **options: Any) -> float:
        plan = self._create_plan(voxels, **options)
        bits = sum(
            self.models[decision.model].entropy.estimate_bits(decision.symbols) for decision in plan.decisions
        )
        return bits + 8 * sum(map(len, _write_layout(plan).values()))

    def decode(self, sections: Sections, grid: Grid) -> np.ndarray:
        blocks, size, models, thresholds = self._read_layout(sections)
        latents = self.decode_latents(sections, models, size)
        voxels: dict[int, np.ndarray] = {}
        for model in np.unique(models).tolist():
            for rows in split_batches(np.flatnonzero(models == model).tolist(), size, self.device):
                probabilities = self.models[model].synthesize_blocks(np.stack([latents[row] for row in rows]))
                selected = map_parallel(select_voxels, list(probabilities), thresholds[rows].tolist())
                voxels.update(zip(rows, selected, strict=True))
        return np.concatenate([block * size + voxels[row] for row, block in enumerate(blocks)])

    def decode_latents(self, sections: Sections, models: np.ndarray, size: int) -> list[np.ndarray]:
        """Return the integer latents of each block of side `size`, given its index in `models`."""
        data, hyper_data = ByteReader(sections["latents"]), ByteReader(sections.get("hyper_latents", b""))
        latents_by_row: dict[int, np.ndarray] = {}
        for model in np.unique(models).tolist():
            rows = np.flatnonzero(models == model).tolist()
            hyper = hyper_data.read_length_prefixed() if hyper_data.remaining else b""
            values = self.models[model].entropy.decode(
                data.read_length_prefixed(), hyper, len(rows), size // STRIDE
            )
            latents_by_row.update(zip(rows, values, strict=True))
        return [latents_by_row[row] for row in range(len(models))]

    def _create_plan(
        self, voxels: Voxels, threshold: str | None = None, block_size: int = 64, rate_weight: float = 0
    ) -> CodingPlan:
        if (threshold := threshold or self.threshold) not in ("fixed", "search"):
            raise PccError(f"threshold must be fixed or search, not {threshold!r}")
        if not (isinstance(block_size, int) and block_size in BLOCK_SIZES):
            raise PccError(f"block_size must be one of {BLOCK_SIZES}, not {block_size!r}")
        if not (isinstance(rate_weight, int | float) and 0 <= rate_weight < math.inf):
            raise PccError(f"rate_weight must be a non-negative number, not {rate_weight!r}")
        return self._plan_blocks(
            *split_blocks(voxels.xyz, block_size), block_size, threshold == "search", rate_weight
        )

    def _plan_blocks(
        self, blocks: np.ndarray, clouds: list[np.ndarray], size: int, search: bool, rate_weight: float
    ) -> CodingPlan:
        decisions = []
        for batch in split_batches(clouds, size, self.device):
            occupancy = create_occupancy_grids(batch, size, self.device)
            trials = [
                self._evaluate_model(index, occupancy, batch, search, rate_weight)
                for index in range(len(self.models))
            ]
            decisions += [min(costs, key=lambda trial: trial[0])[1] for costs in zip(*trials, strict=True)]
        return CodingPlan(blocks, size, decisions)

    def _evaluate_model(
        self,
        index: int,
        occupancy: torch.Tensor,
        clouds: Sequence[np.ndarray],
        search: bool,
        rate_weight: float,
    ) -> list[tuple[float, BlockDecision]]:
        """Return the cost and the coding decisions of each block of a batch under one model."""
        model = self.models[index]
        symbols = model.entropy.quantize_latents(model.analyze_blocks(occupancy))
        probabilities = list(model.synthesize_blocks(np.concatenate([block.latents for block in symbols])))
        thresholds = map_parallel(partial(select_threshold, search=search), probabilities, clouds)
        costs = np.zeros(len(clouds))
        if len(self.models) > 1:
            costs += map_parallel(compute_d1_mse, probabilities, clouds, thresholds)
        if rate_weight:
            costs += [
                rate_weight * model.entropy.estimate_bits(block) / len(cloud)
                for block, cloud in zip(symbols, clouds, strict=True)
            ]
        return [
            (cost, BlockDecision(index, threshold, block))
            for cost, threshold, block in zip(costs, thresholds, symbols, strict=True)
        ]

    def _read_layout(self, sections: Sections) -> tuple[np.ndarray, int, np.ndarray, np.ndarray]:
        """Return the block coordinates, the block size, and the model index and threshold of each block."""
        side_info = ByteReader(sections["side"])
        if (size := side_info.read_varint()) not in BLOCK_SIZES:
            raise StreamError(f"the stream's block size is {size}, not one of {BLOCK_SIZES}")
        blocks = read_blocks(sections["coordinates"], size)
        models = decode_bytes(side_info.read_length_prefixed(), len(blocks))
        thresholds = decode_bytes(side_info.read_length_prefixed(), len(blocks))
        if models.max() >= len(self.models):
            raise StreamError(f"the stream names alpha model {models.max()}, which these weights lack")
        return blocks, size, models, thresholds


def _write_layout(plan: CodingPlan) -> Sections:
    models, thresholds = np.array([(decision.model, decision.threshold) for decision in plan.decisions]).T
    side_info = (
        encode_varints([plan.size])
        + encode_length_prefixed(encode_bytes(models))
        + encode_length_prefixed(encode_bytes(thresholds))
    )
    return {"side": side_info, "coordinates": encode_octree(plan.blocks), **plan.extra_sections}
