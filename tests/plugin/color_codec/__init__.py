"""A codec that learns color: lossless geometry, and an autoencoder of each block of siblings."""

from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F

from pcc.codecs.causal_octree.shipped import decode_octree, encode_octree
from pcc.codecs.learned import Estimate, LearnedCodec
from pcc.entropy.factorized import FactorizedPrior
from pcc.entropy.prior import as_integers, quantised
from pcc.geometry.grid import Voxels
from pcc.sparse import Level, SparseDown, SparseTensor, SparseUp

COLOR_UNIT = 16  # the network's values are in this many 8-bit levels


class ColorAutoencoder(LearnedCodec):
    name = "color_autoencoder"
    exact = True  # of the geometry
    learned_attributes: ClassVar = {"red": "u1", "green": "u1", "blue": "u1"}

    def __init__(self, width):
        super().__init__()
        self.down, self.prior, self.up = SparseDown(3, width), FactorizedPrior(width), SparseUp(width, 3)

    def analyze_colors(self, batch):
        level = Level.of([voxels.xyz for voxels in batch], self.device)
        rgb = np.concatenate([np.column_stack([*voxels.attributes.values()]) for voxels in batch])
        colors = (torch.tensor(rgb, dtype=torch.float32, device=self.device) - 128) / COLOR_UNIT
        return level, colors, self.down(SparseTensor(level, colors)).features

    def synthesize_colors(self, level, latents):
        return self.up(SparseTensor(level.parent, latents)).select_children(level).features

    def forward(self, batch):
        level, colors, latents = self.analyze_colors(batch)
        distortion = F.mse_loss(self.synthesize_colors(level, quantised(latents, self.training)), colors)
        return Estimate(self.prior(latents).sum() / len(level), distortion, latents)

    def encode(self, voxels):
        latents = as_integers(self.analyze_colors([voxels])[2])
        return {"geometry": encode_octree(voxels.xyz), "attribute_latents": self.prior.encode(latents)}

    def decode(self, sections, grid):
        level = Level.of([xyz := decode_octree(sections["geometry"])], self.device)
        latents = self.prior.decode(sections["attribute_latents"], len(level.parent))
        colors = self.synthesize_colors(level, torch.tensor(latents, dtype=torch.float32, device=self.device))
        rgb = (128 + COLOR_UNIT * colors).cpu().numpy()
        return Voxels(xyz, grid, dict(zip(self.learned_attributes, rgb.T, strict=True)))

    def estimate_bits(self, voxels):
        return super().estimate_bits(voxels) + 8 * len(encode_octree(voxels.xyz))
