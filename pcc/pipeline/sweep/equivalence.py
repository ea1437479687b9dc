"""A sweep's bytes depend on the calibration that started its fit, so one input has many streams."""

import numpy as np

from pcc.bitstream.container import Stream
from pcc.errors import PccError
from pcc.pipeline.config import EncoderConfig
from pcc.pipeline.decoder import Decoder
from pcc.pipeline.voxel_coding import VoxelDecoder


def is_equivalent_sweep(existing: bytes, data: bytes, xyz: np.ndarray, config: EncoderConfig) -> bool:
    """Return whether the stream `existing` codes the same sweep as `data`, with the same settings.

    Args:
        existing: Any bytes.
        data: A new stream of the cloud.
        xyz: The cloud's coordinates.
        config: The settings of `data`.
    """
    if existing == data:
        return True
    try:
        streams = [Stream.from_bytes(stream) for stream in (existing, data)]
        old_header, new_header = (
            (stream.fingerprint, stream.point_count, *map(stream.sections.get, ("max_error", "metadata")))
            for stream in streams
        )
        if old_header != new_header or not all("calibration" in stream.sections for stream in streams):
            return False
        old, new = map(Decoder(VoxelDecoder(config.loaded_model)).decode, (existing, data))
    except PccError:
        return False
    old_columns, new_columns = (
        [(name, column.dtype, column.tobytes()) for name, column in cloud.attributes.items()]
        for cloud in (old, new)
    )
    if old_columns != new_columns or old.xyz.dtype != new.xyz.dtype:
        return False
    if config.max_error is None or len(xyz) != len(old):
        return old.xyz.tobytes() == new.xyz.tobytes()
    is_finite = np.isfinite(xyz).all(axis=1)
    errors = np.linalg.norm(old.xyz[is_finite].astype(np.float64) - xyz[is_finite], axis=1)
    return (
        bool((errors <= config.max_error).all())
        and old.xyz[~is_finite].tobytes() == xyz[~is_finite].tobytes()
    )
