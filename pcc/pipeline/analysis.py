"""The encoder's first stage: apply the drop options, check the limits, and partition the cloud into tiles."""

import json
from dataclasses import dataclass, replace

import numpy as np

from pcc.attributes.layout import MAX_CHANNEL_COUNT, AttributeLayout, find_color_channels
from pcc.bitstream.container import COORDINATE_TYPES, MAX_METADATA_BYTES, MAX_POINT_COUNT
from pcc.bitstream.primitives import deflate_bytes, encode_float64
from pcc.cloud import PointCloud
from pcc.codecs.base import Sections
from pcc.errors import PccError
from pcc.geometry.density import label_distant_clusters
from pcc.geometry.grid import measure_longest_side, require_finite
from pcc.metadata.las_records import remove_waveforms
from pcc.pipeline.config import EncoderConfig
from pcc.pipeline.tile_rows import suits_row_order
from pcc.pipeline.tiling import choose_tile_points, get_max_tile_points, partition_kd, split_rows

NON_FINITE = "nonfinite"  # a name for `drop`: the points with a NaN or infinite coordinate
_MIN_CLUSTER_FRACTION = 1 / 16  # of the points; the points of a smaller distant cluster are outliers
_MIN_CLUSTER_POINTS = 4

type Rows = np.ndarray | slice


@dataclass(frozen=True)
class EncodingPlan:
    cloud: PointCloud  # without what the settings drop
    metadata_sections: Sections
    tile_rows: list[Rows]  # empty if the cloud is coded as one stream
    outlier_tile_rows: list[Rows]  # points too distant to share a grid with the others
    has_index: bool  # whether the cloud exceeds one tile, and not only has outliers


def analyze_cloud(cloud: PointCloud, config: EncoderConfig) -> EncodingPlan:
    """Plan the encoding of `cloud`. Raise `PccError` if a stream cannot store all that `config` keeps."""
    if config.is_lossy:
        cloud.require_known_columns()
    cloud = apply_drop_options(cloud, config)
    if len(cloud) > MAX_POINT_COUNT:
        raise PccError(f"the cloud has {len(cloud)} points, and the limit is {MAX_POINT_COUNT}")
    if cloud.xyz.dtype.str[1:] not in COORDINATE_TYPES:
        raise PccError(f"coordinates of type {cloud.xyz.dtype} cannot be stored; convert them to float64")
    layouts = [AttributeLayout.from_array(name, values) for name, values in cloud.attributes.items()]
    if (channel_count := sum(layout.channel_count for layout in layouts)) > MAX_CHANNEL_COUNT:
        raise PccError(f"a point has {channel_count} values, and the limit is {MAX_CHANNEL_COUNT}")
    if config.color_qp is not None:
        if not (color_channels := find_color_channels(layouts)):
            raise PccError("color_qp (--color-qp) is set, but there is no red, green and blue")
        if any(name in config.learned_attributes for name, _ in color_channels):
            raise PccError("the model codes color itself, so it takes no color_qp (--color-qp)")
    # The limits of attribute coding need tiles. Without attributes, other codecs see the entire cloud.
    is_tiled = config.supports_whole_clouds or channel_count > 0
    max_tile_points = get_max_tile_points(channel_count) if is_tiled else MAX_POINT_COUNT
    return EncodingPlan(
        cloud,
        _encode_metadata(cloud, config),
        *_partition_cloud(cloud.xyz, max_tile_points, config),
        len(cloud) > max_tile_points,
    )


def apply_drop_options(cloud: PointCloud, config: EncoderConfig) -> PointCloud:
    """Return the part of `cloud` that `config` keeps."""
    cloud = cloud.without([name for name in config.drop if name != NON_FINITE])
    if config.geometry_only or config.is_geometry_lossy:  # points of different scans become one set
        cloud = cloud.apply_poses()
    if config.geometry_only:
        cloud = replace(cloud, attributes={}, unread=(), metadata=remove_waveforms(cloud.metadata))
    if config.is_geometry_lossy or config.max_error is not None:
        cloud = cloud.without_coordinate_text()
    if names := ",".join(cloud.unread):
        raise PccError(
            f"a stream holds only points, and cannot store {', '.join(cloud.unread)}; "
            f"set drop={names!r} (--drop {names}), or geometry_only (--geometry-only) to drop attributes too"
        )
    if NON_FINITE in config.drop:
        return cloud.select(np.isfinite(cloud.xyz).all(axis=1))
    if config.is_geometry_lossy:
        require_finite(cloud.xyz, f"; set drop={NON_FINITE!r} (--drop {NON_FINITE}) to omit them")
    return cloud


def _encode_metadata(cloud: PointCloud, config: EncoderConfig) -> Sections:
    # `select` removes the entries that describe the order of rows.
    metadata = cloud.metadata if config.keeps_row_order else cloud.select(slice(None)).metadata
    try:
        text = json.dumps(metadata, separators=(",", ":")).encode()
    except (TypeError, ValueError) as error:
        raise PccError(f"metadata must be plain JSON values: {error}") from error
    if len(text) > MAX_METADATA_BYTES:
        raise PccError(f"the metadata takes {len(text)} bytes, and the limit is {MAX_METADATA_BYTES}")
    sections = {"metadata": deflate_bytes(text)} if metadata else {}
    return (
        sections if config.max_error is None else sections | {"max_error": encode_float64(config.max_error)}
    )


def _partition_cloud(
    xyz: np.ndarray, max_points: int, config: EncoderConfig
) -> tuple[list[Rows], list[Rows]]:
    """Return the rows of each regular tile, and of each tile of outliers."""
    is_step_automatic = config.bpp is not None or (config.is_geometry_lossy and config.step is None)
    clusters, outliers = _split_clusters(xyz) if is_step_automatic else ([], np.empty(0, np.intp))
    if not clusters:
        return _split_tiles(xyz, max_points, config) if len(xyz) > max_points else [], []
    outlier_runs = split_rows(len(outliers), min(max_points, get_max_tile_points(0))) if len(outliers) else []
    return (
        [rows[tile] for rows in clusters for tile in _split_tiles(xyz[rows], max_points, config)],
        [outliers[run] for run in outlier_runs],
    )


def _split_clusters(xyz: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the rows of each large cluster and the remaining rows, if one grid cannot span them all."""
    if (labels := label_distant_clusters(xyz)) is None:
        return [], np.empty(0, np.intp)
    counts = np.bincount(labels)
    # Copies of one no-data value are outliers however many they are, so they do not set the threshold.
    candidates = np.flatnonzero(counts >= max(_MIN_CLUSTER_POINTS, len(xyz) / 256))
    candidates = candidates[[measure_longest_side(xyz[labels == label]) > 0 for label in candidates]]
    large = candidates[counts[candidates] >= _MIN_CLUSTER_FRACTION * counts[candidates].sum()]
    return [np.flatnonzero(labels == label) for label in large], np.flatnonzero(~np.isin(labels, large))


def _split_tiles(xyz: np.ndarray, max_points: int, config: EncoderConfig) -> list[Rows]:
    # The tiles of a target rate or a lossy model stay large, because their boundaries add distortion.
    if len(xyz) > max_points and config.bpp is None and config.supports_whole_clouds:
        max_points = choose_tile_points(len(xyz), max_points)
    boxes = partition_kd(xyz, max_points, config.step)
    if config.step is None:  # otherwise a larger box is one voxel, and its points must merge
        boxes = [box[run] for box in boxes for run in split_rows(len(box), max_points)]
    if config.keeps_row_order and not suits_row_order(boxes):
        return [*split_rows(len(xyz), max_points)]
    return [*boxes]
