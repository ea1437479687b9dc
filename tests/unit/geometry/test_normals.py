import numpy as np
import pytest
from scipy.spatial import KDTree

from pcc.geometry.normals import NEIGHBOR_COUNT
from pcc.metrics import Surface
from pcc.testing import sphere


def test_normals_face_outwards_on_separate_components():
    ball = sphere(20) - 20.0
    surface = Surface(np.concatenate([ball, ball + 100]))
    outwards = (surface.xyz - 100 * (surface.xyz[:, :1] > 50)) / 20
    assert (np.einsum("ij,ij->i", surface.normals, outwards) > 0.9).all()


def test_normals_match_lapack():
    surface = Surface(np.random.default_rng(0).normal(size=(300, 3)) * [5, 3, 1] + 1e6)
    patches = surface.xyz[KDTree(surface.xyz).query(surface.xyz, NEIGHBOR_COUNT)[1]]
    expected = np.array([np.linalg.eigh(np.cov(patch.T))[1][:, 0] for patch in patches])
    assert np.abs(np.einsum("ij,ij->i", surface.normals, expected)) == pytest.approx(1)
