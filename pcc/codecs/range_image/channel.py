"""Coding of one channel of a range image, range or intensity, under an MLP that adapts as it codes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pcc.bitstream.primitives import ByteReader, encode_length_prefixed, encode_varints
from pcc.codecs.causal_octree.network import (
    LINEAR_FLOOR,
    MASTER_WEIGHT_BITS,
    Network,
    OptimizerState,
    apply_rmsprop_step,
    backpropagate_layer,
    build_network,
    build_optimizer_state,
    interleave_row_pairs,
    run_forward_pass,
)
from pcc.codecs.range_image import intervals
from pcc.codecs.range_image.features import (
    BATCH_SIZE,
    Wavefront,
    count_inputs,
    create_wavefront,
    prepare_batch,
)
from pcc.codecs.range_image.mixture import (
    MAX_VALUE,
    OUTPUT_COUNT,
    SYMBOLS,
    create_mixture,
    decode_symbols,
    encode_symbols,
    load_parameters,
    select_symbols,
    store_gradients,
)
from pcc.codecs.range_image.rings import RangeImage
from pcc.errors import StreamError
from pcc.jit import jit_internal, jit_no_alloc
from pcc.jit.simd.int16 import BLOCK_ROWS
from pcc.utils.threads import map_parallel

_COLUMNS = 16  # `multiply` needs a multiple of this many outputs
_EMPTY = np.empty(0, np.float32)


@dataclass(frozen=True)
class ChannelSettings:
    """One channel's network and its online adaptation. conf/codec/range_image.yaml explains the fields."""

    extended_context: bool
    widths: Sequence[int]
    learning_rate: float
    update_interval: int
    lr_boost: int
    boost_half_life: int
    snr_gain: int
    dense_updates: int
    update_stride: int

    def __post_init__(self) -> None:
        """Kernels check no bounds, so every setting is checked here."""
        limits = {
            "update_interval": range(2 * BATCH_SIZE, 4097, BLOCK_ROWS),
            "lr_boost": range(17),
            "boost_half_life": range(1, 1 << 16),
            "snr_gain": range(65),
            "dense_updates": range(1 << 20),
            "update_stride": range(1, 65),
        }
        for name, allowed in limits.items():
            if not isinstance(value := getattr(self, name), int) or value not in allowed:
                raise ValueError(f"{name} must be an integer in {allowed}, not {value!r}")
        allowed = range(_COLUMNS, 1025, _COLUMNS)
        if not self.widths or not all(isinstance(width, int) and width in allowed for width in self.widths):
            raise ValueError(f"widths must be integers in {allowed}, not {self.widths}")
        if not 0 <= self.learning_rate <= (limit := 1 / (1 + self.lr_boost) / (1 + self.snr_gain)):
            raise ValueError(f"learning_rate must be from 0 to {limit:g}, not {self.learning_rate}")

    def get_layer_shapes(self, is_guided: bool) -> list[tuple[int, int]]:
        """Return (outputs, inputs) of each layer."""
        sizes = [count_inputs(bool(self.extended_context), is_guided), *self.widths, OUTPUT_COUNT]
        return [(outputs, inputs) for inputs, outputs in pairwise(sizes)]


@dataclass(frozen=True)
class EncodedChannel:
    data: bytes
    values: np.ndarray  # (slots,) float32, as the decoder will see them
    cross_entropy: float  # in bits, under the model as it adapted


class ChannelCoder:
    """Codes integers from 0 to MAX_VALUE. Every substream starts from the stored weights."""

    def __init__(self, settings: ChannelSettings, weights: Sequence[np.ndarray]) -> None:
        """`weights` are each layer's int16 (outputs, inputs)."""
        self.settings = settings
        *hidden, head = (matrix.T for matrix in weights)
        self._layers = [*hidden, np.pad(head, ((0, 0), (0, -OUTPUT_COUNT % _COLUMNS)))]
        self.point_count = self.adapted_point_count = 0  # totals so far, for the profiler

    def encode(
        self,
        image: RangeImage,
        values: np.ndarray,
        guide: np.ndarray | None = None,
        thresholds: np.ndarray | None = None,
    ) -> EncodedChannel:
        """Code one value per point.

        Args:
            image: The points' arrangement.
            values: Integers in row order.
            guide: The `values` of the coded range channel, if this is another channel.
            thresholds: For rate-distortion optimization, a number per point. The value moves by one in the
                direction of its sign if that multiplies the probability by its magnitude; 0 forbids a move.
        """
        max_value, source = int(values.max()), image.scatter_values(values)
        if values.min() < 0 or max_value > MAX_VALUE:
            raise ValueError(f"values must be from 0 to {MAX_VALUE}, not {values.min()} to {max_value}")
        padded_thresholds = _EMPTY if thresholds is None else image.scatter_values(thresholds)
        sizes = np.add.reduceat(image.bounds[:, 1] - image.bounds[:, 0], image.substreams[:-1])
        coders = [intervals.create_encoder(int(size)) for size in sizes]
        coded, bits = self._code(image, coders, max_value, guide, source, padded_thresholds)
        *others, last = (intervals.finish_encoder(*coder) for coder in coders)
        return EncodedChannel(
            encode_varints([max_value]) + b"".join(map(encode_length_prefixed, others)) + last, coded, bits
        )

    def decode(self, image: RangeImage, data: bytes, guide: np.ndarray | None = None) -> np.ndarray:
        """Return the (slots,) float32 values."""
        if (max_value := (reader := ByteReader(data)).read_varint()) > MAX_VALUE:
            raise StreamError(f"a channel declares values up to {max_value}, and the limit is {MAX_VALUE}")
        substreams = [*(reader.read_length_prefixed() for _ in image.substreams[2:]), reader.read_remaining()]
        coders = [intervals.create_decoder(substream) for substream in substreams]
        values, _ = self._code(image, coders, max_value, guide, _EMPTY, _EMPTY)
        for coder in coders:
            intervals.finish_decoder(*coder)
        return values

    def _code(
        self,
        image: RangeImage,
        coders: list[tuple[np.ndarray, np.ndarray]],
        max_value: int,
        guide: np.ndarray | None,
        source: np.ndarray,
        thresholds: np.ndarray,
    ) -> tuple[np.ndarray, float]:
        settings, values = self.settings, np.zeros(len(image.positions), np.float32)
        no_head = np.zeros((0, _COLUMNS), np.int16)  # the last of `_layers` gives the outputs
        rates = [settings.learning_rate] * (len(self._layers) + 1)
        schedule = [getattr(settings, name) for name in _SCHEDULE]

        def code_substream(substream: int) -> tuple[float, int]:
            return _code_substream(
                image,
                create_wavefront(image, substream, values, guide, bool(settings.extended_context)),
                build_network(self._layers, no_head, settings.update_interval),
                build_optimizer_state(self._layers, no_head, settings.update_interval, rates, schedule),
                create_mixture(),
                *coders[substream],
                max_value,
                source,
                thresholds,
            )

        bits, adapted_counts = zip(*map_parallel(code_substream, range(len(coders))), strict=True)
        self.point_count += len(image.slots)
        self.adapted_point_count += sum(adapted_counts)
        return values, sum(bits)


