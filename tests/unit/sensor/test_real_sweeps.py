"""The fitter on real validation sweeps."""

import pytest

import pcc
from pcc.sensor import decode_model, decode_residuals, encode_model, encode_residuals, fit_sweep


@pytest.mark.parametrize(
    ("name", "laser_count", "azimuth_period", "max_bpp"),
    [
        ("val/2011_09_26_0015_01.laz", 64, 4000, 0.15),
        ("native/val/kitti_odometry_08_000000.bin", 64, 4000, 0.3),
        ("native/val/hesai_xt16.pcd", 16, 36000, 0.3),
        ("native/val/velodyne_vlp32.pcd", 32, 36000, 0.4),
        ("native/val/nuscenes_30.pcd.bin", 32, 36000, 6),
    ],
)
def test_fit_sweep_explains_real_sweep(shared, name, laser_count, azimuth_period, max_bpp):
    points = pcc.read(shared / "data" / "lidar" / name).xyz
    fit = fit_sweep(points)
    model, residuals = encode_model(fit.model), encode_residuals(fit.model, fit.indices, points)
    assert (fit.model.laser_count, fit.model.azimuth_period) == (laser_count, azimuth_period)
    assert decode_residuals(decode_model(model), fit.indices, residuals).tobytes() == points.tobytes()
    assert 8 * (len(model) + len(residuals)) / len(points) < max_bpp
