from fractions import Fraction

import numpy as np
import pytest

import pcc
from pcc.geometry.scaling import scale_integers
from pcc.testing import same_points, sphere


@pytest.mark.parametrize("shift", [8, -400])
def test_upsample_accepts_coarse_and_original_units(cli, shift):
    xyz, scale = sphere(30) + shift, Fraction(3, 4)
    coarse = np.unique(scale_integers(xyz, scale), axis=0)
    pcc.write("coarse.ply", coarse)
    pcc.write("back.ply", coarse / 0.75)
    cli("upsample", "coarse.ply", "a.ply", "--scale", "3/4", "--coarse")
    cli("upsample", "back.ply", "b.ply", "--scale", "0.75")
    assert same_points(pcc.read("a.ply").xyz, pcc.read("b.ply").xyz)
    assert same_points(scale_integers(pcc.read("a.ply").xyz, scale), coarse)
    assert pcc.compare(xyz, pcc.read("a.ply"), metrics=["d1"])["d1_mse"] < 0.25
    assert "--coarse" in cli("upsample", "coarse.ply", "c.ply", "--scale", "3/4", fails=True)
