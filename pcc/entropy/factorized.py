"""The factorized prior of Ballé et al. (2018): one learned density for each channel."""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from pcc.entropy.coders import FrequencyTable, decode_values, encode_values
from pcc.entropy.prior import EntropyModel

_WIDTHS = (1, 3, 3, 3, 1)
_MAX_MAGNITUDE = 1024  # larger values are always escaped


class FactorizedPrior(EntropyModel):
    """CompressAI evaluates the density. The parameters are held here, so that coding need not import it.

    Args:
        channels: The number of latent channels.
        gate_last: Whether to add PCGCv2's tanh gate to the last layer.
        initial_scale: The approximate width of the density before training.
    """

    learning_rate_scale = 10.0  # a prior that lags behind the latents overestimates their rate

    def __init__(self, channels: int, gate_last: bool = False, initial_scale: float = 8) -> None:
        super().__init__()
        self.channels = channels
        gain = initial_scale ** (-1 / (len(_WIDTHS) - 1))
        self.matrices = nn.ParameterList(
            torch.full((channels, outputs, inputs), math.log(math.expm1(gain / outputs)))
            for inputs, outputs in pairwise(_WIDTHS)
        )
        self.biases = nn.ParameterList(torch.rand(channels, width, 1) - 0.5 for width in _WIDTHS[1:])
        gated_widths = _WIDTHS[1:] if gate_last else _WIDTHS[1:-1]
        self.factors = nn.ParameterList(torch.zeros(channels, width, 1) for width in gated_widths)

    def forward(self, latents: Tensor) -> Tensor:
        """Return the bits of each of (rows, channels, ...) `latents`: noisy in training, else rounded."""
        return -self._compute_likelihood(latents, self.training).log2()

    @torch.no_grad()
    def update_tables(self) -> None:
        values = torch.arange(-_MAX_MAGNITUDE, _MAX_MAGNITUDE + 1.0, device=self.frequencies.device)
        likelihood = self._compute_likelihood(values[:, None].expand(-1, self.channels), noise=False)
        self.store_tables(
            [
                FrequencyTable.from_probabilities(-_MAX_MAGNITUDE, column)
                for column in likelihood.T.cpu().numpy()
            ]
        )

    def encode(self, values: np.ndarray) -> bytes:
        """Encode `values`, (rows, channels, ...) integers."""
        return encode_values(
            [channel.ravel() for channel in values.swapaxes(0, 1)], self.load_tables(), self.coder
        )

    def decode(self, data: bytes, row_count: int, *spatial_shape: int) -> np.ndarray:
        """Decode (row_count, channels, *spatial_shape) integers from `data`."""
        groups = decode_values(
            data, [row_count * math.prod(spatial_shape)] * self.channels, self.load_tables()
        )
        return np.stack([group.reshape(row_count, *spatial_shape) for group in groups], axis=1)

    def _compute_likelihood(self, latents: Tensor, noise: bool) -> Tensor:
        from pcc.entropy.densities import get_bottleneck

        density = get_bottleneck(self.channels, _WIDTHS[1:-1], len(self.factors), latents.device)
        groups = {"_matrix": self.matrices, "_bias": self.biases, "_factor": self.factors}
        parameters = {
            f"{name}{layer}": value for name, group in groups.items() for layer, value in enumerate(group)
        }
        with torch.autocast(latents.device.type, enabled=False):
            return torch.func.functional_call(density, parameters, (latents.float(), noise))[1]
