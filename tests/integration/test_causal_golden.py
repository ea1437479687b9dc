"""Streams large enough for substreams and adaptation, reproduced on any CPU and thread count."""

import numpy as np
import pytest

import pcc
from tests.helpers.golden import check_golden_stream, run_on_generic_cpu, write_golden_streams
from tests.helpers.paths import GOLDEN_DIRECTORY

GOLDEN = GOLDEN_DIRECTORY / "v1" / "causal"


def create_wavy_sheet():
    x, y = np.indices((200, 200)).reshape(2, -1)
    return np.column_stack([x, y, ((x - 70) ** 2 * (y + 30) + 40 * (y - 90) ** 2) // 45000])


def create_rings():
    """Return squares around the origin, with integer noise that does not depend on the NumPy version."""
    side, azimuth_index, ring = np.indices((4, 150, 16)).reshape(3, -1)
    distance = 300 + 60 * ring + (azimuth_index * 7919 + ring * 104729) ** 2 % 10007 % 3
    lateral = (azimuth_index - 75) * distance // 75
    x, y = np.where(side & 1, distance, lateral), np.where(side & 1, lateral, distance)
    return np.column_stack([x, y, ring * distance // 200 - 100]) * np.where(side[:, None] & 2, [-1, -1, 1], 1)


def create_colored_cloud():
    xyz = create_wavy_sheet()[:12000]
    x, y, z = xyz.T
    noise = (x * 7919 + y * 104729) ** 2 % 10007 % 4
    attributes = {
        "red": x + y + noise,
        "green": x * y // 50 + noise,
        "blue": 200 - 2 * z,
        "label": x // 30 * 7 + y // 90,
    }
    return pcc.PointCloud(xyz, {name: values.astype(np.uint8) for name, values in attributes.items()})


def create_sweep():
    """Return floats that lie on no lattice, in scan order."""
    xyz = (create_rings().reshape(4, 150, 16, 3).transpose(2, 0, 1, 3).reshape(-1, 3)[:2400] / 7).astype(
        np.float32
    )
    xyz[::97] = np.nan
    return pcc.PointCloud(xyz, {"time": np.arange(2400) // 2 / 1000}, metadata={"site": "here"})


CASES = {
    f"{case}-{effort}": (cloud, {"model": f"causal_octree-{family}-{effort}", "step": 1, "bpp": bpp})
    for case, family, cloud, bpp in (
        ("surface", "surface", create_wavy_sheet, None),
        ("lossy", "surface", create_wavy_sheet, 0.06),
        ("lidar", "lidar", create_rings, None),
        ("scan", "scan", create_rings, None),
    )
    for effort in ("fast", "best")
} | {
    "coloured": (create_colored_cloud, {}),
    "coloured-lossy": (create_colored_cloud, {"bpp": 0.12, "color_qp": 22}),
    "duplicates": (lambda: create_rings()[np.arange(3000) ** 2 % 1009], {"model": "causal_octree-scan-fast"}),
    "sequence": (create_sweep, {}),
}


def check_stream(name, threads):
    cloud, settings = CASES[name]
    stored = check_golden_stream(GOLDEN, name, threads)
    if "model" in settings:  # otherwise a later encoder may select a better method
        assert pcc.encode(cloud(), threads=threads, **settings) == stored


@pytest.fixture(scope="module", autouse=True)
def rewrite_golden_streams(request):
    if request.config.getoption("--rewrite-golden"):
        streams = {name: pcc.encode(cloud(), **settings) for name, (cloud, settings) in CASES.items()}
        write_golden_streams(GOLDEN, streams)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", CASES)
def test_golden_stream_is_reproduced(name, threads):
    check_stream(name, threads)


@pytest.mark.slow
def test_golden_streams_are_reproduced_on_generic_cpu():
    run_on_generic_cpu(__name__)


if __name__ == "__main__":
    for case in CASES:
        check_stream(case, 1)
