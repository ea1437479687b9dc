import numpy as np
import pytest

from pcc.evaluation.camera import fit_camera
from pcc.evaluation.render import Panel
from pcc.testing import sphere
from tests.helpers.ball import BALL


@pytest.mark.parametrize("up", ["x", "y", "z", "-x", "-y", "-z"])
def test_camera_orients_up_axis_without_mirroring(up):
    axis = np.eye(3)["xyz".index(up[-1])] * (-1 if len(up) == 2 else 1)
    camera = fit_camera(BALL, 100, up=up, elevation=0)
    assert np.linalg.det(camera.compute_rotation()) == pytest.approx(1)
    rows = Panel(BALL).rasterize_points(camera)[0]
    assert (BALL[rows[10, 50]] - BALL[rows[90, 50]]) @ axis > 50


def test_camera_keeps_asymmetric_cloud_in_frame_while_turning():
    xyz = np.vstack([sphere(10) * (1, 6, 1), sphere(3) + np.array([50, 110, 30])])
    panel, camera = Panel(xyz, radius=0.5), fit_camera(xyz, 200, turning=True)
    assert camera.up == "y"
    for degrees in range(0, 360, 15):
        covered = panel.rasterize_points(camera.rotate_about_up_axis(degrees))[0] >= 0
        assert covered.sum() == covered[1:-1, 1:-1].sum() > 500


def test_camera_ignores_translation_and_outlier():
    scan = np.random.default_rng(0).integers(0, (640, 480, 40), (5000, 3)) / 16
    camera, translated = fit_camera(scan, 100), scan + np.array([5e5, 5e6, 0])
    assert (camera.up, camera.elevation) == ("z", 35)
    same = Panel(scan).draw(camera) == Panel(translated).draw(fit_camera(translated, 100))
    assert same.mean() > 0.99
    assert fit_camera(np.vstack([scan, [1e4, 0, 0]]), 100).scale == pytest.approx(camera.scale)
