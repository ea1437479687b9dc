"""Integer channels with the same rows. Each has its own model, and blocks of rows are coded in parallel."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from pcc.attributes.lossless import categorical
from pcc.attributes.lossless.neighbors import find_causal_neighbors
from pcc.attributes.lossless.sequential import MAX_LAG, SequentialPredictor, find_best_lag
from pcc.attributes.lossless.spatial import SpatialPredictor
from pcc.bitstream.primitives import ByteReader, encode_length_prefixed, encode_varints
from pcc.entropy import binary
from pcc.errors import StreamError
from pcc.geometry.morton import argsort_morton
from pcc.utils.threads import map_parallel

# The first three methods visit the rows in their own order, and the other two in Morton order.
SEQUENTIAL, COORDINATE, CATEGORICAL, SPATIAL, SPATIAL_CATEGORICAL = range(5)
_BLOCK_ROWS, _TRIAL_ROWS = 1 << 19, 1 << 13
_COORDINATE_BITS = 21


class MortonOrderedPoints:
    """The positions of the rows: `voxel_coordinates` in Morton order, and the index of each in `rows`."""

    def __init__(self, xyz: np.ndarray) -> None:
        """`xyz` is (N, 3) non-negative int64, in row order."""
        self._xyz = xyz >> max(int(xyz.max()).bit_length() - _COORDINATE_BITS, 0)

    def __len__(self) -> int:
        return len(self._xyz)

    @cached_property
    def rows(self) -> np.ndarray:
        return argsort_morton(self._xyz)

    @cached_property
    def voxel_coordinates(self) -> np.ndarray:
        return self._xyz.take(self.rows, axis=0)


@dataclass
class IntegerChannel:
    """A column of int64 `values` in [0, max_value], with its coding parameters and coded blocks."""

    values: np.ndarray
    max_value: int
    method: int = SEQUENTIAL
    lag: int = 2
    min_value: int = 0  # of a coordinate: the value that 0 stands for
    streams: list[bytes] = field(default_factory=list)  # one for each block

    @classmethod
    def from_reader(
        cls, reader: ByteReader, row_count: int, max_value: int, min_value: int = 0
    ) -> "IntegerChannel":
        """Parse a channel. Its values are zeros until `decode_channels` fills them."""
        channel = cls(np.zeros(row_count, np.int64), max_value, min_value=min_value)
        if max_value:
            channel.method, channel.lag = reader.read_varint(), reader.read_varint()
            if (
                channel.method not in (COORDINATE, *_list_methods(max_value))
                or not 2 <= channel.lag <= MAX_LAG
            ):
                raise StreamError(
                    f"the stream has a channel with an unknown method or lag: {channel.method}, {channel.lag}"
                )
            channel.streams = [reader.read_length_prefixed() for _ in _split_blocks(row_count)]
        return channel

    def to_bytes(self) -> bytes:
        if not self.max_value:
            return b""
        return encode_varints([self.method, self.lag]) + b"".join(map(encode_length_prefixed, self.streams))


class _Block:
    """The model state that the channels of one range of rows share."""

    def __init__(self, span: slice, points: MortonOrderedPoints | None) -> None:
        self.span, self.points, self.count = span, points, span.stop - span.start
        self.sequential_predictor, self.ranges = SequentialPredictor(self.count), None
        self.previous_categories = {
            method: np.zeros(self.count, np.uint8) for method in (CATEGORICAL, SPATIAL_CATEGORICAL)
        }

    @cached_property
    def neighbors(self) -> np.ndarray:
        return find_causal_neighbors(self._required_points.voxel_coordinates[self.span])

    @cached_property
    def spatial_predictor(self) -> SpatialPredictor:
        return SpatialPredictor(self._required_points.voxel_coordinates[self.span], self.neighbors)

    @property
    def _required_points(self) -> MortonOrderedPoints:
        if self.points is None:
            raise StreamError("the stream is corrupt: a spatial method is used where there are no positions")
        return self.points

    def code_channel(self, channel: IntegerChannel, stream: bytes | None) -> bytes:
        """Encode this block of `channel`, or decode it from `stream`."""
        rows = self._required_points.rows[self.span] if channel.method >= SPATIAL else self.span
        values, max_value = channel.values[rows], channel.max_value
        decision_count = self.count * (2 * max_value.bit_length() + 8)
        coder = binary.create_encoder(decision_count) if stream is None else binary.create_decoder(stream)
        if channel.method == SPATIAL:
            self.spatial_predictor.code_channel(coder, values, max_value)
        elif channel.method == SEQUENTIAL:
            self.sequential_predictor.code_channel(coder, values, max_value, channel.lag)
        elif channel.method == COORDINATE:
            self.sequential_predictor.code_channel(
                coder, values, max_value, channel.lag, channel.min_value, self.ranges
            )
            axis_values = values + float(channel.min_value)
            self.ranges = (
                axis_values
                if self.ranges is None
                else np.sqrt(self.ranges * self.ranges + axis_values * axis_values)
            )
        else:
            neighbor_rows = (
                categorical.get_sequential_neighbors(self.count, channel.lag)
                if channel.method == CATEGORICAL
                else self.neighbors
            )
            previous_categories = self.previous_categories[channel.method]
            categorical.code_categories(coder, values, max_value, neighbor_rows, previous_categories)
            previous_categories[:] = previous_categories << 4 | values >> max(max_value.bit_length() - 4, 0)
        if stream is None:
            return binary.finish_stream(*coder)
        binary.check_truncation(*coder)
        channel.values[rows] = values
        return stream


def choose_methods(channels: Sequence[IntegerChannel], points: MortonOrderedPoints) -> None:
    """Set each channel's `lag` and `method` by encoding a sample of rows with every method."""
    if not (channels := [channel for channel in channels if channel.max_value]):
        return
    row_count = len(channels[0].values)
    start = max(row_count - _TRIAL_ROWS, 0) // 2
    block = _Block(slice(start, min(start + _TRIAL_ROWS, row_count)), points)
    for channel in channels:
        channel.lag, sizes = find_best_lag(channel.values), {}
        previous_categories = {
            method: categories.copy() for method, categories in block.previous_categories.items()
        }
        for method in _list_methods(channel.max_value):
            sizes[method] = len(block.code_channel(replace(channel, method=method), None))
        channel.method = min(sizes, key=sizes.__getitem__)
        block.previous_categories |= {
            method: categories
            for method, categories in previous_categories.items()
            if method != channel.method
        }


