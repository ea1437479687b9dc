"""Find floats that reach the entropy coder, by decoding while every inexact operation is perturbed.

On another machine such a float changes in its last bits, which corrupts only a few streams in a thousand.
A large perturbation shows the same dependence in one small stream.
"""

import hashlib
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor

from pcc.api import decode
from pcc.codecs.base import Runtime
from pcc.codecs.checkpoint import CodecCheckpoint
from pcc.entropy.coders import RowDecoder
from pcc.entropy.fixed_point import is_fixed_point
from pcc.evaluation.operations import OperationObserver, get_operation_name, may_sum_products

# Exact on fixed-point values, and otherwise dependent on the order of summation.
_SUM_NAME = re.compile(r"sum$|mean$|avg_pool|^index_add$|^scatter_(add|reduce)$")
# IEEE 754 does not fix their rounding, so it differs between libraries and vector widths.
_APPROXIMATE_NAME = re.compile(
    r"^(exp|expm1|exp2|log|log1p|log2|log10|a?(sin|cos|tan)h?|atan2|erfc?|erfinv|sigmoid|logit|pow|rsqrt"
    r"|softplus|[cg]?elu|silu|mish|glu|var|std|lgamma|logaddexp|logsumexp|log_sigmoid_forward|lerp)$"
    r"|softmax|attention|norm|^special_|^upsample_.*(linear|cubic)"
)


def has_exact_probabilities(data: bytes, model: CodecCheckpoint) -> bool:
    """Whether the entropy decoding of `data` is independent of every float that may differ between machines.

    Args:
        data: A stream that `model` encoded.
        model: It runs on the CPU, in plain torch. Floats that never pass through torch are not seen.
    """
    model = replace(model, runtime=Runtime(sparse="fused"))
    return _trace_decoding(data, model, perturb=False) == _trace_decoding(data, model, perturb=True)


def _trace_decoding(data: bytes, model: CodecCheckpoint, perturb: bool) -> bytes:
    """A hash of the range decoder's frequencies and symbols, and of a lossless codec's points."""
    digest, decode_rows = hashlib.sha256(), RowDecoder.decode

    def record_rows(decoder: RowDecoder, frequencies: np.ndarray, *count: int) -> np.ndarray:
        symbols = decode_rows(decoder, frequencies, *count)
        digest.update(frequencies.tobytes() + symbols.tobytes())
        return symbols

    is_lossless = model.codec.exact  # this also builds the network, before any perturbation
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(RowDecoder, "decode", record_rows))
        if perturb:
            # A failure before the last symbol changes the hash. One after it is in the lossy synthesis.
            stack.enter_context(suppress(Exception))
            stack.enter_context(_FloatPerturbation())
        xyz = decode(data, model=model, threads=1).xyz
        if is_lossless:
            digest.update(xyz.tobytes())
    return digest.digest()


class _FloatPerturbation(OperationObserver):
    def __init__(self) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(0)

    def run_operation(self, operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        name = get_operation_name(operation)
        is_inexact = bool(_APPROXIMATE_NAME.search(name)) and not (name == "pow" and _is_square(args))
        if not is_inexact and (may_sum_products(operation) or _SUM_NAME.search(name)):
            is_inexact = not all(is_fixed_point(value) for value in args if isinstance(value, Tensor))
        output = operation(*args, **kwargs)
        values = output[0] if isinstance(output, tuple) else output
        if is_inexact and isinstance(values, Tensor) and values.is_floating_point():
            gain, offset = torch.rand(2, *values.shape, generator=self._generator)
            values.mul_(gain + 0.5).add_(offset)
        return output


def _is_square(args: Sequence[Any]) -> bool:
    return not isinstance(args[1], Tensor) and args[1] == 2
