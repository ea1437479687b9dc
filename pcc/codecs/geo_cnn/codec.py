"""The PCC_GEO_CNN codec, whose settings select version 1 or 2."""

from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np

from pcc.bitstream.primitives import ByteReader, encode_signed_varints
from pcc.codecs.base import Runtime, Sections
from pcc.codecs.components.dense.autoencoder import Autoencoder
from pcc.codecs.components.dense.blocks import split_batches
from pcc.codecs.components.dense.codec import BlockCodec, BlockDecision, CodingPlan
from pcc.codecs.components.dense.latents import BlockSymbols, FactorizedBottleneck
from pcc.codecs.components.dense.layers import ConvLayer
from pcc.codecs.components.dense.thresholds import (
    FIXED_THRESHOLD,
    passes_fixed_threshold,
    select_threshold,
    select_voxels,
)
from pcc.codecs.geo_cnn import network, seamless
from pcc.errors import PccError, StreamError
from pcc.geometry.grid import Grid

_NO_OUTPUT = 0  # the threshold of a block without points, which is coded only as its neighbors' margin
_PROBE_SIDE = 40  # voxels that the latents of a probe span


class GeoCnn(BlockCodec):
    """PCC_GEO_CNN, by Quach, Valenzise and Dufaux.

    Version 1: "Learning Convolutional Transforms for Lossy Point Cloud Geometry Compression", ICIP 2019.
    Version 2: "Improved Deep Point Cloud Geometry Compression", MMSP 2020.

        x --> f_a --> y --> Q --> y_hat --> entropy coder --> y_hat --> f_s --> threshold --> x_hat
                      |                           ^ sigma
                      +--> h_a --> Q --> z_hat --> h_s        (only with `hyperprior`)

    Args:
        transforms: "v1", or "v2" for the progressive residual transforms.
        channels: The channel count of the latents.
        hyperprior: Whether to use a scale hyperprior instead of a factorized prior.
        seamless: Whether to evaluate the cloud as one grid. It needs "v1" without a hyperprior.
        alpha: The weight of occupied voxels in the focal loss.
        gamma: The focusing exponent of the focal loss.
        threshold: The default of the encoder option, "fixed" or "search".
        quantiser: The quantization proxy in training, "noise" or "round".
    """

    name = "geo_cnn"

    def __init__(
        self,
        transforms: str = "v1",
        channels: int = 32,
        hyperprior: bool = False,
        seamless: bool = True,
        alpha: float = 0.9,
        gamma: float = 2,
        threshold: str = "fixed",
        quantiser: str = "noise",
    ) -> None:
        if transforms not in ("v1", "v2") or (seamless and (hyperprior or transforms != "v1")):
            raise PccError("codec.transforms must be v1 or v2; codec.seamless needs v1 without a hyperprior")
        analysis, synthesis = (
            network.build_v1_transforms if transforms == "v1" else network.build_v2_transforms
        )(channels)
        entropy = network.build_hyperprior(channels) if hyperprior else FactorizedBottleneck(channels)
        super().__init__([Autoencoder(analysis, synthesis, entropy, alpha)], gamma, threshold, quantiser)
        self.channels, self.seamless = channels, seamless

    def prepare(self, tensors: dict[str, Any], runtime: Runtime) -> None:
        super().prepare(tensors, runtime)
        for layer in self.modules():
            if isinstance(layer, ConvLayer):
                layer.padded = not self.seamless

    def decode(self, sections: Sections, grid: Grid) -> np.ndarray:
        if not self.seamless:
            return super().decode(sections, grid)
        blocks, size, models, thresholds = self._read_layout(sections)
        if all(threshold == _NO_OUTPUT for threshold in thresholds):
            raise StreamError("the stream has no block with points")
        reader = ByteReader(sections["background"])
        background_latents = np.array([reader.read_signed_varint() for _ in range(self.channels)]).reshape(
            1, -1, 1, 1, 1
        )
        latents = dict(
            zip(map(tuple, blocks.tolist()), self.decode_latents(sections, models, size), strict=True)
        )
        output_thresholds = {
            block: threshold
            for block, threshold in zip(latents, thresholds, strict=True)
            if threshold != _NO_OUTPUT
        }
        return np.concatenate(
            [
                (np.array(block) - 1) * size + select_voxels(probabilities, output_thresholds[block])
                for block, probabilities in self._synthesize_blocks(
                    latents, list(output_thresholds), background_latents, size
                )
            ]
        )

    def _synthesize_blocks(
        self,
        latents: dict[seamless.Block, np.ndarray],
        blocks: list[seamless.Block],
        background_latents: np.ndarray,
        size: int,
    ) -> Iterator[tuple[seamless.Block, np.ndarray]]:
        for batch in split_batches(blocks, size, self.device):
            inputs = np.concatenate(
                [seamless.gather_with_margin(latents, block, background_latents) for block in batch]
            )
            yield from zip(batch, self.models[0].synthesize_blocks(inputs), strict=True)

    def _probe_blocks(
        self,
        latents: dict[seamless.Block, np.ndarray],
        occupied: dict[seamless.Block, np.ndarray],
        background_latents: np.ndarray,
    ) -> Iterator[seamless.Block]:
        """Yield the blocks whose densest 8^3 voxels alone show that the fixed threshold selects points."""
        for batch in split_batches(list(occupied), _PROBE_SIDE, self.device):
            windows = [
                seamless.extract_densest_window(latents, block, background_latents, occupied[block])
                for block in batch
            ]
            probabilities = self.models[0].synthesize_blocks(np.concatenate(windows))
            yield from compress(batch, map(passes_fixed_threshold, probabilities))

    def _plan_blocks(
        self, blocks: np.ndarray, clouds: list[np.ndarray], size: int, search: bool, rate_weight: float
    ) -> CodingPlan:
        if not self.seamless:
            return super()._plan_blocks(blocks, clouds, size, search, rate_weight)
        # Block coordinates start at 1, so that a block in the margin is never negative.
        analysis = self.models[0].analyze_blocks
        occupied = dict(zip(map(tuple, (blocks + 1).tolist()), clouds, strict=True))
        background_latents = seamless.compute_background(analysis, self.device)
        latents = {
            block: symbols
            for block, symbols in seamless.analyze_with_margins(analysis, occupied, size, self.device)
            if block in occupied or (symbols != background_latents).any()
        }
        thresholds = (
            {}
            if search
            else dict.fromkeys(self._probe_blocks(latents, occupied, background_latents), FIXED_THRESHOLD)
        )
        undecided = [block for block in occupied if block not in thresholds]
        for block, probabilities in self._synthesize_blocks(latents, undecided, background_latents, size):
            thresholds[block] = max(select_threshold(probabilities, occupied[block], search), 1)
        decisions = [
            BlockDecision(0, thresholds.get(block, _NO_OUTPUT), BlockSymbols(symbols))
            for block, symbols in latents.items()
        ]
        return CodingPlan(
            np.array(list(latents)),
            size,
            decisions,
            {"background": encode_signed_varints(background_latents.ravel())},
        )
