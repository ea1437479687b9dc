"""The RAHT stream, and the top-down octree traversal that both encodes and decodes it."""

from decimal import Decimal

import numpy as np

from pcc.attributes import COLOR_QPS
from pcc.attributes.raht.blocks import code_blocks, create_block_scratch
from pcc.attributes.raht.denoise import apply_filter_deltas, compute_filter_deltas, fit_filter_strengths
from pcc.attributes.raht.network import NetworkState, create_network_state, load_pretrained_weights
from pcc.attributes.raht.prediction import LevelState, create_level_state
from pcc.attributes.raht.symbols import MAX_DECISIONS, EntropyCoder, code_bypass_bits
from pcc.attributes.raht.tree import LevelSplit, compute_blur_delta, iterate_level_splits
from pcc.attributes.raht.yuv import VALUE_OFFSET, compute_mean_yuv, convert_to_rgb
from pcc.bitstream.primitives import ByteReader
from pcc.entropy import binary
from pcc.errors import PccError, StreamError
from pcc.jit import jit_no_alloc

# Relative to G-PCC's step, so that a qp gives about the same PSNR in each channel.
_STEPS = np.array([1.3, 1.27, 1.27, 1], np.float32)
_MEAN_BITS, _MEAN_UNIT = 11, 1 / 8
_STRENGTH_BITS, _STRENGTH_UNIT = 3, 1 / 5
_BLOCK_BATCH_SIZE = 4096  # bounds the buffer capacity that the encoder reserves
_MIN_FILTERED_NODES = 200


def encode_color(voxel_coordinates: np.ndarray, rgb: np.ndarray, qp: int) -> bytes:
    """Return the RAHT stream of a cloud's colors.

    Args:
        voxel_coordinates: (N, 3) non-negative integers in Morton order. Duplicates are allowed.
        rgb: (N, 3) uint8.
        qp: The quantization parameter, from 4 to 51, on G-PCC's scale.
    """
    if qp not in COLOR_QPS:
        raise PccError(f"qp must be an integer from {COLOR_QPS[0]} to {COLOR_QPS[-1]}, not {qp!r}")
    if rgb.shape != voxel_coordinates.shape:
        raise PccError(f"rgb has shape {rgb.shape}, but there are {len(voxel_coordinates)} points")
    return bytes([int(qp)]) + encode_with_networks(
        create_network_state(load_pretrained_weights()), voxel_coordinates, rgb, int(qp)
    )


def encode_with_networks(
    networks: NetworkState, voxel_coordinates: np.ndarray, rgb: np.ndarray, qp: int
) -> bytes:
    traversal = _OctreeTraversal(EntropyCoder(*binary.create_encoder(), True), networks, qp)
    traversal.code_levels(voxel_coordinates, np.require(rgb, np.uint8, ["C", "W"]))
    return binary.finish_stream(traversal.coder.state, traversal.coder.buffer)


def decode_color(voxel_coordinates: np.ndarray, data: bytes) -> np.ndarray:
    """Return the (N, 3) uint8 colors of a RAHT stream.

    Args:
        voxel_coordinates: The coordinates that were passed to `encode_color`.
        data: The stream.
    """
    reader = ByteReader(data)
    (qp,) = reader.read_bytes(1)
    if qp not in COLOR_QPS:
        raise StreamError(f"the stream's color qp of {qp} is out of range")
    traversal = _OctreeTraversal(
        EntropyCoder(*binary.create_decoder(reader.read_remaining()), False),
        create_network_state(load_pretrained_weights()),
        qp,
    )
    return convert_to_rgb(traversal.code_levels(voxel_coordinates, np.empty((0, 3), np.uint8)))


class _OctreeTraversal:
    def __init__(self, coder: EntropyCoder, networks: NetworkState, qp: int) -> None:
        self.coder, self._networks, self._block = coder, networks, create_block_scratch()
        self._steps = _STEPS * np.float32(float(2 ** (Decimal(qp - 4) / 6)))  # libm differs between machines

    def code_levels(self, voxel_coordinates: np.ndarray, rgb: np.ndarray) -> np.ndarray:
        """Return the decoded (N, 4) colors. In the decoder, `rgb` is empty."""
        colors, activity = self._code_mean(rgb), np.zeros((1, 4), np.float32)
        for split, point_starts in iterate_level_splits(voxel_coordinates):
            parent_count, child_count = len(split.occupancy), len(point_starts) - 1
            if child_count == parent_count:
                continue
            original_colors = compute_mean_yuv(rgb, point_starts) if self.coder.is_encoding else colors[:0]
            level = create_level_state(split, self._steps, original_colors, colors, activity)
            for first in range(0, parent_count, _BLOCK_BATCH_SIZE):
                stop = min(first + _BLOCK_BATCH_SIZE, parent_count)
                self._reserve_capacity(3 * MAX_DECISIONS * int(split.starts[stop] - split.starts[first]))
                code_blocks(self.coder, self._networks, split, level, self._block, first, stop)
            colors, activity = level.colors, level.activity
            if child_count >= _MIN_FILTERED_NODES and 4 * child_count >= 5 * parent_count:
                self._filter_level(split, level)
        return colors

    def _reserve_capacity(self, decision_count: int) -> None:
        self.coder = self.coder._replace(
            buffer=binary.reserve_capacity(self.coder.state, self.coder.buffer, decision_count)
        )

    def _code_channel_values(self, values: np.ndarray, bits: int) -> np.ndarray:
        """Code one value for each channel, rounded and clipped to `bits`. The padding lane becomes 0."""
        self._reserve_capacity(3 * bits)
        integers = np.rint(values[:3]).clip(0, (1 << bits) - 1)
        return np.array([*(_code_number(self.coder, int(value), bits) for value in integers), 0], np.float32)

    def _code_mean(self, rgb: np.ndarray) -> np.ndarray:
        min_mean, mean = np.array([VALUE_OFFSET - 128] * 3 + [VALUE_OFFSET], np.float32), np.zeros(4)
        if self.coder.is_encoding:
            mean = compute_mean_yuv(rgb, np.array([0, len(rgb)], np.int32))[0]
        return (
            min_mean + _MEAN_UNIT * self._code_channel_values((mean - min_mean) / _MEAN_UNIT, _MEAN_BITS)
        )[None]

    def _filter_level(self, split: LevelSplit, level: LevelState) -> None:
        """Apply the in-loop filter, with a strength for each channel that the encoder signals."""
        # Reuses `coarse` and `blur`, to avoid page faults.
        deltas, optimal_strengths = level.coarse, np.zeros(4, np.float32)
        blur = compute_blur_delta(split.children, level.colors, level.blur)
        compute_filter_deltas(self._networks, split, level, blur, self._block.features, deltas)
        if self.coder.is_encoding:
            fit_filter_strengths(split.children.counts, level, deltas, optimal_strengths)
        strengths = _STRENGTH_UNIT * self._code_channel_values(
            optimal_strengths / _STRENGTH_UNIT, _STRENGTH_BITS
        )
        apply_filter_deltas(level.colors, deltas, strengths)


@jit_no_alloc
def _code_number(coder: EntropyCoder, value: int, bits: int) -> int:
    return code_bypass_bits(coder, value, bits)
