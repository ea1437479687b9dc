"""A complete codec in a user's package: it codes the parent voxels, and learns which children to output."""

import numpy as np
import torch
import torch.nn.functional as F

from pcc.codecs.causal_octree.shipped import decode_octree, encode_octree
from pcc.codecs.learned import Estimate, LearnedCodec
from pcc.entropy.factorized import FactorizedPrior
from pcc.entropy.prior import as_integers, quantised
from pcc.sparse import Level, SparseDown, SparseTensor, SparseUp


class Tiny(LearnedCodec):
    name = "tiny"

    def __init__(self, width):
        super().__init__()
        self.down, self.prior, self.up = SparseDown(1, width), FactorizedPrior(width), SparseUp(width, 1)

    def compute_latents(self, clouds):
        level = Level.of(clouds, self.device)
        return level, self.down(SparseTensor(level, torch.ones(len(level), 1, device=self.device))).features

    def forward(self, batch):
        level, latents = self.compute_latents([voxels.xyz for voxels in batch])
        logits = self.up(SparseTensor(level.parent, quantised(latents, self.training))).features
        distortion = F.binary_cross_entropy_with_logits(logits.view(-1, 8), (level.siblings >= 0).float())
        return Estimate(self.prior(latents).sum() / len(level), distortion, latents)

    def encode(self, voxels):
        level, latents = self.compute_latents([voxels.xyz])
        coordinates = encode_octree(level.parent.xyz.cpu().numpy())
        return {"coordinates": coordinates, "latents": self.prior.encode(as_integers(latents))}

    def decode(self, parts, grid):
        level = Level.of([decode_octree(parts["coordinates"])], self.device)
        latents = self.prior.decode(parts["latents"], len(level)).astype(np.float32)
        children = self.up(SparseTensor(level, torch.from_numpy(latents).to(self.device)))
        logits = children.features.view(-1, 8)
        keep_mask = (logits > 0) | (logits == logits.amax(dim=1, keepdim=True))
        return children.level.xyz[keep_mask.flatten()].cpu().numpy()

    def estimate_bits(self, voxels):
        return super().estimate_bits(voxels) + 8 * len(self.encode(voxels)["coordinates"])
