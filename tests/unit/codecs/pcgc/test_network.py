import torch

from pcc.codecs.pcgc import Pcgc
from pcc.geometry.grid import voxelise
from pcc.sparse import Level, SparseTensor
from pcc.testing import sphere


@torch.no_grad()
def test_forward_tiled_matches_forward():
    torch.manual_seed(0)
    codec, level = Pcgc(), Level.of([voxelise(sphere(24), 1).xyz])
    source = SparseTensor(level, torch.ones(len(level), 1))
    untiled = codec.encoder[0](source)
    assert torch.equal(codec.encoder[0].forward_tiled(source, 1 << 15).features, untiled.features)
    candidates, logits = codec.decoder[2](untiled)
    tiled, tiled_logits = codec.decoder[2].forward_tiled(untiled, 1 << 15, is_last=False)
    assert torch.equal(tiled_logits, logits)
    assert torch.equal(tiled.features, candidates.features)