def encode_channels(channels: Sequence[IntegerChannel], points: MortonOrderedPoints | None = None) -> None:
    """Fill the `streams` of each channel. The spatial methods need `points`."""
    blocks = _code_blocks(channels, points, is_decoding=False)
    for index, channel in enumerate(channels):
        channel.streams = [block[index] for block in blocks]


def decode_channels(channels: Sequence[IntegerChannel], points: MortonOrderedPoints | None = None) -> None:
    """Fill the `values` of each channel. The spatial methods need `points`."""
    _code_blocks(channels, points, is_decoding=True)


def encode_sequence(values: np.ndarray, max_value: int) -> bytes:
    """Encode int64 `values` in [0, `max_value`] with the sequential model."""
    encode_channels([channel := IntegerChannel(values, max_value)])
    return channel.to_bytes()


def decode_sequence(reader: ByteReader, row_count: int, max_value: int) -> np.ndarray:
    """Read `row_count` values that `encode_sequence` encoded with the same `max_value`."""
    decode_channels([channel := IntegerChannel.from_reader(reader, row_count, max_value)])
    return channel.values


def _code_blocks(
    channels: Sequence[IntegerChannel], points: MortonOrderedPoints | None, is_decoding: bool
) -> list[list[bytes]]:
    if not channels:
        return []
    if points and any(channel.method >= SPATIAL for channel in channels):
        _ = points.voxel_coordinates  # fills the cache before the threads start

    def code_block(index: int, span: slice) -> list[bytes]:
        block = _Block(span, points)
        return [
            block.code_channel(channel, channel.streams[index] if is_decoding else None)
            if channel.max_value
            else b""
            for channel in channels
        ]

    spans = _split_blocks(len(channels[0].values))
    return map_parallel(code_block, range(len(spans)), spans)


def _list_methods(max_value: int) -> tuple[int, ...]:
    if max_value > categorical.MAX_CATEGORY:
        return SEQUENTIAL, SPATIAL
    return SEQUENTIAL, SPATIAL, CATEGORICAL, SPATIAL_CATEGORICAL


def _split_blocks(row_count: int) -> list[slice]:
    """Split the rows into blocks: an even number if there are enough rows, whatever the thread count."""
    block_count = 1 if row_count < _BLOCK_ROWS // 8 else 2 * -(-row_count // (2 * _BLOCK_ROWS))
    return [
        slice(*ends)
        for ends in pairwise(row_count * index // block_count for index in range(block_count + 1))
    ]
