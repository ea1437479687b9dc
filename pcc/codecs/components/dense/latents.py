"""Entropy models of a block's latents. Arrays have the shape (blocks, channels, x, y, z)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from pcc.entropy.factorized import FactorizedPrior
from pcc.entropy.gaussian import GaussianPrior
from pcc.entropy.prior import as_integers, quantised

_TABLE_BATCH_SIZE = 4  # blocks in one fixed-point hyper-synthesis, whose float64 im2col buffer is large


@dataclass(frozen=True)
class BlockSymbols:
    """The quantized latents of one block."""

    latents: np.ndarray
    hyper_latents: np.ndarray | None = None


class FactorizedBottleneck(nn.Module):
    """Codes latents under a factorized prior (Balle et al., 2018)."""

    stride = 1  # relative to the latents

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.prior = FactorizedPrior(channels, initial_scale=2)

    def forward(self, latents: Tensor) -> Tensor:
        """Return the total estimated bits of `latents`."""
        return self.prior(latents).sum()

    def quantize_latents(self, latents: Tensor) -> list[BlockSymbols]:
        return [BlockSymbols(block[None]) for block in as_integers(latents)]

    def encode(self, blocks: Sequence[BlockSymbols]) -> tuple[bytes, bytes]:
        """Return the bytes of the latents and of the hyper-latents, of which there are none."""
        return self.prior.encode(np.concatenate([block.latents for block in blocks])), b""

    def decode(self, data: bytes, hyper_data: bytes, count: int, side: int) -> np.ndarray:
        """Return the latents of `count` blocks, each with `side` latents per axis."""
        return self.prior.decode(data, count, side, side, side)

    def estimate_bits(self, block: BlockSymbols) -> float:
        """Return the entropy model's estimate for `block`."""
        return float(self(_to_prior_device(self.prior, block.latents)))

    def exact_networks(self) -> list[nn.Module]:
        return []


class Hyperprior(nn.Module):
    """Codes latents under a scale hyperprior (Balle et al., 2018), with the methods of FactorizedBottleneck.

    Args:
        channels: The channel count of the hyper-latents.
        analysis: The hyper-analysis transform.
        synthesis: The hyper-synthesis transform, which outputs standard deviations.
        stride: The total stride of `analysis`.
        absolute: Whether `analysis` takes the magnitudes of the latents, as in ADLPCC.
    """

    def __init__(self, channels: int, analysis: nn.Module, synthesis: nn.Module, stride: int, absolute: bool):
        super().__init__()
        self.analysis, self.synthesis, self.stride, self.absolute = analysis, synthesis, stride, absolute
        self.prior, self.gaussian = FactorizedPrior(channels, initial_scale=2), GaussianPrior()

    def forward(self, latents: Tensor) -> Tensor:
        return self._compute_bits(latents, self._compute_hyper_latents(latents))

    def quantize_latents(self, latents: Tensor) -> list[BlockSymbols]:
        pairs = zip(as_integers(latents), as_integers(self._compute_hyper_latents(latents)), strict=True)
        return [BlockSymbols(block[None], hyper_latents[None]) for block, hyper_latents in pairs]

    def encode(self, blocks: Sequence[BlockSymbols]) -> tuple[bytes, bytes]:
        latents, hyper_latents = (
            np.concatenate(arrays) for arrays in zip(*(vars(block).values() for block in blocks), strict=True)
        )
        table_indices = self._select_tables(hyper_latents)
        return self.gaussian.encode(latents, table_indices), self.prior.encode(hyper_latents)

    def decode(self, data: bytes, hyper_data: bytes, count: int, side: int) -> np.ndarray:
        hyper_latents = self.prior.decode(hyper_data, count, *[side // self.stride] * 3)
        return self.gaussian.decode(data, self._select_tables(hyper_latents))

    def estimate_bits(self, block: BlockSymbols) -> float:
        latents = _to_prior_device(self.prior, block.latents)
        hyper_latents = _to_prior_device(self.prior, block.hyper_latents)
        return float(self._compute_bits(latents, hyper_latents))

    def exact_networks(self) -> list[nn.Module]:
        return [self.synthesis]

    def _compute_bits(self, latents: Tensor, hyper_latents: Tensor) -> Tensor:
        scales = self.synthesis(quantised(hyper_latents, noise=self.training))
        return self.prior(hyper_latents).sum() + self.gaussian(latents, scales).sum()

    def _compute_hyper_latents(self, latents: Tensor) -> Tensor:
        return self.analysis(latents.abs() if self.absolute else latents).float()

    def _select_tables(self, hyper_latents: np.ndarray) -> np.ndarray:
        batches = torch.from_numpy(hyper_latents).split(_TABLE_BATCH_SIZE)
        return np.concatenate([self.gaussian.get_table_indices(self.synthesis(batch)) for batch in batches])


def _to_prior_device(prior: FactorizedPrior, values: np.ndarray | None) -> Tensor:
    return torch.tensor(values, dtype=torch.float32, device=prior.extents.device)