_SCHEDULE = "lr_boost", "boost_half_life", "snr_gain", "dense_updates", "update_stride"
_LR_BOOST, _BOOST_HALF_LIFE, _SNR_GAIN, _DENSE_UPDATES, _UPDATE_STRIDE = range(len(_SCHEDULE))


@jit_internal
def _update_weights(network: Network, optimizer: OptimizerState) -> None:
    """Take one RMSprop step on the chunk whose output errors are in `optimizer.scratch[0]`."""
    offsets, widths, schedule = network.offsets, network.widths, optimizer.schedule_parameters
    optimizer.steps[0] += 1
    network.values[network.starts[-2] :] = 1  # backpropagation gates on outputs > 0, and these have no ReLU
    for layer in range(len(widths) - 2, -1, -1):
        backpropagate_layer(network, optimizer, layer)
    rate, half_life = optimizer.rates[0], schedule[_BOOST_HALF_LIFE]
    rate += rate * schedule[_LR_BOOST] * half_life // (half_life + optimizer.steps[0])
    for layer in range(len(widths) - 1):
        part = slice(offsets[layer], offsets[layer + 1])
        master_weights, gradient = optimizer.weights[part], optimizer.gradient[part]
        step_count = min(optimizer.steps[0], 256)
        apply_rmsprop_step(
            master_weights,
            gradient,
            optimizer.gradient_mean[part],
            optimizer.gradient_rms[part],
            rate,
            schedule[_SNR_GAIN],
            step_count,
        )
        interleave_row_pairs(
            master_weights, widths[layer], widths[layer + 1], MASTER_WEIGHT_BITS, network.weights[part]
        )
    optimizer.scratch[0, : len(network.rows) * widths[-1]] = 0


@jit_no_alloc
def _code_substream(
    image: RangeImage,
    wavefront: Wavefront,
    network: Network,
    optimizer: OptimizerState,
    mixture: np.ndarray,
    state: np.ndarray,
    buffer: np.ndarray,
    max_value: int,
    source: np.ndarray,
    thresholds: np.ndarray,
) -> tuple[float, int]:
    """Encode `source`, or decode if it is empty. Return the cross-entropy and the points learned from."""
    input_count, stride, slots = network.widths[0], network.widths[-1], wavefront.batch[1]
    filled = chunk_index = adapted_count = 0
    bits, is_learning = 0.0, optimizer.rates[0] > 0
    while True:
        count = prepare_batch(image, wavefront, network.values[filled * input_count :], input_count)
        if count == 0:
            return bits, adapted_count
        run_forward_pass(network, filled, count, LINEAR_FLOOR)
        outputs = network.values[network.starts[-2] + filled * stride :]
        load_parameters(mixture, outputs, stride, count, wavefront.workspace)
        if len(source):
            for lane in range(count):
                mixture[np.uint64(SYMBOLS + lane)] = source[np.uint64(slots[lane])]
            if len(thresholds):
                select_symbols(mixture, thresholds, slots, count, max_value)
            bits -= math.log2(encode_symbols(mixture, state, buffer, count, max_value))
        else:
            decode_symbols(mixture, state, buffer, count, max_value)
        for lane in range(count):
            wavefront.values[np.uint64(slots[lane])] = mixture[np.uint64(SYMBOLS + lane)]
        if is_learning:
            store_gradients(mixture, optimizer.scratch[0, filled * stride :], stride, count, max_value)
        filled += count
        if filled + BATCH_SIZE > len(network.rows):
            if is_learning:
                _update_weights(network, optimizer)
                adapted_count += filled
            filled, chunk_index = 0, chunk_index + 1
            is_learning = optimizer.rates[0] > 0 and (
                chunk_index < optimizer.schedule_parameters[_DENSE_UPDATES]
                or chunk_index % optimizer.schedule_parameters[_UPDATE_STRIDE] == 0
            )
