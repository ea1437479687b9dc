"""`sparse=ocnn`: ocnn's implicit-GEMM Triton kernels, which accept pcc's index tables unchanged."""

import torch
from ocnn.nn.kernels import conv_bwd_implicit_gemm, conv_fwd_implicit_gemm
from torch import Tensor


def gather_matmul(features: Tensor, table: Tensor, weight: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
    """Return out[r] = bias + the sum over k of features[table[r, k]] @ weight[k], rectified if `relu`."""
    dtype = features.dtype
    output = conv_fwd_implicit_gemm(
        features.contiguous(),
        weight.permute(2, 0, 1).to(dtype).contiguous(),
        None if bias is None else bias.to(dtype),
        table,
    )
    return output.relu_() if relu else output


def compute_weight_gradient(features: Tensor, table: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
    """Return the gradients of `gather_matmul` for its weight and bias, given its output `gradient`."""
    features = features.to(gradient.dtype).contiguous()
    weight_template = gradient.new_empty(
        gradient.shape[1], table.shape[1], features.shape[1], dtype=torch.float32
    )
    _, weight_gradient, bias_gradient = conv_bwd_implicit_gemm(
        gradient, features, weight_template, None, table, [False, True, True]
    )
    return weight_gradient.permute(1, 2, 0), bias_gradient
