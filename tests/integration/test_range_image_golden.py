"""Released sweep streams decode to the same bits on any CPU and with any thread count.

The fit uses LAPACK, so another machine's encoder may write other bytes. Only decoding is pinned.
"""

import numpy as np
import pytest

import pcc
from pcc.sensor.simulation import SimulationConfig, simulate_sweep
from tests.helpers.golden import check_golden_stream, run_on_generic_cpu, write_golden_streams
from tests.helpers.paths import GOLDEN_DIRECTORY

GOLDEN = GOLDEN_DIRECTORY / "v1" / "range_image"
ROUNDED = SimulationConfig(8, 1900, 4000, 0.002, "ring", True, "millimetre", "azimuth")
DRIVER = SimulationConfig(16, 400, output="driver", has_dual_returns=True, outlier_fraction=0.002)
CASES = {
    "rounded": (ROUNDED, {}),
    "driver": (DRIVER, {"model": "range_image-kitti-fast"}),
    "compensated": (
        SimulationConfig(32, 300, range_step=0.002, motion="firing", placeholder=0.0),
        {"effort": "best"},
    ),
    "organized": (
        SimulationConfig(16, 512, 512, 0.001, "ring", True, placeholder=np.nan),
        {"max_error": 0.02},
    ),
    "target-rate": (DRIVER, {"model": "range_image-kitti-best", "bpp": 3}),
    "substreams": (SimulationConfig(64, 1000), {"max_error": 0.05, "geometry_only": True}),
    "las": (SimulationConfig(8, 1900, 4000, 0.002, "ring", True, "millimetre"), {"geometry_only": True}),
}


def encode_case(name):
    config, settings = CASES[name]
    sweep = simulate_sweep(np.random.default_rng(0), config)
    attributes = {"intensity": sweep.intensity, "ring": sweep.indices.laser, "label": sweep.intensity // 64}
    cloud = pcc.PointCloud(sweep.points, attributes)
    if name == "las":
        cloud.xyz = np.rint(cloud.xyz * 1000).astype(np.int32) * 0.001
        cloud.metadata["las"] = {"scales": [0.001] * 3, "offsets": [0.0] * 3}
    return pcc.encode(cloud, **settings)


def check_stream(name, threads):
    assert "calibration" in pcc.info(check_golden_stream(GOLDEN, name, threads))["parts"]


@pytest.fixture(scope="module", autouse=True)
def rewrite_golden_streams(request):
    if request.config.getoption("--rewrite-golden"):
        write_golden_streams(GOLDEN, {name: encode_case(name) for name in CASES})


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", CASES)
def test_golden_sweep_decodes_to_recorded_bits(name, threads):
    check_stream(name, threads)


@pytest.mark.slow
def test_golden_sweeps_decode_on_generic_cpu():
    run_on_generic_cpu(__name__)


if __name__ == "__main__":
    for case in CASES:
        check_stream(case, 1)
