"""Fixed-point evaluation of the networks whose outputs reach an entropy coder.

Weights and layer inputs are rounded to multiples of a power of two and held in float64. Every
product and partial sum is then an integer below 2^53 in those units, so the result is exact in any
order: threads, vector width and fused multiply-adds cannot change a bit. The network keeps its own
`forward`, which between layers may use ReLU, concatenation, indexing and the sum of a few outputs.
"""

from decimal import Decimal
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pcc.entropy.coders import TOTAL_FREQUENCY
from pcc.errors import ModelError
from pcc.sparse import SparseLayer, SparseTensor, set_backend

_INPUT_UNIT = 2.0**12
_INPUT_LIMIT = 2.0**11
_WEIGHT_UNIT = 2.0**14
_SUM_LIMIT = 2.0**50  # leaves three bits for adding outputs together

# The modules of torch.nn that have no parameters, and copy, compare or multiply by a constant.
_BIT_EXACT_MODULES = (
    *(nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.Identity, nn.Flatten, nn.Unflatten, nn.Dropout),
    *(nn.Dropout3d, nn.ReLU, nn.LeakyReLU, nn.Hardtanh, nn.Threshold, nn.MaxPool3d, nn.ConstantPad3d),
    *(nn.ReflectionPad3d, nn.ReplicationPad3d),
)
_WEIGHTED_LAYERS = nn.Linear | nn.Conv3d | SparseLayer

_LOGIT_STEPS = 64
# Decimal's exp is correctly rounded, so this table is identical on every machine.
_EXPONENTIAL = np.array([int(2**30 * (Decimal(-i) / _LOGIT_STEPS).exp()) for i in range(21 * _LOGIT_STEPS)])


def require_fixed_point_layers(network: nn.Module, prefix: str = "") -> None:
    """Raise a ModelError that names the first layer with no fixed-point form.

    `convert_to_fixed_point` checks only the layers with parameters, so that every saved model still loads.

    Args:
        network: The module to check.
        prefix: The path of `network`, for the message.
    """
    for name, layer in network.named_modules(prefix=prefix):
        is_builtin = type(layer).__module__.startswith("torch.nn.") and type(layer) is not nn.Module
        is_bit_exact = isinstance(layer, (*_BIT_EXACT_MODULES, _WEIGHTED_LAYERS)) or (
            isinstance(layer, nn.Upsample) and layer.mode == "nearest"
        )
        if not is_bit_exact and (is_builtin or _has_own_parameters(layer)):
            raise _create_unsupported_layer_error(name, layer)


@torch.no_grad()
def convert_to_fixed_point(network: nn.Module) -> None:
    """Convert `network` in place, irreversibly. It moves to the CPU, since cuDNN may convolve by FFT."""
    network.to("cpu", torch.float64).requires_grad_(False)
    set_backend(network, "reference")
    for name, layer in network.named_modules():
        if not _has_own_parameters(layer):
            if any(isinstance(child, SparseLayer) for child in layer.modules()):
                layer.register_forward_pre_hook(_move_sparse_inputs)  # a skip connection reads them too
            continue
        if not isinstance(layer, _WEIGHTED_LAYERS):
            raise _create_unsupported_layer_error(name, layer)
        weight = (layer.weight * _WEIGHT_UNIT).round()
        output_weights = weight.movedim(-1, 0) if isinstance(layer, SparseLayer) else weight
        max_sums = output_weights.abs().flatten(1).sum(dim=1) * _INPUT_UNIT * _INPUT_LIMIT
        layer.weight.copy_(weight / _WEIGHT_UNIT)
        if layer.bias is not None:
            layer.bias.copy_((layer.bias * _WEIGHT_UNIT).round() / _WEIGHT_UNIT)
            max_sums += layer.bias.abs() * _WEIGHT_UNIT * _INPUT_UNIT
        if not (max_sums < _SUM_LIMIT).all():
            raise ModelError(f"the weights of {name} are too large to evaluate exactly")
        layer.register_forward_pre_hook(_round_input)


def is_fixed_point(values: Tensor) -> bool:
    """Whether `values` are integers, or float64 multiples of a fixed-point layer's output unit."""
    if not values.is_floating_point():
        return True
    scaled = values * (_INPUT_UNIT * _WEIGHT_UNIT if values.dtype == torch.float64 else 1)
    return torch.equal(scaled, scaled.round())


def _has_own_parameters(layer: nn.Module) -> bool:
    return next(layer.parameters(recurse=False), None) is not None


def _create_unsupported_layer_error(name: str, layer: nn.Module) -> ModelError:
    return ModelError(
        f"{name or 'the network'}: {type(layer).__name__} has no fixed-point form, so streams would not "
        "decode on other machines; exact_networks() may hold Linear, Conv3d and sparse layers, with ReLU "
        "or LeakyReLU between them"
    )


def _move_sparse_inputs(layer: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(value.move_to_cpu() if isinstance(value, SparseTensor) else value for value in inputs)


def _round_input(layer: nn.Module, inputs: tuple[Any, ...]) -> Tensor | SparseTensor:
    if isinstance(inputs[0], SparseTensor):
        source = inputs[0].move_to_cpu()
        return SparseTensor(source.level, _round_values(source.features))
    return _round_values(inputs[0])


def _round_values(values: Tensor) -> Tensor:
    values = values.to("cpu", torch.float64).clamp(-_INPUT_LIMIT, _INPUT_LIMIT)
    return values.mul_(_INPUT_UNIT).round_().div_(_INPUT_UNIT)


def compute_softmax_frequencies(logits: Tensor) -> np.ndarray:
    """Convert (rows, symbols) fixed-point `logits` to positive integers that sum to TOTAL_FREQUENCY."""
    distances = (logits.amax(dim=1, keepdim=True) - logits).mul_(_LOGIT_STEPS).round_()
    weights = _EXPONENTIAL[distances.clamp_(max=len(_EXPONENTIAL) - 1).long().numpy()]
    remaining_frequency = TOTAL_FREQUENCY - weights.shape[1]
    frequencies = 1 + (weights * ((remaining_frequency << 30) // weights.sum(axis=1, keepdims=True)) >> 30)
    frequencies[np.arange(len(weights)), weights.argmax(axis=1)] += TOTAL_FREQUENCY - frequencies.sum(axis=1)
    return frequencies
