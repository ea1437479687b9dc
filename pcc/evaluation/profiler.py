"""Parameters, multiply-accumulates, time and peak memory of a real encode and decode."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import psutil
import torch
from torch import nn

from pcc.api import decode, encode
from pcc.cloud import PointCloud
from pcc.codecs.checkpoint import CodecCheckpoint
from pcc.entropy.prior import EntropyModel
from pcc.errors import PccError
from pcc.evaluation.layers import MB, LayerRecorder, LayerStats

log = logging.getLogger(__name__)


def profile_model(
    model: CodecCheckpoint,
    cloud: PointCloud,
    *,
    step: float | None = None,
    options: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Profile the geometry encoder and decoder of a model, and return a JSON-serializable report.

    After a warm-up, one run with hooks gives the layer statistics, and one without them gives the totals.

    Args:
        model: The codec and its weights.
        cloud: The input.
        step: The quantization step, or None for the codec's default.
        options: The codec's encoder options.
    """
    if len(cloud) == 0:
        raise PccError("a cloud with no points cannot be profiled")
    device = _get_device(model)
    report: dict[str, Any] = {
        "codec": model.codec_name,
        "device": str(device),
        "threads": torch.get_num_threads(),
        "points": len(cloud),
        **count_parameters(model),
    }
    run_encoder = partial(encode, cloud, model=model, step=step, geometry_only=True, options=options)
    run_decoder = partial(decode, run_encoder(), model=model)
    run_decoder()
    for phase, run_phase in (("encode", run_encoder), ("decode", run_decoder)):
        with _monitor_memory(device) as meter:
            with _record_model_layers(model, meter) as (layers, uncounted):
                run_phase()
            start_time = meter.reset_peak()
            run_phase()
            seconds, peak = meter.read_clock() - start_time, meter.read_peak()
        macs = sum(layer.macs for layer in layers)
        report[phase] = {
            "macs": macs,
            "macs_per_point": macs / len(cloud),
            "uncounted": uncounted,
            "seconds": seconds,
            "peak_memory_mb": peak / MB,
            "layers": [vars(layer) | {"macs_per_point": layer.macs / len(cloud)} for layer in layers],
        }
    return report


@contextmanager
def record_costs(models: Sequence[CodecCheckpoint]) -> Iterator[dict[str, Any]]:
    """Yield a dict that receives the `layers`, `macs` and `peak_memory_mb` of the block when it ends.

    The overhead is low enough for the block to be timed.

    Args:
        models: Every model that the block may run, on one device.
    """
    cost: dict[str, Any] = {}
    with _monitor_memory(_get_device(models[0])) as meter, ExitStack() as stack:
        runs = [stack.enter_context(_record_model_layers(model, None)) for model in models]
        meter.reset_peak()
        yield cost
        cost["peak_memory_mb"] = meter.read_peak() / MB
    cost["layers"] = {
        model.fingerprint.hex(): [(layer.name, layer.parameters, layer.macs) for layer in layers]
        for model, (layers, _) in zip(models, runs, strict=True)
    }
    cost["macs"] = sum(layer.macs for layers, _ in runs for layer in layers)


def count_parameters(model: CodecCheckpoint) -> dict[str, int]:
    """Count the parameters of `model`, with those of its entropy models listed separately."""
    network = _get_network(model)
    prior_count = sum(
        _count_module_parameters(module) for module in network.modules() if isinstance(module, EntropyModel)
    )
    kernel_parameter_count = sum(parameters for _, parameters, _, _ in model.codec.get_layer_stats())
    return {
        "parameters": _count_module_parameters(network) - prior_count + kernel_parameter_count,
        "prior_parameters": prior_count,
    }


def _get_network(model: CodecCheckpoint) -> nn.Module:
    return model.codec if isinstance(model.codec, nn.Module) else nn.Module()


def _get_device(model: CodecCheckpoint) -> torch.device:
    return next(_get_network(model).parameters(), torch.empty(0)).device


def _count_module_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


class _Meter:
    """A clock, and peak bytes: allocated on a GPU, or the process's resident set on a CPU."""

    def __init__(self, device: torch.device) -> None:
        self._gpu = device if device.type == "cuda" else None
        self._process, self._peak = psutil.Process(), 0

    def read_clock(self) -> float:
        if self._gpu:
            torch.cuda.synchronize(self._gpu)
        return time.perf_counter()

    def reset_peak(self) -> float:
        if self._gpu:
            torch.cuda.reset_peak_memory_stats(self._gpu)
        self._peak = 0
        return self.read_clock()

    def read_peak(self) -> int:
        if self._gpu:
            return torch.cuda.max_memory_allocated(self._gpu)
        self._peak = max(self._process.memory_info().rss, self._peak)
        return self._peak


@contextmanager
def _monitor_memory(device: torch.device) -> Iterator[_Meter]:
    meter, stop = _Meter(device), threading.Event()

    def sample_memory() -> None:
        while not stop.wait(0.005):
            meter.read_peak()

    sampler = threading.Thread(target=sample_memory, daemon=True)
    sampler.start()
    try:
        yield meter
    finally:
        stop.set()
        sampler.join()


def _subtract_layer_stats(
    before: list[tuple[str, int, int, int]], after: list[tuple[str, int, int, int]]
) -> list[LayerStats]:
    """Layers that run inside one kernel have no time or memory of their own."""
    return [
        LayerStats(name, parameters, rows - old[2], macs - old[3])
        for old, (name, parameters, rows, macs) in zip(before, after, strict=True)
        if rows > old[2]
    ]


@contextmanager
def _record_model_layers(
    model: CodecCheckpoint, meter: _Meter | None
) -> Iterator[tuple[list[LayerStats], list[str]]]:
    """After the block: the layers that ran, and the work that is not counted. A `meter` times each layer."""
    layers: list[LayerStats] = []
    uncounted: list[str] = []
    recorder, initial_stats = LayerRecorder(_get_network(model), meter), model.codec.get_layer_stats()
    with recorder.record_layers():
        yield layers, uncounted
    layers += [*recorder.list_layers(), *_subtract_layer_stats(initial_stats, model.codec.get_layer_stats())]
    uncounted += recorder.list_uncounted()
    if uncounted:
        log.warning(
            "The MACs of %s exclude %s. Give each such layer a `macs` method (docs/extending.md).",
            model.codec_name,
            "; ".join(uncounted),
        )
