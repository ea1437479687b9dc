"""Attribute transfer to merged and moved points."""

import numpy as np
import pytest

import pcc
from pcc.testing import same_points, sphere
from tests.helpers.colored_clouds import (
    create_colored_cloud,
)


def test_merge_averages_color_and_takes_nearest_label():
    xyz = np.array([[0.4, 0, 0], [5, 5, 5], [0.1, 0, 0], [-0.3, 0, 0]])
    packed = np.uint32([0x000010, 0x123456, 0x300020, 0x000030]).view("f4")
    attributes = {"rgb": packed, "Intensity": np.float32([1, 9, 2, 6]), "label": np.uint8([1, 7, 50, 200])}
    decoded = pcc.decode(pcc.encode(pcc.PointCloud(xyz, attributes), step=1))
    assert decoded.xyz.tolist() == [[0, 0, 0], [5, 5, 5]]
    assert decoded.attributes["rgb"].view("u4").tolist() == [0x100020, 0x123456]
    assert (decoded.attributes["Intensity"].tolist(), decoded.attributes["label"].tolist()) == (
        [3, 9],
        [50, 7],
    )


@pytest.mark.parametrize("settings", [{"bpp": 0.15}, {"step": 2}, {"bpp": 0.15, "color_qp": 16}])
def test_lossy_geometry_transfers_attributes(settings):
    decoded = pcc.decode(pcc.encode(create_colored_cloud(sphere(50)), **settings))
    assert not same_points(decoded.xyz, sphere(50))
    assert set(decoded.attributes["label"]) == {10, 250}
    assert (
        np.abs(
            decoded.attributes["green"] - create_colored_cloud(decoded.xyz).attributes["green"].astype(int)
        ).mean()
        < 4
    )
