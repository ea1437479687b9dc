"""The only module that imports CompressAI, which takes seconds. Only training and estimates load it."""

import warnings
from functools import cache
from unittest.mock import patch

import torch
from torch import Tensor, nn

# CompressAI imports torch-geometric, unused here, which calls torch.jit.script, removed in torch 2.16.
with (
    warnings.catch_warnings(action="ignore", category=FutureWarning),
    patch.object(torch.jit, "script", lambda code: code, create=True),
):
    from compressai.entropy_models import EntropyBottleneck, GaussianConditional


class _Bottleneck(EntropyBottleneck):
    def _logits_cumulative(self, inputs: Tensor, stop_gradient: bool) -> Tensor:
        logits = super()._logits_cumulative(inputs, stop_gradient)
        gate = getattr(self, f"_factor{len(self.filters)}", None)
        return logits if gate is None else logits + torch.tanh(gate) * torch.tanh(logits)


@cache
def get_bottleneck(
    channels: int, filters: tuple[int, ...], gate_count: int, device: torch.device
) -> EntropyBottleneck:
    """Return a shared module for `functional_call`. Its medians stay 0, so it rounds to integers.

    Args:
        channels: The number of latent channels.
        filters: The hidden widths of the cumulative density network.
        gate_count: The number of tanh gates: `len(filters)`, or one more to gate the last layer.
        device: Where the module runs.
    """
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        module = _Bottleneck(channels, filters=filters)
        if gate_count > len(filters):
            module.register_parameter(f"_factor{len(filters)}", nn.Parameter(torch.zeros(channels, 1, 1)))
        return module.requires_grad_(False).to(device)


@cache
def get_gaussian_conditional(device: torch.device) -> GaussianConditional:
    """Return a shared `GaussianConditional` on `device`."""
    with torch.inference_mode(False):
        return GaussianConditional(None).to(device)
