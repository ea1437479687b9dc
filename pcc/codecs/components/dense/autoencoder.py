"""The transforms and entropy model of one dense model, applied to batches of blocks."""

import numpy as np
import torch
from torch import Tensor, nn

from pcc.codecs.components.dense.latents import FactorizedBottleneck, Hyperprior
from pcc.codecs.components.dense.layers import ConvLayer, Tanh
from pcc.codecs.components.dense.thresholds import quantize_probabilities
from pcc.errors import PccError

STRIDE = 8  # from voxels to latents
_BACKGROUND_SIDE = 40  # voxels, enough for one latent whose receptive field includes no padding


class Autoencoder(nn.Module):
    """Analysis transform, synthesis transform and entropy model, trained at one focal-loss `alpha`."""

    def __init__(
        self,
        analysis: nn.Module,
        synthesis: nn.Module,
        entropy: FactorizedBottleneck | Hyperprior,
        alpha: float,
    ):
        super().__init__()
        if not 0 < alpha < 1:
            raise PccError(f"the focal loss's alpha must be between 0 and 1, not {alpha}")
        self.analysis, self.synthesis, self.entropy, self.alpha = analysis, synthesis, entropy, alpha
        self._primed_shapes: set[torch.Size] | None = None  # None evaluates the layers densely

    def enable_background_skipping(self) -> None:
        """Evaluate only where a block differs from empty space. It needs a CPU and constant weights."""
        self._primed_shapes = set()
        for layer in (*self.analysis.modules(), *self.synthesis.modules()):
            if isinstance(layer, ConvLayer):
                layer.backgrounds = {}
            elif isinstance(layer, Tanh):
                layer.vectorized = True

    def analyze_blocks(self, blocks: Tensor) -> Tensor:
        """Return the (N, channels, x, y, z) latents of (N, 1, x, y, z) occupancy grids."""
        if self._primed_shapes is None:
            return self.analysis(blocks)
        if self._register_shape(blocks[:1].shape):
            self.analysis(torch.zeros_like(blocks[:1]))
        return torch.cat([self.analysis(block) for block in blocks.split(1)])

    def synthesize_blocks(self, latents: np.ndarray) -> np.ndarray:
        """Return the (N, x, y, z) quantized occupancy probabilities of integer latents."""
        inputs = torch.from_numpy(latents).to(next(self.synthesis.parameters()).device, torch.float32)
        if self._primed_shapes is None:
            return quantize_probabilities(self.synthesis(inputs))
        if self._register_shape(inputs[:1].shape):
            empty = self.analysis(torch.zeros(1, 1, *[_BACKGROUND_SIDE] * 3)).round()
            center = empty.shape[-1] // 2
            self.synthesis(empty[:, :, center, center, center, None, None, None].expand_as(inputs[:1]))
        return np.concatenate([quantize_probabilities(self.synthesis(block)) for block in inputs.split(1)])

    def _register_shape(self, shape: torch.Size) -> bool:
        """Return whether the layers have yet to see empty space at this input shape."""
        assert self._primed_shapes is not None
        is_new = shape not in self._primed_shapes
        self._primed_shapes.add(shape)
        return is_new
