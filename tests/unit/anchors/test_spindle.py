import os
import shutil

import numpy as np
import pytest

import pcc
from pcc.anchors.spindle import Spindle
from pcc.bench.curves import build_coder
from pcc.errors import PccError
from tests.helpers.anchors import read_baseline

requires_spindle = pytest.mark.skipif(
    not shutil.which(os.environ.get("PCC_SPINDLE") or "spindle"),
    reason="there is no spindle on PATH or in PCC_SPINDLE",
)


@pytest.mark.slow
@requires_spindle
@pytest.mark.parametrize(
    ("name", "sensor", "mode"),
    [("odometry_11", "kitti_hdl64e", "fast"), ("nuscenes_00", "nuscenes_hdl32e", "default")],
)
def test_spindle_reproduces_the_baseline(shared, name, sensor, mode):
    (row,) = (
        row
        for row in read_baseline(shared, "spindle", name)
        if (row["mode"], row["max_error"]) == (mode, "0.02")
    )
    cloud, anchor = pcc.read(shared / "data" / row["file"]), Spindle(sensor=sensor, fast=mode == "fast")
    data = anchor.encode(cloud)
    assert len(data) == pytest.approx(int(row["geometry_bytes"]), rel=0.01)
    expected = cloud.xyz[np.abs(cloud.xyz[:, :2]).max(axis=1) >= (1 if sensor == "nuscenes_hdl32e" else 0)]
    assert np.linalg.norm(anchor.decode(data).xyz - expected, axis=1).max() <= 0.02001


def test_spindle_reports_missing_program(monkeypatch):
    monkeypatch.setenv("PCC_SPINDLE", "absent-spindle")
    with pytest.raises(PccError, match="set PCC_SPINDLE"):
        Spindle().get_version()


def test_spindle_rejects_incomplete_firings():
    with pytest.raises(PccError, match="firings of 32 rows"):
        Spindle(sensor="nuscenes_hdl32e").encode(pcc.PointCloud(np.ones((33, 3))))


@pytest.mark.parametrize("settings", [{"depth": 12}, {"sensor": "/tmp/config.json"}, {"max_error": 0}])
def test_spindle_rejects_invalid_setting(settings):
    with pytest.raises(PccError, match=r"step|sensor|max_error"):
        build_coder({"anchor": "spindle", **settings}, pcc.load_model, float)
