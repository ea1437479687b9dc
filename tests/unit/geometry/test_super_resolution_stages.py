from fractions import Fraction

import numpy as np
import pytest

import pcc
from pcc.geometry.scaling import scale_integers
from pcc.geometry.super_resolution import _plan_stages
from pcc.testing import sphere

SCALES = ["1/4", "3/8", "1/2", "3/4", "7/8", "15/16"]


@pytest.mark.parametrize("scale", [*SCALES, "1/32", "1/3", "5/17"])
def test_stages_compose_to_codec_rounding(scale):
    values = fine = np.arange(2000)
    for stage in reversed(_plan_stages(1 / Fraction(scale))):
        coarse = stage.downscale(values)
        assert np.isin(values - stage.compute_first_child(coarse), (0, 1)).all()
        values = coarse
    assert np.array_equal(values, scale_integers(fine, Fraction(scale)))


def test_upsample_adds_no_negative_coordinates():
    assert pcc.upsample(sphere(6), "1/4", coarse=True).xyz.min() == 0
