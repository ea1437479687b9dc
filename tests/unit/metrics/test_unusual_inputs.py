"""Default metrics on georeferenced clouds and on unusual color ranges."""

import numpy as np
import pytest

import pcc
from pcc.metrics import Surface
from pcc.testing import sphere
from tests.helpers.colored_clouds import create_colored_sphere
from tests.helpers.paths import DATA_DIRECTORY

FAULTS = DATA_DIRECTORY / "faults"


def test_default_peak_is_same_at_origin_and_in_utm():
    at_origin, in_utm = (
        pcc.compare(*(pcc.read(FAULTS / f"peak_{site}_{role}.ply") for role in ("ref", "dist")))
        for site in ("origin", "utm")
    )
    assert at_origin["peak"] == in_utm["peak"] == 31
    assert at_origin["d1_psnr"] == pytest.approx(in_utm["d1_psnr"])


@pytest.mark.parametrize("offset", [0, -700, 0.5, 5412345.123])
def test_default_peak_is_translation_invariant(offset):
    longdress_bounds = np.array([[20, 10, 176], [418, 999, 372]])
    assert Surface(longdress_bounds + offset).peak == 1023
    assert Surface(sphere(10) * 0.3 + offset).peak == pytest.approx(6)


def test_color_metrics_give_both_clouds_one_bit_depth():
    reference, decoded = (create_colored_sphere("u2", 0, high) for high in (4610, 4600))
    assert pcc.compare(reference, decoded, metrics="yuv")["y_psnr"] > 55


def test_perceptual_metrics_take_georeferenced_cloud_at_origin():
    reference = create_colored_sphere("u1", 0, 255)
    decoded = pcc.decode(pcc.encode(reference, step=2, color_qp=40))
    at_origin, in_utm = (
        pcc.compare(
            *(pcc.PointCloud(cloud.xyz + offset, cloud.attributes) for cloud in (reference, decoded)),
            metrics=["pcqm", "pcm_rr"],
            pcqm_radius=0.05,
        )
        for offset in (0, 5_400_000)
    )
    assert in_utm == pytest.approx(at_origin, rel=0.02)
