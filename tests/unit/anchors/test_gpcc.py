from contextlib import nullcontext

import numpy as np
import pytest
import yaml

import pcc
from pcc.anchors.gpcc import Gpcc
from pcc.errors import PccError
from pcc.evaluation.evaluate import evaluate_codec
from pcc.testing import sphere
from tests.helpers.anchors import read_baseline, requires_tmc3
from tests.helpers.colored_clouds import create_colored_cloud
from tests.helpers.paths import REPOSITORY_ROOT


@requires_tmc3
def test_gpcc_separates_attribute_rate_and_gains_from_lut_sr():
    cloud = create_colored_cloud(sphere(40))
    plain, resolved, colored = (
        evaluate_codec("", cloud, Gpcc(scale=0.5, **settings)).to_row()
        for settings in ({}, {"lut_sr": True}, {"colour": "raht"})
    )
    assert resolved["bytes"] == plain["bytes"]
    assert resolved["d1_psnr"] > plain["d1_psnr"] + 3
    assert colored["attribute_bpp"] > 0
    assert colored["geometry_bpp"] == pytest.approx(plain["bpp"], rel=0.02)


@pytest.mark.slow
@requires_tmc3
def test_gpcc_reproduces_the_baseline(shared):
    rows = read_baseline(shared, "gpcc_lossy", "loot")
    cloud = pcc.read(shared / "data" / rows[0]["file"])
    for row, anchor in ((rows[1], Gpcc(scale=0.25)), (rows[6], Gpcc(trisoup=5))):
        data = anchor.encode(cloud)
        assert len(data) == pytest.approx(int(row["bytes"]), rel=0.01)
        scores = pcc.compare(cloud.xyz, anchor.decode(data), metrics=["d1"])
        assert scores["d1_psnr"] == pytest.approx(float(row["d1_psnr"]), abs=0.01)


@pytest.mark.slow
@requires_tmc3
@pytest.mark.parametrize("name", ["vlp16", "nuscenes_00"])
def test_gpcc_smallest_preset_reproduces_exact_baseline(shared, name):
    (row,) = read_baseline(shared, "exact", name)
    cloud = pcc.read(shared / "data" / row["file"])
    anchor = Gpcc(preset="smallest", step=float(row["step"]))
    assert anchor.select_settings(cloud).preset == row["gpcc_preset"]
    assert len(anchor.encode(cloud)) == pytest.approx(int(row["gpcc_bytes"]), abs=16)  # the origin's bytes


@requires_tmc3
def test_evaluate_codec_excludes_preset_search_from_encode_phase(monkeypatch):
    events, build_command = [], Gpcc.build_encoder_command

    def record_command(anchor, *paths):
        events.append(anchor.preset)
        return build_command(anchor, *paths)

    def record_phase(phase):
        events.append(phase)
        return nullcontext()

    monkeypatch.setattr(Gpcc, "build_encoder_command", record_command)
    evaluate_codec(
        "", pcc.PointCloud(sphere(12)), Gpcc(preset="smallest"), metrics=[], phase_context=record_phase
    )
    assert events[:4] == ["solid", "sparse", "lidar", "encode"] and events[5:] == ["decode"]


@pytest.mark.parametrize("suite", ["kitti", "8ivfb", "8ivfb_colour"])
def test_suite_uses_smallest_gpcc_preset(suite):
    curves = yaml.safe_load((REPOSITORY_ROOT / "conf" / "suite" / f"{suite}.yaml").read_text())[
        "curves"
    ].values()
    assert {curve.get("preset") for curve in curves if curve.get("anchor") == "gpcc"} == {"smallest"}


@pytest.mark.slow
@requires_tmc3
@pytest.mark.parametrize("name", ["object_testing", "odometry_11"])
def test_gpcc_predictive_preset_matches_the_calibrated_baseline(shared, name):
    row = read_baseline(shared, "gpcc_predictive", name)[-1]
    cloud, anchor = (
        pcc.read(shared / "data" / row["file"]),
        Gpcc(preset="predictive", step=float(row["step"])),
    )
    data = anchor.encode(cloud)
    assert len(data) == pytest.approx(int(row["gpcc_bytes"]), rel=0.02)
    decoded, expected = (
        np.rint(xyz.astype(float) / anchor.step) for xyz in (anchor.decode(data).xyz, cloud.xyz)
    )
    np.testing.assert_array_equal(np.unique(decoded, axis=0), np.unique(expected, axis=0))


def test_gpcc_predictive_preset_rejects_cloud_without_rings():
    with pytest.raises(PccError, match="needs a sweep"):
        Gpcc(preset="predictive").encode(pcc.PointCloud(sphere(20)))
