import numpy as np
import pytest

import pcc
from pcc.metrics import Comparison
from pcc.testing import sphere


def test_lost_surface_detects_holes():
    ball = sphere(60)
    large, small = (np.linalg.norm(ball - center, axis=1) for center in ([0, 60, 60], [60, 60, 120]))
    comparison = Comparison(ball, ball[(large > 25) & (small > 12)])
    scores = comparison.scores(metrics="lost")
    rim = scores["lost_radius"]
    assert 2 <= rim <= 3
    assert scores["lost_patches"] == 2
    assert np.mean(large < 25 - rim) <= scores["lost_largest_patch"] <= np.mean(large <= 25)
    assert (
        np.mean(small < 12 - rim)
        <= scores["lost_share"] - scores["lost_largest_patch"]
        <= np.mean(small <= 12)
    )
    assert comparison.lost().mean() == scores["lost_share"]
    assert comparison.lost(0.5).mean() == np.mean((large <= 25) | (small <= 12))


@pytest.mark.parametrize("step", [1, 2, 3, 4, 8])
def test_lost_surface_ignores_coarse_quantization(step):
    ball = sphere(80)
    for coarse in (np.rint(ball / step), ball // step):
        assert pcc.compare(ball, coarse * step, metrics="lost")["lost_share"] == 0


def test_lost_surface_tolerates_only_small_displacements():
    ball = sphere(60)
    assert pcc.compare(ball, sphere(56) + 4, metrics="lost")["lost_share"] == 0
    assert pcc.compare(ball, ball + 200, metrics="lost")["lost_share"] == 1


def test_lost_surface_detects_extreme_subsampling():
    assert pcc.compare(sphere(40), sphere(40)[::2000], metrics="lost")["lost_share"] > 0.7


def test_lost_surface_adapts_to_local_density():
    ranges, angles = np.meshgrid(3 * 1.06 ** np.arange(50), np.linspace(0, 2 * np.pi, 300, endpoint=False))
    sweep = np.column_stack(
        [(ranges * np.cos(angles)).ravel(), (ranges * np.sin(angles)).ravel(), 0 * angles.ravel()]
    )
    assert (
        pcc.compare(sweep, sweep.reshape(300, 50, 3)[::2].reshape(-1, 3), metrics="lost")["lost_share"] == 0
    )
    scores = pcc.compare(sweep, sweep[angles.ravel() >= np.pi / 2], metrics="lost")
    assert 0.2 < scores["lost_largest_patch"] <= scores["lost_share"] < 0.25
