"""The public functions that encode, decode and upsample a cloud."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

import numpy as np

from pcc.cloud import Names, PointCloud, as_cloud
from pcc.codecs.checkpoint import CodecCheckpoint
from pcc.errors import PccError, translate_memory_error
from pcc.geometry.grid import is_integral, require_finite, voxelise
from pcc.geometry.morton import morton_unique
from pcc.geometry.scaling import parse_scale
from pcc.geometry.super_resolution import super_resolve
from pcc.pipeline.config import EncoderConfig, resolve_model
from pcc.pipeline.decoder import Decoder
from pcc.pipeline.encoder import Encoder
from pcc.pipeline.selection import Selection
from pcc.pipeline.voxel_coding import VoxelDecoder
from pcc.utils.dependencies import require_framework
from pcc.utils.paths import StrPath
from pcc.utils.threads import limit_threads


def _document_settings[F: Callable[..., Any]](function: F) -> F:
    """Show the fields of `EncoderConfig` in place of `**settings` in the signature and the docstring."""
    signature = inspect.signature(function)
    settings = inspect.signature(EncoderConfig).parameters.values()
    parameters = [signature.parameters["cloud"], *(item.replace(kind=item.KEYWORD_ONLY) for item in settings)]
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    function.__doc__ = (inspect.getdoc(function) or "").replace(
        "    **settings: The fields of `EncoderConfig`.",
        (inspect.getdoc(EncoderConfig) or "").partition("Args:\n")[2],
    )
    return function


@_document_settings
def encode(cloud: Any, **settings: Any) -> bytes:
    """Compress a cloud. With no settings, the result is lossless.

    Args:
        cloud: A `PointCloud`, or an (N, 3) array or tensor.
        **settings: The fields of `EncoderConfig`.

    Returns:
        The stream, as a `.pcc` file holds it.

    Raises:
        PccError: A setting is invalid, or the stream would lose something that the settings keep.
    """
    return Encoder(EncoderConfig(**settings)).encode(cloud)


@require_framework()
def decode(
    data: bytes | BinaryIO,
    *,
    model: StrPath | CodecCheckpoint | None = None,
    bounds: Sequence[float] | str | None = None,
    attributes: Names | None = None,
    geometry_only: bool = False,
    options: dict[str, Any] | None = None,
    threads: int | None = None,
    device: str = "cpu",
) -> PointCloud:
    """Decompress a stream.

    Args:
        data: The stream, as bytes or as a binary file object, which is read from its current position.
        model: The model that encoded it. Pretrained weights are found by their fingerprint without it.
        bounds: (xmin, ymin, zmin, xmax, ymax, zmax), which selects the points inside that box or on it, in
            their order. Only the tiles that it intersects are decoded, and read from a seekable file.
            For E57 and PTX scans, the box is in their common frame.
        attributes: The names of the attributes to decode. By default, all of them. Several scans with poses
            always keep `scan_index`.
        geometry_only: Whether to skip the attributes. Several scans are then returned in their common frame.
        options: Keyword arguments for the codec's `decode`.
        threads: The maximum number of threads. By default, one for each core.
        device: The torch device on which the model is loaded.

    Returns:
        The cloud, with its attributes and metadata.

    Raises:
        StreamError: The stream is corrupt or truncated.
        ModelError: The stream needs other weights.
    """
    decoder = Decoder(
        VoxelDecoder(resolve_model(model, device), options, device),
        geometry_only=geometry_only,
        selection=Selection.parse(bounds, attributes),
    )
    with limit_threads(threads), translate_memory_error():
        return decoder.decode(data)


@require_framework()
def upsample(
    cloud: Any, scale: float | str, *, coarse: bool = False, geometry_only: bool = False
) -> PointCloud:
    """Super-resolve a downscaled voxel cloud with LUT_SR, as a post-process for any codec.

    Args:
        cloud: The result of downscaling an integer cloud V to round(V * `scale`). By default it has been
            scaled back to the units of V, as G-PCC's decoder outputs it.
        scale: The downscaling factor, at most 1, as a number or as a fraction such as "3/4".
        coarse: Whether `cloud` is still in the downscaled units.
        geometry_only: Whether to drop the attributes of `cloud`, which cannot be upsampled.

    Returns:
        The estimate of V.

    Raises:
        PccError: The points are not on the grid of `scale`, or have attributes without `geometry_only`.
    """
    cloud = as_cloud(cloud)
    cloud.require_known_columns()
    cloud.require_geometry_only(geometry_only)
    xyz, ratio = cloud.xyz, parse_scale(scale)
    require_finite(xyz)
    coarse_xyz = np.rint(np.multiply(xyz, 1 if coarse else float(ratio), dtype=np.float64))
    if not (is_integral(xyz) if coarse else np.abs(coarse_xyz / float(ratio) - xyz).max(initial=0) <= 0.501):
        hint = "" if coarse else "; if they were not scaled back, set coarse (--coarse)"
        raise PccError(f"the points do not lie on the grid of scale {ratio}{hint}")
    # Shifting by whole periods keeps the rounding phase. One more period is a margin below the lowest voxel.
    period = ratio.numerator
    voxels = voxelise(coarse_xyz, 1, alignment=period)
    origin = (np.array(voxels.grid.origin) // period - 1) * ratio.denominator
    resolved = super_resolve(morton_unique(voxels.xyz + period), ratio) + origin
    resolved = resolved if coarse_xyz.min(initial=0) < 0 else morton_unique(resolved.clip(min=0))
    # A coarse cloud's metadata describes other units than the result's.
    return PointCloud(resolved, metadata={} if coarse else cloud.select(slice(0)).metadata)
