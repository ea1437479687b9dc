import numpy as np
import pytest

import pcc
from pcc.anchors.draco import Draco
from pcc.evaluation.conventions import CONVENTIONS
from pcc.evaluation.evaluate import evaluate_codec
from pcc.metrics import Surface


@pytest.mark.parametrize(
    ("name", "step", "peak"),
    [
        ("kitti_mpeg", 0.064, 30),
        ("kitti_reno", 0.064, 59.7),
        ("kitti_ehem", 0.0977, 59.7),
        ("kitti_octattention", 0.0391, 80),
        ("kitti_voxelcontext", 0.0391, 80 / 3**0.5),
        ("kitti_pccs", 160 / 4096, 59.7),
    ],
)
def test_convention_matches_published_step_and_peak(name, step, peak):
    xyz, convention = np.array([[-79.0, 1, 2], [81, 1, 2]]), CONVENTIONS[name]
    assert convention.compute_step(xyz, 12) == pytest.approx(step, rel=1e-3)
    assert convention.compute_peak(Surface(xyz)) == pytest.approx(peak)


def test_octattention_convention_equals_coding_normalized_cloud():
    xyz = np.random.default_rng(0).normal([3, -2, 1], 10, (2000, 3))
    normalized = (xyz - xyz.mean(axis=0)) / np.abs(xyz - xyz.mean(axis=0)).max()
    rounded = np.rint((normalized + 1) * 255 / 2) * 2 / 255 - 1
    convention = CONVENTIONS["kitti_octattention"]
    step, peak = convention.compute_step(xyz, 8), convention.compute_peak(Surface(xyz))
    row = evaluate_codec(
        "", pcc.PointCloud(xyz), Draco(step=step), peak=peak, offset=convention.compute_offset(xyz, step)
    ).to_row()
    assert row["d1_psnr"] == pytest.approx(pcc.compare(normalized, rounded, peak=1)["d1_psnr"], abs=1e-4)
