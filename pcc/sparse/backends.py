"""The back ends that compute a sparse convolution. All return the same rows in the same order."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, Literal

import torch
from torch import Tensor

from pcc.errors import PccError
from pcc.sparse import cpu, devices, fused
from pcc.sparse.level import Level

ConvolutionType = Literal["point", "window", "down", "up"]
# The signature of `convolve_reference`.
Backend = Callable[[ConvolutionType, Level, Tensor, Tensor, Tensor, bool], Tensor]


BACKEND_NAMES = ("auto", "reference", "fused", "triton", "ocnn", "minkowski")
CUDA_DEFAULT = "fused"  # what `auto` runs on CUDA


@cache
def load_backend(name: str) -> Backend:
    """Import and return the back end `name`, one of BACKEND_NAMES. Raises PccError if it is unavailable."""
    try:
        match name:
            case "auto":
                return convolve_auto
            case "reference":
                return convolve_reference
            case "fused":
                return partial(_convolve_with, fused.convolve_features)
            case "triton":
                return _wrap_kernels(import_module("pcc.sparse.triton_kernels"))
            case "ocnn":
                return _wrap_kernels(import_module("pcc.sparse.ocnn"))
            case "minkowski":
                return import_module("pcc.sparse.minkowski").convolve
    except ImportError as error:
        raise PccError(
            f"sparse={name} needs {error.name}, which is not installed (docs/sparse.md)"
        ) from error
    raise PccError(f"unknown sparse back end {name!r}; choose one of {', '.join(BACKEND_NAMES)}")


def get_index_table(convolution_type: ConvolutionType, level: Level) -> Tensor:
    """Return (output rows, offsets) input row indices, or -1, for a `convolution_type` layer on `level`."""
    return getattr(
        level, {"point": "rows", "window": "neighbors", "down": "siblings", "up": "parents"}[convolution_type]
    )


def convolve_reference(
    convolution_type: ConvolutionType,
    level: Level,
    features: Tensor,
    weight: Tensor,
    bias: Tensor,
    relu: bool,
) -> Tensor:
    """Convolve in plain torch, on any device and dtype: one gather, product and scatter for each offset.

    Args:
        convolution_type: The type of the layer.
        level: The finer of the layer's input and output levels.
        features: (input rows, input channels).
        weight: (offsets, input channels, output channels).
        bias: (output channels,).
        relu: Whether to apply a ReLU to the result.
    """
    table = get_index_table(convolution_type, level)
    if ("pairs", convolution_type) not in level.cache:
        targets = [(column >= 0).nonzero()[:, 0] for column in table.T]
        level.cache["pairs", convolution_type] = [
            (rows, table[rows, offset]) for offset, rows in enumerate(targets)
        ]
    output = bias.repeat(len(table), 1)
    for (targets, sources), matrix in zip(level.cache["pairs", convolution_type], weight, strict=True):
        output.index_add_(0, targets, (features.index_select(0, sources) @ matrix).to(output.dtype))
    return output.relu() if relu else output


def convolve_auto(
    convolution_type: ConvolutionType,
    level: Level,
    features: Tensor,
    weight: Tensor,
    bias: Tensor,
    relu: bool,
) -> Tensor:
    """Convolve on the fastest back end for the device and dtype. See `convolve_reference`."""
    if devices.is_accelerator(features):
        backend = load_backend(CUDA_DEFAULT if _supports_triton(features.device, weight.dtype) else "fused")
    elif features.dtype == weight.dtype == torch.float32:
        backend = _convolve_on_cpu
    else:
        backend = convolve_reference
    return backend(convolution_type, level, features, weight, bias, relu)


@cache
def _supports_triton(device: torch.device, dtype: torch.dtype) -> bool:
    """TF32 and bfloat16 products need compute capability 8.0."""
    if device.type != "cuda" or dtype == torch.float64 or find_spec("triton") is None:
        return False
    return torch.version.hip is None and torch.cuda.get_device_capability(device) >= (8, 0)


def _convolve_with(
    convolve: Callable[..., Tensor],
    convolution_type: ConvolutionType,
    level: Level,
    features: Tensor,
    weight: Tensor,
    bias: Tensor,
    relu: bool,
) -> Tensor:
    """Run `convolve`, which supports every convolution type except `up`."""
    if convolution_type != "up":
        return convolve(features, weight, bias, convolution_type, level, relu)
    # One wide pointwise product writes all eight children of a row.
    wide_weight = weight.transpose(0, 1).flatten(1)[None]
    return convolve(features, wide_weight, bias.repeat(8), "point", level.parent, relu).reshape(-1, len(bias))


def _wrap_kernels(kernels: ModuleType, autocast: bool = True) -> Backend:
    """A back end from the `gather_matmul` and `compute_weight_gradient` of `kernels`."""

    def convolve(
        features: Tensor,
        weight: Tensor,
        bias: Tensor,
        convolution_type: ConvolutionType,
        level: Level,
        relu: bool,
    ) -> Tensor:
        features = devices.apply_autocast(features) if autocast else features
        return _Convolution.apply(features, weight, bias, kernels, convolution_type, level, relu)

    return partial(_convolve_with, convolve)


_convolve_on_cpu = _wrap_kernels(cpu, autocast=False)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weight: Tensor,
        bias: Tensor,
        kernels: ModuleType,
        convolution_type: ConvolutionType,
        level: Level,
        relu: bool,
    ) -> Tensor:
        output = kernels.gather_matmul(features, get_index_table(convolution_type, level), weight, bias, relu)
        ctx.save_for_backward(features, weight, output if relu else None)
        ctx.layer = kernels, convolution_type, level
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, activations = ctx.saved_tensors
        kernels, convolution_type, level = ctx.layer
        if activations is not None:
            gradient = torch.ops.aten.threshold_backward(gradient, activations, 0)
        gradient = gradient.contiguous()
        table = get_index_table(convolution_type, level)
        weight_gradient, bias_gradient = kernels.compute_weight_gradient(features, table, gradient)
        feature_gradient = None
        if ctx.needs_input_grad[0]:
            # A window is symmetric, so its transposed table is itself with the offsets reversed.
            table, weight = (level.parents, weight) if convolution_type == "down" else (table, weight.flip(0))
            feature_gradient = kernels.gather_matmul(gradient, table, weight.transpose(1, 2), None, False)
        return feature_gradient, weight_gradient, bias_gradient, None, None, None, None
