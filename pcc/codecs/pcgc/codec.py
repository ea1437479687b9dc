"""PCGC's training pass and bitstream."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcc.bitstream.primitives import ByteReader, encode_varints
from pcc.codecs.base import Sections
from pcc.codecs.causal_octree.shipped import decode_octree, encode_octree
from pcc.codecs.components.losses import compute_focal_loss
from pcc.codecs.learned import Estimate, LearnedCodec
from pcc.codecs.pcgc.network import DecoderStage, EncoderStage
from pcc.entropy.factorized import FactorizedPrior
from pcc.entropy.prior import as_integers, quantised
from pcc.errors import PccError
from pcc.geometry.density import has_sparse_regions
from pcc.geometry.grid import Grid, Voxels
from pcc.geometry.scaling import encode_scale, parse_scale, read_scale, rescale_voxels
from pcc.sparse import Level, SparseConv, SparseTensor
from pcc.sparse.tiling import get_tile_values


class Pcgc(LearnedCodec):
    """PCGCv2: Wang, Ding, Li and Ma, "Multiscale Point Cloud Geometry Compression", DCC 2021.

        X --> 3 x (down, IRN) --> Y --+-- C_Y --> lossless octree codec --+--> 3 x (up, IRN, top k) --> X_hat
                                      +-- F_Y --> Q --> factorized prior -+

    C_Y are the coordinates of the latents and F_Y their features. The voxel count k of each scale is side
    information. A variant overrides `compute_latents`, `estimate_latent_bits`, `encode_latents` and
    `decode_latents`.

    Args:
        latent_channels: The channel count of F_Y.
        distortion: The occupancy loss, "bce" or "focal".
        focal_alpha: The weight of occupied voxels in the focal loss.
        focal_gamma: The focusing exponent of the focal loss.
        quantiser: The quantization proxy in training, "noise" or "round".
    """

    name = "pcgc"
    alignment = 8
    tile_values = 1 << 21  # floats in a tile's widest tensor on a CPU; the result does not depend on it

    def __init__(
        self,
        latent_channels: int = 8,
        distortion: str = "bce",
        focal_alpha: float = 0.75,
        focal_gamma: float = 2,
        quantiser: str = "noise",
    ) -> None:
        super().__init__()
        if distortion not in ("bce", "focal") or quantiser not in ("noise", "round"):
            raise PccError("codec.distortion must be bce or focal, and codec.quantiser noise or round")
        self.focal_parameters = (focal_alpha, focal_gamma) if distortion == "focal" else None
        self.adds_noise = quantiser == "noise"
        self.encoder: Any = nn.ModuleList(
            [EncoderStage(1, 16, 32), EncoderStage(32, 32, 64), EncoderStage(64, 64, 32)]
        )
        self.to_latents = SparseConv(32, latent_channels)
        self.decoder: Any = nn.ModuleList(
            [DecoderStage(latent_channels, 64), DecoderStage(64, 32), DecoderStage(32, 16)]
        )
        self.prior = FactorizedPrior(latent_channels, gate_last=True)

    def forward(self, batch: Sequence[Voxels]) -> Estimate:
        hidden = self._create_input([voxels.xyz for voxels in batch])
        true_levels = []
        for stage in self.encoder:
            true_levels.append(hidden.level)
            hidden = stage(hidden)
        latents = self.compute_latents(hidden).features.float()
        latent_level = hidden.level
        hidden = SparseTensor(hidden.level, quantised(latents, self.training and self.adds_noise))
        true_rows = hidden.level.rows[:, 0]  # each retained voxel's row in the true level, or -1
        losses = []
        for stage, true_level in zip(self.decoder, reversed(true_levels), strict=True):
            hidden, logits = stage(hidden)
            true_rows = true_level.siblings[true_rows].masked_fill(true_rows[:, None] < 0, -1).flatten()
            losses.append(self._compute_distortion(logits, true_rows >= 0))
            if true_level is not true_levels[0]:
                keep_mask = hidden.level.top(logits.detach(), true_level.sizes) | (true_rows >= 0)
                level, rows = hidden.level.prune_rows(keep_mask)
                hidden, true_rows = (
                    SparseTensor(level, hidden.features.index_select(0, rows)),
                    true_rows[rows],
                )
        logs = {f"distortion_scale{index}": loss.detach() for index, loss in enumerate(losses)}
        bits = self.estimate_latent_bits(SparseTensor(latent_level, latents))
        return Estimate(bits / len(true_levels[0]), torch.stack(losses).mean(), latents, logs)

    def encode(self, voxels: Voxels, scale: float | str = 1, rho: float = 1) -> Sections:
        """Code round(p * `scale`).

        Args:
            voxels: The cloud.
            scale: A number or fraction of at most 1.
            rho: The ratio of decoded voxels to the voxels that remain after scaling.
        """
        if not (isinstance(rho, int | float) and 0 < rho <= 8):
            raise PccError(f"rho must be above 0 and at most 8, not {rho!r}")
        ratio = parse_scale(scale)
        latents, counts = self._analyze_voxels(xyz := rescale_voxels(voxels.xyz, ratio))
        counts[-1] = max(1, math.floor(rho * counts[-1]))
        sparse_flag = b"\1" if has_sparse_regions(xyz) else b""
        return {
            "side": encode_varints(counts) + encode_scale(ratio) + sparse_flag,
            "coordinates": encode_octree(latents.level.get_host_xyz()),  # while a GPU computes the latents
            **self.encode_latents(latents),
        }

    def decode(self, sections: Sections, grid: Grid) -> np.ndarray:
        side_info = ByteReader(sections["side"])
        counts, ratio = [side_info.read_varint() for _ in self.decoder], read_scale(side_info)
        keep_every_parent = bool(side_info.remaining)  # otherwise top-k pruning erases sparse regions
        level = Level.of([decode_octree(sections["coordinates"])], self.device)
        latents = self.decode_latents(sections, level)
        hidden = SparseTensor(level, torch.tensor(latents, dtype=torch.float32, device=self.device))
        for stage, count in zip(self.decoder, counts, strict=True):
            is_last = stage is self.decoder[-1]
            hidden, logits = stage.forward_tiled(
                hidden, get_tile_values(self.device, self.tile_values), is_last
            )
            if keep_every_parent:
                children = logits.view(-1, 8)
                logits = children.scatter(1, children.argmax(1, keepdim=True), math.inf).flatten()
                count = max(count, len(children))
            keep_mask = hidden.level.top(logits, [count])
            if not is_last:
                hidden = hidden.pruned(keep_mask)
        return rescale_voxels(hidden.level.xyz[keep_mask].cpu().numpy(), 1 / ratio)

    def estimate_bits(self, voxels: Voxels, scale: float | str | Fraction = 1, **options: float) -> float:
        """Return the prior's bits for the latents, plus the actual bits of the counts and coordinates."""
        latents, counts = self._analyze_voxels(rescale_voxels(voxels.xyz, ratio := parse_scale(scale)))
        unmodeled = encode_varints(counts) + encode_scale(ratio) + encode_octree(latents.level.get_host_xyz())
        return float(self.estimate_latent_bits(latents)) + 8 * len(unmodeled)

    def compute_latents(self, hidden: SparseTensor) -> SparseTensor:
        """Return the latents, given the 32 channels of the last encoder stage in `hidden`."""
        return self.to_latents(hidden)

    def estimate_latent_bits(self, latents: SparseTensor) -> Tensor:
        """Return the total bits of unquantized `latents`: with noise added in training, else rounded."""
        return self.prior(latents.features).sum()

    def encode_latents(self, latents: SparseTensor) -> Sections:
        """Return the `latents` section and any side information that it needs, such as `hyper_latents`."""
        return {"latents": self.prior.encode(as_integers(latents.features))}

    def decode_latents(self, sections: Sections, level: Level) -> np.ndarray:
        """Return the (len(level), channels) integers that `encode_latents` coded."""
        return self.prior.decode(sections["latents"], len(level))

    def _create_input(self, clouds: Sequence[np.ndarray]) -> SparseTensor:
        level = Level.of(clouds, self.device)
        return SparseTensor(level, torch.ones(len(level), 1, device=self.device))

    def _analyze_voxels(self, xyz: np.ndarray) -> tuple[SparseTensor, list[int]]:
        """Return the latents, and the voxel count at each finer scale, from coarse to fine."""
        hidden = self._create_input([xyz])
        counts: list[int] = []
        for stage in self.encoder:
            counts.insert(0, len(hidden.level))
            hidden = stage.forward_tiled(hidden, get_tile_values(self.device, self.tile_values))
        return self.compute_latents(hidden), counts

    def _compute_distortion(self, logits: Tensor, occupied: Tensor) -> Tensor:
        """Return the mean occupancy loss of the candidates, in nats."""
        if self.focal_parameters:
            return compute_focal_loss(logits, occupied, *self.focal_parameters).mean()
        return F.binary_cross_entropy_with_logits(logits.float(), occupied.float())
