import numpy as np
import pytest

from pcc.evaluation.sequences import find_sequence_peak

XYZ = np.array([[0.0, 0, 0], [300, 200, 100]])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("longdress/Ply/longdress_vox10_1051", 1023),
        ("Thaidancer_viewdep_vox12.ply", 4095),
        ("House_without_roof_00057_vox12", 4095),
        ("ULB_Unicorn_HiRes_vox15_n", 32767),
        ("basketball_player_vox11_00000200", 2047),
        ("queen_0200", 1023),
        ("Ford_02_vox1mm-0100", 30000),
        ("citytunnel_q1mm", 30000),
        ("longdress_vox9", None),
        ("longdress_vox10_1300_crop", None),
        ("banana_vox10", None),
    ],
)
def test_find_sequence_peak_matches_file_name(name, expected):
    assert find_sequence_peak(name, XYZ) == expected


@pytest.mark.parametrize(
    ("name", "scale"), [("loot_vox10_1200", 4), ("loot_vox10_1200", 1e-3), ("ford_01_q1mm", 1e-3)]
)
def test_find_sequence_peak_ignores_rescaled_copy(name, scale):
    assert find_sequence_peak(name, XYZ * scale) is None
