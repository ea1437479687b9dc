from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcc.evaluation.camera import Camera, fit_camera
from pcc.evaluation.render import Panel, map_errors_to_colors, render_error_image
from pcc.metrics import Comparison
from tests.helpers.ball import BALL, HOLE_MASK


@given(st.integers(0, 1000), st.floats(0.1, 3), st.floats(0.5, 4))
def test_splats_cover_exactly_their_discs(seed, radius, scale):
    xyz = np.random.default_rng(seed).uniform(-40, 40, (60, 3))
    camera = Camera(np.zeros(3), "y", 0, 0, scale, 64, 80)
    rows = Panel(xyz, radius=radius).rasterize_points(camera)[0]
    pixel_radius = np.clip(radius * scale, 0.71, 4)
    lines, columns = np.indices((80, 64))[..., None] + 0.5
    distances = np.hypot(columns - 32 - scale * xyz[:, 0], lines - 40 + scale * xyz[:, 1])
    tolerance = pixel_radius / 12
    assert (rows[distances.min(axis=2) < pixel_radius - tolerance] >= 0).all()
    assert (np.take_along_axis(distances, rows[..., None], 2)[rows >= 0] < pixel_radius + tolerance).all()


@pytest.mark.parametrize("step", [1, 4])
def test_panel_closes_surface_and_preserves_holes(step):
    xyz = np.unique(np.rint(BALL / step), axis=0) * step
    panel, camera = Panel(xyz), fit_camera(xyz, 300, elevation=20, turning=True)
    center_mask = np.hypot(*(np.indices((300, 300)) - 150)) < 100
    for view in map(camera.rotate_about_up_axis, range(0, 360, 25)):
        rows = panel.rasterize_points(view)[0][center_mask]
        assert (rows >= 0).all()
        assert ((xyz[rows] - 40) @ view.compute_rotation()[2] > 0).all()
    cut = xyz[np.linalg.norm(xyz - (40, 40, 80), axis=1) > 9]
    assert cut[Panel(cut).rasterize_points(replace(camera, elevation=0))[0][150, 150], 2] < 10


def test_error_image_shows_lost_surface_in_red():
    red = map_errors_to_colors(np.array([100.0]), 1)[0]
    image = np.asarray(render_error_image(Comparison(BALL, BALL[~HOLE_MASK]), 1)).astype(int)[28:-28]
    reddish = image[..., 0] > 3 * image[..., 1]
    assert red[0] > 3 * int(red[1])
    assert reddish[:, :512].sum() > 1000
    assert not reddish[:, 512:].any()
    assert render_error_image(Comparison(BALL[:1], BALL[:1]), 1).width == 1024
