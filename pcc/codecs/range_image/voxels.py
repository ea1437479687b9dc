"""Any set of voxels as an orthographic range image: x is the laser, y the azimuth and z the range.

Every codec must accept voxels. The bits of each coordinate that do not fit its index are deflated.
"""

import numpy as np

from pcc.bitstream.primitives import deflate_bytes, inflate_bytes
from pcc.errors import StreamError
from pcc.sensor.indices import FITTED, RingLayout, SweepIndices

_INDEX_BITS = np.array([[7], [12], [20]])
_ZEROS = np.zeros(1 << 7, np.int64)
VOXEL_LAYOUT = RingLayout(1 << 12, 1, _ZEROS, _ZEROS, _ZEROS)


def split_voxel_bits(xyz: np.ndarray) -> tuple[SweepIndices, bytes]:
    """Sort (N, 3) non-negative integers, and split them into indices and the remaining high bits."""
    coordinates = xyz.T.astype(np.int64)
    coordinates = coordinates[:, np.lexsort([*coordinates[::-1], coordinates[0] % len(_ZEROS)])]
    low_bits = np.ascontiguousarray(coordinates & (1 << _INDEX_BITS) - 1, np.int32)
    high_bits = (coordinates >> _INDEX_BITS).astype("<i8")
    indices = SweepIndices(np.full(len(xyz), FITTED, np.uint8), *low_bits)
    return indices, deflate_bytes(high_bits.tobytes()) if high_bits.any() else b""


def join_voxel_bits(indices: SweepIndices, data: bytes) -> np.ndarray:
    coordinates = np.array([indices.laser, indices.azimuth, indices.range], np.int64)
    if data:
        if len(high_bits := inflate_bytes(data, coordinates.nbytes)) != coordinates.nbytes:
            raise StreamError(f"the voxels' high bits have {len(high_bits)} bytes, not {coordinates.nbytes}")
        coordinates |= np.frombuffer(high_bits, "<i8").reshape(3, -1) << _INDEX_BITS
    return np.ascontiguousarray(coordinates.T)
