import numpy as np
import pytest

from pcc.data.synthetic.shapes import sample_rotation
from pcc.recognition.descriptors import DESCRIPTORS, compute_zernike
from pcc.recognition.examples import generate_examples
from tests.helpers.ellipsoids import sample_ellipsoid


def test_zernike_moments_of_sphere_match_theory():
    # On the unit sphere R(n, l) is sqrt(2n + 3), and every harmonic but the constant averages to zero.
    values = compute_zernike(sample_ellipsoid(1, count=200_000))
    assert values.shape == (72,)
    assert values[:4] == pytest.approx(np.sqrt((4 * np.arange(4) + 3) / (4 * np.pi)), rel=0.2)
    assert values[8:].max() < 0.1 * values[:8].max()


@pytest.mark.slow
@pytest.mark.parametrize("describe", DESCRIPTORS.values())
def test_descriptor_is_invariant_to_pose(describe):
    rng = np.random.default_rng(0)
    clouds = [example.load_points() for example in generate_examples(1, seed=7)]
    upright = np.array([describe(xyz) for xyz in clouds])
    for index, xyz in enumerate(clouds):
        transformed = describe(rng.permutation(xyz) @ sample_rotation(rng) * 0.01 + 1e4)
        distances = np.linalg.norm(upright - transformed, axis=1)
        assert distances[index] < 0.5 * np.delete(distances, index).min()
    assert np.isfinite(describe(np.ones((1, 3)))).all()
