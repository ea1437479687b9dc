"""Observe the ATen operations that a codec runs, and count the multiply-accumulates of each."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

# By operation: the index of the left factor among its arguments.
_MATRIX_PRODUCTS = {"mm": 0, "bmm": 0, "mv": 0, "dot": 0, "vdot": 0, "_int_mm": 0, "_scaled_mm": 0} | {
    "addmm": 1,
    "baddbmm": 1,
    "addmv": 1,
    "_addmm_activation": 1,
}
_PRODUCT_NAME = re.compile(
    r"mm$|matmul|conv(olution|\d|_)|attention|transformer|rnn|lstm|gru|linear$|dist(_forward)?$|^_?linalg_|^_fft_"
)


class OperationObserver(TorchDispatchMode):
    """Inside the block, and on this thread, each primitive operation runs through `run_operation`."""

    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operation imports Dynamo, which takes seconds

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # In inference mode, composites such as `linear` and `einsum` arrive undecomposed.
        if torch.is_inference_mode_enabled() and hasattr(operation, "decompose"):
            with self:
                if (output := operation.decompose(*args, **kwargs)) is not NotImplemented:
                    return output
        return self.run_operation(operation, args, kwargs)

    def run_operation(self, operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


def get_operation_name(operation: Any) -> str:
    """`addmm` for aten.addmm.default and for the in-place aten.addmm_.default."""
    return operation.__name__.partition(".")[0].removesuffix("_")


def may_sum_products(operation: Any) -> bool:
    """Whether `operation` is a matrix product of some form, or is from an extension, which may hold one."""
    name = get_operation_name(operation)
    is_extension = operation.namespace not in ("aten", "prim", "profiler")
    return is_extension or name in _MATRIX_PRODUCTS or bool(_PRODUCT_NAME.search(name))


def count_macs(operation: Any, args: Sequence[Any], output: Any) -> int | None:
    """The multiply-accumulates of an operation that `may_sum_products`, or None if no formula is known.

    Attention counts every pair of a query and a key, masked or not, as its kernels compute them.
    """
    name = get_operation_name(operation)
    if operation.namespace != "aten" or any(isinstance(x, Tensor) and x.is_nested for x in args):
        return None
    if name in _MATRIX_PRODUCTS:
        left = args[_MATRIX_PRODUCTS[name]]
        return output.numel() * left.shape[-1] if left.layout == torch.strided else None
    if name == "convolution":
        source, weight, is_transposed = args[0], args[1], args[6]
        return (source if is_transposed else output).numel() * weight.shape[1:].numel()
    if name.startswith("_scaled_dot_product"):
        query, key, value = args[:3]
        return query.shape[:-1].numel() * key.shape[-2] * (query.shape[-1] + value.shape[-1])
    if name == "_native_multi_head_attention":  # four projections, the scores and the weighted sum
        query, key = args[:2]
        return 2 * (query.numel() + key.numel()) * query.shape[-1] + 2 * query.numel() * key.shape[-2]
    return None
