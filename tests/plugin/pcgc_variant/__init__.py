"""PCGC with attention before the latents, and a scale hyperprior in place of the factorized prior."""

import torch
import torch.nn.functional as F
from torch import nn

from pcc.codecs.pcgc import Pcgc
from pcc.entropy.factorized import FactorizedPrior
from pcc.entropy.gaussian import GaussianPrior
from pcc.entropy.prior import as_integers, quantised
from pcc.sparse import SparseConv, SparseDown, SparseTensor, SparseUp


class WindowAttention(nn.Module):
    """Each voxel attends to the occupied voxels of its 3x3x3 window."""

    def __init__(self, channels):
        super().__init__()
        self.project, self.output = nn.Linear(channels, 3 * channels), nn.Linear(channels, channels)
        nn.init.zeros_(self.output.weight)  # the block starts as the identity, so pretrained weights fit
        nn.init.zeros_(self.output.bias)

    def forward(self, source):
        neighbors = source.level.neighbors  # (N, 27) rows, with -1 for no voxel
        query, key, value = self.project(source.features).chunk(3, dim=1)
        mask = neighbors[:, None] >= 0
        attended = F.scaled_dot_product_attention(query[:, None], key[neighbors], value[neighbors], mask)
        return SparseTensor(source.level, source.features + self.output(attended[:, 0]))


class ScaleSynthesis(nn.Module):
    """The standard deviation of each latent on `level`, from the hyper-latents on its parent."""

    def __init__(self, hyper_channels, channels):
        super().__init__()
        self.up, self.conv = SparseUp(hyper_channels, 16, relu=True), SparseConv(16, channels, gain=0.1)
        nn.init.constant_(self.conv.bias, 1)

    def forward(self, level, hyper_latents):
        children = self.up(SparseTensor(level.parent, hyper_latents))
        return self.conv(children.select_children(level)).features


class PcgcAttention(Pcgc):
    name = "pcgc_attention"

    def __init__(self, latent_channels=8, hyper_channels=4, **settings):
        super().__init__(latent_channels, **settings)
        del self.prior
        self.attention = WindowAttention(32)
        self.hyper_analysis = nn.Sequential(
            SparseConv(latent_channels, 16, relu=True), SparseDown(16, hyper_channels)
        )
        self.hyper_synthesis = ScaleSynthesis(hyper_channels, latent_channels)
        self.hyper_prior, self.gaussian = FactorizedPrior(hyper_channels), GaussianPrior()

    def exact_networks(self):
        return [self.hyper_synthesis]

    def compute_latents(self, hidden):
        return super().compute_latents(self.attention(hidden))

    def estimate_latent_bits(self, latents):
        hyper_latents = self.hyper_analysis(latents).features.float()
        scales = self.hyper_synthesis(latents.level, quantised(hyper_latents, self.training))
        return self.hyper_prior(hyper_latents).sum() + self.gaussian(latents.features, scales).sum()

    def encode_latents(self, latents):
        hyper_latents = as_integers(self.hyper_analysis(latents).features)
        indices = self.select_tables(latents.level, hyper_latents)
        return {
            "hyper_latents": self.hyper_prior.encode(hyper_latents),
            "latents": self.gaussian.encode(as_integers(latents.features), indices),
        }

    def decode_latents(self, parts, level):
        hyper_latents = self.hyper_prior.decode(parts["hyper_latents"], len(level.parent))
        return self.gaussian.decode(parts["latents"], self.select_tables(level, hyper_latents))

    def select_tables(self, level, hyper_latents):
        scales = self.hyper_synthesis(level, torch.tensor(hyper_latents, dtype=torch.float32))
        return self.gaussian.get_table_indices(scales)
