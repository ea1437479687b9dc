"""The LUT_SR codec: downscaling, lossless coding, and super-resolution in the decoder."""

import math
from fractions import Fraction

import numpy as np

from pcc.bitstream.primitives import ByteReader, encode_varints
from pcc.codecs.base import Codec, Sections
from pcc.codecs.causal_octree.shipped import decode_octree, encode_octree
from pcc.errors import PccError, StreamError
from pcc.geometry.grid import Grid, Voxels
from pcc.geometry.morton import compute_bounds, morton_unique
from pcc.geometry.scaling import encode_scale, parse_scale, read_scale, rescale_voxels, scale_integers
from pcc.geometry.super_resolution import super_resolve
from pcc.metrics import Surface, compare


class LutSr(Codec):
    """Borges, Garcia and de Queiroz, "Fractional Super-Resolution of Voxelized Point Clouds", TIP 2022.

        V --> downscale --> V_d --> lossless octree codec --> V_d --> apply LUT --> V_sr
                                                               |          ^
                                                               +--> downscale --> build LUT

    The look-up table (LUT) maps a voxel's 3 x 3 x 3 neighborhood to its children. The decoder builds it from
    the decoded cloud, so the codec has no weights.
    """

    name = "lut_sr"
    decodes_bit_exactly = True
    needs_dense_voxels = False  # a sparse cloud gets plain upscaling

    def encode(self, voxels: Voxels, scale: float | str = "1/2") -> Sections:
        """Code round(p * `scale`), and enable the table only if it beats plain upscaling in D1.

        Args:
            voxels: The cloud.
            scale: A number or fraction from 1/1024 to 1.
        """
        ratio = parse_scale(scale)
        coarse, reference = rescale_voxels(voxels.xyz, ratio), Surface(voxels.xyz)
        max_corner = compute_bounds(voxels.xyz)[1]

        def compute_d1_mse(count_bits: int) -> float:
            try:
                fine = _upscale_voxels(coarse, ratio, max_corner, count_bits)
            except PccError:
                return math.inf
            return compare(reference, fine, metrics=["d1"])["d1_mse"]

        count_bits = min(0, (8 * len(voxels)).bit_length(), key=compute_d1_mse)
        side_info = encode_scale(ratio) + encode_varints([*max_corner, count_bits])
        return {"side": side_info, "geometry": encode_octree(coarse)}

    def decode(self, sections: Sections, grid: Grid, resolve: bool = True) -> np.ndarray:
        """Decode and upscale. With `resolve` false, the table is not applied."""
        side_info = ByteReader(sections["side"])
        ratio = read_scale(side_info)
        max_corner = np.array([side_info.read_varint() for _ in "xyz"])
        count_bits = side_info.read_varint()
        coarse = decode_octree(sections["geometry"])
        if not np.array_equal(scale_integers(max_corner, ratio), compute_bounds(coarse)[1]):
            raise StreamError("the stream's scale and bounding box do not fit its points")
        return _upscale_voxels(coarse, ratio, max_corner, count_bits if resolve else 0)


def _upscale_voxels(
    coarse: np.ndarray, scale: Fraction, max_corner: np.ndarray, count_bits: int
) -> np.ndarray:
    """Upscale within the bounding box. The table may output 2^count_bits voxels, and 0 disables it."""
    fine = super_resolve(coarse, scale, count_bits) if count_bits else scale_integers(coarse, 1 / scale)
    return morton_unique(np.minimum(fine, max_corner))
