"""Attribute calls, multiply-accumulates, time and memory to the layers of a torch network."""

import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from pcc.evaluation.operations import OperationObserver, count_macs, get_operation_name, may_sum_products

MB = 2**20
_CODEC_ROW = "(codec)"  # products outside the `forward` of every module
# Modules of these packages run products only in layers that have a formula.
_KNOWN_PACKAGES = ("pcc.", "torch.nn.modules.container")
_CONVOLUTIONS = nn.Conv1d | nn.Conv2d | nn.Conv3d
_TRANSPOSED_CONVOLUTIONS = nn.ConvTranspose1d | nn.ConvTranspose2d | nn.ConvTranspose3d


class Meter(Protocol):
    def read_clock(self) -> float: ...
    def reset_peak(self) -> float: ...
    def read_peak(self) -> int: ...


@dataclass
class LayerStats:
    """The totals of one layer. `macs` and `seconds` exclude nested layers."""

    name: str
    parameters: int
    calls: int = 0
    macs: int = 0
    seconds: float = 0
    peak_memory_mb: float = 0


@dataclass
class _Call:
    layer: LayerStats
    start_time: float
    dispatch_guard: Any = None
    nested_seconds: float = 0


class _CallStack(threading.local):
    def __init__(self) -> None:
        self.calls: list[_Call] = []


class LayerRecorder(OperationObserver):
    """Counts a layer by its formula where it has one, and otherwise by the operations that it runs.

    A layer of any class gets a formula by defining `macs`, with the arguments of its `forward`. Observing
    operations is slow and benchmarks time this block, so it is off wherever formulas cover everything.
    """

    def __init__(self, network: nn.Module, meter: Meter | None) -> None:
        super().__init__()
        self._modules, self._meter = dict(network.named_modules()), meter
        self._layers: dict[str, LayerStats] = {}
        self._uncounted: dict[str, None] = {}
        self._stack, self._thread = _CallStack(), threading.current_thread()
        self._last_product: Any = lambda: None

    @contextmanager
    def record_layers(self) -> Iterator[None]:
        """Record every layer that runs inside the block."""
        with ExitStack() as stack:
            if is_observed := not _is_covered(self._modules[""]):
                stack.enter_context(self)
            for name, module in self._modules.items():
                if (
                    _has_own_parameters(module)
                    or _has_formula(module)
                    or (is_observed and not _is_plain(module))
                ):
                    start = partial(self._start_call, name, is_observed and _is_covered(module))
                    stack.enter_context(module.register_forward_pre_hook(start))
                    stack.enter_context(
                        module.register_forward_hook(self._finish_call, with_kwargs=True, always_call=True)
                    )
            yield

    def list_layers(self) -> list[LayerStats]:
        """The layers that ran and have parameters or products, in the order of their first call."""
        layers = {
            name: layer
            for name, layer in self._layers.items()
            if layer.macs or (name in self._modules and _has_own_parameters(self._modules[name]))
        }
        for name, layer in layers.items():
            if name in self._modules and _has_own_parameters(module := self._modules[name]):
                nested = tuple(f"{other}." for other in layers if other.startswith(f"{name}."))
                parameters = module.named_parameters(name)
                layer.parameters = sum(
                    value.numel() for key, value in parameters if not key.startswith(nested)
                )
        return list(layers.values())

    def list_uncounted(self) -> list[str]:
        """`layer: cause` for all work that the counts exclude."""
        opaque = [
            f"{name}: {type(module).__name__} has a weight matrix but ran no torch product"
            for name, module in self._modules.items()
            if name in self._layers and not self._layers[name].macs and _is_opaque(module)
        ]
        return [*self._uncounted, *opaque]

    def run_operation(self, operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        output, calls = operation(*args, **kwargs), self._stack.calls
        name = get_operation_name(operation)
        if may_sum_products(operation):
            layer = calls[-1].layer if calls else self._get_layer(_CODEC_ROW)
            if (macs := count_macs(operation, args, output)) is None:
                self._uncounted[f"{layer.name}: {operation.namespace}.{name}"] = None
            layer.macs += macs or 0
        elif name == "mul" and isinstance(args[1], Tensor) and output.is_floating_point():
            self._last_product = weakref.ref(output)
        elif name in ("sum", "mean") and calls and args[0] is self._last_product():  # (a * b).sum(dim)
            calls[-1].layer.macs += args[0].numel()
        return output

    def _get_layer(self, name: str) -> LayerStats:
        return self._layers.setdefault(name, LayerStats(name, 0))

    def _start_call(self, name: str, suspend: bool, module: nn.Module, args: Any) -> None:
        call = _Call(self._get_layer(name), self._meter.reset_peak() if self._meter else 0)
        if suspend:
            call.dispatch_guard = torch._C._DisableTorchDispatch()
            call.dispatch_guard.__enter__()
        elif threading.current_thread() is not self._thread and not _is_covered(module):
            self._uncounted[f"{name}: ran on another thread"] = None
        self._stack.calls.append(call)

    def _finish_call(self, module: nn.Module, args: Any, kwargs: dict[str, Any], output: Any) -> None:
        calls = self._stack.calls
        if not calls:  # an earlier pre-hook raised
            return
        call = calls.pop()
        try:
            if self._meter:
                seconds = self._meter.read_clock() - call.start_time
                call.layer.seconds += seconds - call.nested_seconds
                call.layer.peak_memory_mb = max(call.layer.peak_memory_mb, self._meter.read_peak() / MB)
            call.layer.calls += 1
            if output is not None and _has_formula(module):
                call.layer.macs += _apply_formula(module, args, kwargs, output)
        finally:
            if call.dispatch_guard:
                call.dispatch_guard.__exit__(None, None, None)
        if self._meter and calls:
            calls[-1].nested_seconds += self._meter.read_clock() - call.start_time


def _has_own_parameters(module: nn.Module) -> bool:
    return next(module.parameters(recurse=False), None) is not None


def _has_formula(module: nn.Module) -> bool:
    return hasattr(module, "macs") or isinstance(module, nn.Linear | _CONVOLUTIONS | _TRANSPOSED_CONVOLUTIONS)


def _is_plain(module: nn.Module) -> bool:
    return type(module) in (nn.Module, nn.Sequential, nn.ReLU, nn.Identity, nn.Flatten, nn.Unflatten)


def _is_covered(module: nn.Module) -> bool:
    """Whether formulas count every product that `module` runs."""
    is_known = _is_plain(module) or type(module).__module__.startswith(_KNOWN_PACKAGES)
    return _has_formula(module) or (is_known and all(map(_is_covered, module.children())))


def _apply_formula(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> int:
    if hasattr(module, "macs"):
        return module.macs(*args, **kwargs)
    is_transposed = isinstance(module, _TRANSPOSED_CONVOLUTIONS)
    return ((*args, *kwargs.values())[0] if is_transposed else output).numel() * module.weight[0].numel()


def _is_opaque(module: nn.Module) -> bool:
    """Whether a module that shows no products may have run them in a Numba, Triton or C++ kernel."""
    if _has_formula(module) or type(module).__module__.startswith("torch.nn"):
        return False
    return any(value.squeeze().ndim > 1 for value in module.parameters(recurse=False))
