"""Runs one test case: `evaluate_codec` under the suite's convention, with a warm-up and cost counters."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pcc.anchors.draco import Draco
from pcc.anchors.spindle import Spindle
from pcc.bench.datasets import ReferenceCloud
from pcc.cloud import PointCloud
from pcc.codecs.checkpoint import CodecCheckpoint
from pcc.coder import CloudCodec, ModelCoder
from pcc.errors import PccError
from pcc.evaluation.evaluate import EvaluationResult, evaluate_codec
from pcc.evaluation.profiler import count_parameters, record_costs
from pcc.evaluation.results import Row
from pcc.pipeline.config import EncoderConfig
from pcc.sensor import has_sweep_structure
from pcc.utils.threads import get_thread_count

_WARM_UP_POINT_COUNT = 8000
_WARM_UP_BPP = 0.3


@dataclass
class CaseRunner:
    """Evaluates test cases with the suite's metrics.

    Attributes:
        metrics: The metrics to compute in addition to D1 and D2.
        lost_radius: The radius of the `lost` metric, or None to derive it from each reconstruction.
    """

    metrics: list[str]
    lost_radius: float | None = None
    _warmed_up_keys: set[str] = field(default_factory=set)

    def run_case(
        self, reference: ReferenceCloud, coder: CloudCodec, peak: float, stream: bytes | None = None
    ) -> tuple[EvaluationResult, Row]:
        """Return the evaluation of a test case, and the columns that describe its computational cost.

        Args:
            reference: The input cloud.
            coder: The codec at one rate point.
            peak: The PSNR peak.
            stream: A stored stream to decode instead of encoding again.
        """
        models = coder.list_models()
        costs: dict[str, dict[str, Any]] = {}

        @contextmanager
        def record_phase(phase: str) -> Iterator[None]:
            with record_costs(models) as costs[phase]:
                yield

        self._warm_up_kernels(coder, reference.cloud)
        result = evaluate_codec(
            reference.name,
            reference.cloud,
            coder,
            surface=reference.surface,
            peak=peak,
            metrics=self.metrics,
            lost_radius=self.lost_radius,
            offset=reference.compute_offset(coder.step),
            stream=stream,
            phase_context=record_phase if models else nullcontext,
        )
        return result, _tabulate_costs(models, costs, result) if models else {"program": coder.get_version()}

    def _warm_up_kernels(self, coder: CloudCodec, cloud: PointCloud) -> None:
        """Loading or compiling kernels is not coding time. Draco loads the kernels of every anchor."""
        warm_up_coder: CloudCodec
        crop = None
        if isinstance(coder, ModelCoder):
            config, bpp = coder.config, coder.config.bpp and _WARM_UP_BPP
            settings = EncoderConfig.select_settings(vars(config))
            settings.update(model=coder.model, bpp=bpp)
            warm_up_coder = ModelCoder(decode_options=coder.decode_options, **settings)
            key = repr([coder.model and coder.model.fingerprint, config.effort, bpp, config.color_qp])
            if config.step is None and has_sweep_structure(
                cloud.xyz
            ):  # a crop would not load the same kernels
                warm_up_coder, crop = coder, cloud
                key += f"sweep {config.max_error is None}"
        elif isinstance(coder, Spindle):  # it compiles its own kernels on first use
            warm_up_coder, key, crop = coder, repr([coder.sensor, coder.fast]), cloud
        else:
            warm_up_coder, key = Draco(step=coder.step), "anchor"
        if key not in self._warmed_up_keys:
            self._warmed_up_keys.add(key)
            if crop is None:
                distances = np.abs(cloud.xyz.astype(np.float64) - cloud.xyz[0]).max(axis=1)
                crop = cloud.select(distances.argsort()[:_WARM_UP_POINT_COUNT])
            with suppress(PccError):
                warm_up_coder.decode(warm_up_coder.encode(crop))


def _tabulate_costs(
    models: list[CodecCheckpoint], costs: dict[str, dict[str, Any]], result: EvaluationResult
) -> Row:
    columns: Row = {"layers": {phase: cost["layers"].get(result.weights) for phase, cost in costs.items()}}
    for model in models:
        if model.tensors and model.fingerprint.hex() == result.weights:
            columns["parameters"] = count_parameters(model)["parameters"]
    for phase, cost in costs.items():
        columns[f"{phase}_macs_per_point"] = cost["macs"] / result.point_count or None
        columns[f"{phase}_memory_mb"] = round(cost["peak_memory_mb"])
    return columns | {"device": models[0].runtime.device, "threads": get_thread_count()}
