import numpy as np
import pytest
import torch

import pcc
from pcc.codecs.pcgc import Pcgc
from pcc.evaluation.profiler import profile_model
from pcc.geometry.grid import voxelise
from pcc.testing import sphere


def test_pcgc_macs_match_manual_count(untrained_pcgc):
    # Two voxels side by side: 4 window pairs, one parent, and a single voxel at every coarser scale.
    report = profile_model(pcc.load_model(untrained_pcgc), pcc.PointCloud(np.array([[0, 0, 0], [1, 0, 0]])))

    def count_unit_macs(c, pairs, rows):
        windows = c * c // 4 + c // 4 * c // 2 + c // 4 * c // 4
        return 3 * (pairs * windows + rows * (c * c // 4 + c // 4 * c // 2))

    encoder = 4 * 16 + 2 * 16 * 32 + count_unit_macs(32, 1, 1)
    encoder += 32 * 32 + 32 * 64 + count_unit_macs(64, 1, 1)
    encoder += 64 * 64 + 64 * 32 + count_unit_macs(32, 1, 1) + 32 * 8
    # Each decoder stage makes 8 children of one voxel, and all 8 see each other: 64 pairs.
    decoder = sum(
        8 * a * c + 64 * c * c + count_unit_macs(c, 64, 8) + 64 * c for a, c in ((8, 64), (64, 32), (32, 16))
    )
    assert (report["encode"]["macs"], report["decode"]["macs"]) == (encoder, decoder)
    assert report["decode"]["macs_per_point"] == decoder / 2
    assert (report["parameters"], report["prior_parameters"]) == (778_135, 352)
    assert sum(layer["parameters"] for layer in report["encode"]["layers"]) == 408_008


def test_decode_applies_scale_and_rho_from_stream(untrained_pcgc):
    xyz = sphere(20)
    data = pcc.encode(xyz, model=untrained_pcgc, options={"scale": 0.5, "rho": 1.5})
    decoded = pcc.decode(data, model=untrained_pcgc).xyz
    assert len(decoded) == int(1.5 * len(np.unique((xyz + 1) // 2, axis=0)))
    assert not (decoded % 2).any()
    assert decoded.max() >= 40


@pytest.mark.parametrize("options", [{"rho": 0}, {"rho": "x"}, {"scale": 2}, {"scale": "x"}, {"nope": 1}])
def test_encode_names_invalid_option(untrained_pcgc, options):
    with pytest.raises(pcc.PccError, match=next(iter(options))):
        pcc.encode(sphere(3), model=untrained_pcgc, options=options)


def test_focal_distortion_reduces_to_half_cross_entropy():
    batch, losses = [voxelise(sphere(6), 1), voxelise(sphere(4), 1)], []
    for settings in ({}, {"distortion": "focal", "focal_alpha": 0.5, "focal_gamma": 0}):
        torch.manual_seed(0)
        losses.append(Pcgc(**settings)(batch).distortion.item())
    assert losses[1] == pytest.approx(losses[0] / 2, rel=1e-5)
