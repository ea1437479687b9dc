"""Rate-distortion evaluation of one codec on one cloud, shared by training, inference and benchmarks."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pcc.anchors.base import Anchor
from pcc.attributes.transfer import transfer_colors
from pcc.cloud import PointCloud
from pcc.coder import CloudCodec, ModelCoder
from pcc.evaluation.results import Row
from pcc.io.color import create_colored_cloud, get_stored_rgb
from pcc.metrics import COLOR_METRICS, METRICS, Comparison, Surface
from pcc.pipeline.methods.sweep import CODEC_NAME as SWEEP_CODEC_NAME
from pcc.pipeline.voxel_coding import voxelize_for_model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EvaluationResult:
    """The outcome of encoding, decoding and scoring one cloud.

    Attributes:
        cloud_name: The label of the input cloud.
        codec: The name of the codec that wrote the stream.
        rate: The label of the rate point.
        weights: The fingerprint of the model, which is empty for an anchor.
        grid_step: The quantization step.
        point_count: The number of input points, which is the divisor of every rate.
        attribute_bytes: The size of the attributes in the stream, or None if the format does not show it.
        scores: The distortion metrics by column name, with the PSNR peak.
        encode_seconds: The wall-clock time of the encoder.
        decode_seconds: The wall-clock time of the decoder.
        stream: The bitstream.
        decoded: The reconstruction, in the coordinates of the input.
        comparison: The nearest-neighbor matches between the input and the reconstruction.
        estimated_bpp: The rate that the model's likelihoods predict, if it was requested.
    """

    cloud_name: str
    codec: str
    rate: str
    weights: str
    grid_step: float
    point_count: int
    attribute_bytes: int | None
    scores: dict[str, Any]
    encode_seconds: float
    decode_seconds: float
    stream: bytes
    decoded: PointCloud
    comparison: Comparison
    estimated_bpp: float | None = None

    @property
    def bpp(self) -> float:
        """Bits of the entire stream, header included, per input point."""
        return 8 * len(self.stream) / self.point_count

    @property
    def attribute_bpp(self) -> float | None:
        return None if self.attribute_bytes is None else 8 * self.attribute_bytes / self.point_count

    @property
    def geometry_bpp(self) -> float | None:
        if self.attribute_bytes is None:
            return None
        return 8 * (len(self.stream) - self.attribute_bytes) / self.point_count

    def to_row(self) -> Row:
        """Return the result as a row of results.csv. Released files fix the column names."""
        return {
            "cloud": self.cloud_name,
            "codec": self.codec,
            "rate": self.rate,
            "weights": self.weights,
            "grid_step": self.grid_step,
            "points": self.point_count,
            "decoded_points": len(self.decoded),
            "bytes": len(self.stream),
            "bpp": self.bpp,
            "geometry_bpp": self.geometry_bpp,
            "attribute_bpp": self.attribute_bpp,
            **self.scores,
            "encode_s": self.encode_seconds,
            "decode_s": self.decode_seconds,
            **({} if self.estimated_bpp is None else {"estimated_bpp": self.estimated_bpp}),
        }


def evaluate_codec(
    name: str,
    cloud: PointCloud,
    coder: CloudCodec,
    *,
    surface: Surface | None = None,
    peak: float | None = None,
    metrics: Sequence[str] = METRICS,
    lost_radius: float | None = None,
    offset: np.ndarray | None = None,
    estimate_rate: bool = False,
    stream: bytes | None = None,
    phase_context: Callable[[str], AbstractContextManager[Any]] = nullcontext,
) -> EvaluationResult:
    """Encode a cloud, decode the stream, and compare the reconstruction with the input.

    Args:
        name: The label of the cloud in the result and in warnings.
        cloud: The input.
        coder: A `ModelCoder` or an anchor, at one rate point.
        surface: The indexed `cloud`. Reusing it between calls saves its k-d tree and normals.
        peak: The PSNR peak. None derives it from the extent of `cloud`.
        metrics: The metrics to compute in addition to D1 and D2.
        lost_radius: The radius of the `lost` metric. None derives it from the reconstruction.
        offset: A translation that is subtracted before encoding and added after decoding.
        estimate_rate: Also compute the likelihood estimate of the rate. It needs a learned model.
        stream: An existing stream of `cloud`, to be decoded and scored instead of encoding again.
        phase_context: Called with "encode" and "decode", and returns a context to run that phase in.
    """
    surface = surface or Surface(cloud)
    encoder_input = translate_cloud(cloud, None if offset is None else -offset)
    if isinstance(coder, Anchor):
        coder = coder.select_settings(encoder_input)
    with phase_context("encode"):
        start_time = time.perf_counter()
        stream = coder.encode(encoder_input) if stream is None else stream
        encode_seconds = time.perf_counter() - start_time
    with phase_context("decode"):
        start_time = time.perf_counter()
        decoded = coder.decode(stream)
        decode_seconds = time.perf_counter() - start_time
    decoded = translate_cloud(decoded, offset)
    scored_cloud, metrics = _prepare_color_metrics(name, surface, decoded, metrics)
    comparison = Comparison(surface, scored_cloud)
    scores = comparison.scores(peak, ["d1", "d2", *metrics], lost_radius=lost_radius)
    if set(metrics) & set(COLOR_METRICS):
        scores["recoloured"] = scored_cloud is not decoded
    return EvaluationResult(
        cloud_name=name,
        **coder.describe_stream(stream),
        point_count=len(cloud),
        scores=scores,
        encode_seconds=encode_seconds,
        decode_seconds=decode_seconds,
        stream=stream,
        decoded=decoded,
        comparison=comparison,
        estimated_bpp=_estimate_bpp(encoder_input, coder) if estimate_rate else None,
    )


def translate_cloud(cloud: PointCloud, offset: np.ndarray | None) -> PointCloud:
    """Return `cloud` with `offset` added to its coordinates, or unchanged if `offset` is None."""
    return cloud if offset is None else replace(cloud, xyz=cloud.xyz + offset)


def format_summary(row: Row) -> str:
    """Format a row of `EvaluationResult.to_row` as one log line."""
    estimate = f" (estimated {row['estimated_bpp']:.4f})" if "estimated_bpp" in row else ""
    return (
        f"{row['cloud']}: {row['bytes']} bytes, {row['bpp']:.4f} bpp{estimate}, "
        f"D1 {row['d1_psnr']:.2f} dB, D2 {row['d2_psnr']:.2f} dB (peak {row['peak']:g})"
    )


def _estimate_bpp(cloud: PointCloud, coder: CloudCodec) -> float | None:
    if not isinstance(coder, ModelCoder) or coder.model is None:
        return None
    codec: Any = coder.model.codec
    if coder.model.codec_name == SWEEP_CODEC_NAME and coder.step is None:
        from pcc.pipeline.sweep.coding import encode_sweep

        if sweep := encode_sweep(replace(cloud, attributes={}), codec, coder.config.max_error):
            return sweep.estimated_bits / len(cloud)
    voxels = voxelize_for_model(
        cloud.xyz, coder.model, coder.step, {} if coder.config.geometry_only else cloud.attributes
    )
    return codec.estimate_bits(voxels, **coder.config.options or {}) / len(cloud)


def _prepare_color_metrics(
    name: str, surface: Surface, decoded: PointCloud, metrics: Sequence[str]
) -> tuple[PointCloud, list[str]]:
    """Recolor decoded geometry from the reference, as subjective tests do, or drop the color metrics."""
    color_metrics = [metric for metric in metrics if metric in COLOR_METRICS]
    if color_metrics and not (surface.has_color and surface.unmerged_colors.any()):
        log.warning("%s has no color, so it has no %s", name, ", ".join(color_metrics))
        return decoded, [metric for metric in metrics if metric not in color_metrics]
    if color_metrics and len(decoded) and get_stored_rgb(decoded) is None:
        decoded = transfer_colors(decoded, create_colored_cloud(surface.xyz, surface.get_colors(0.5)))
    return decoded, list(metrics)
