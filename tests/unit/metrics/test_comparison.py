import math

import numpy as np
import pytest

import pcc
from pcc.metrics import ALL_METRICS, COLOR_METRICS
from pcc.testing import sphere
from pcc.utils.threads import limit_threads
from tests.helpers.metric_vectors import create_random_color_cloud

DEGENERATE_CLOUDS = {
    "point": [[1, 2, 3]],
    "duplicates": [[0, 0, 0]] * 50,
    "pair": [[0, 0, 0], [1, 1, 1]],
    "line": [[i, 0, 0] for i in range(100)],
    "plane": [[i % 20, i // 20, -5] for i in range(400)],
    "small units": sphere(5) * 1e-9,
    "survey units": sphere(5) * 0.01 + [5e5, 5e6, 100],
    "far outlier": np.concatenate([sphere(5), [[3e38, 0, -3e38]]]).astype("f4"),
}


def test_compare_ignores_row_order_and_thread_count():
    rng = np.random.default_rng(0)
    reference = create_random_color_cloud(np.concatenate([sphere(14), sphere(14)[::3]]) + 400)
    reference.attributes |= dict(zip(("nx", "ny", "nz"), rng.normal(size=(3, len(reference))), strict=True))
    decoded = create_random_color_cloud(reference.xyz[reference.xyz[:, 0] > 405] // 2 * 2, 1)
    scores = pcc.compare(reference, decoded, metrics=ALL_METRICS)
    assert scores["lost_share"] > 0
    shuffled = [cloud.select(rng.permutation(len(cloud))) for cloud in (reference, decoded)]
    with limit_threads(1):
        assert pcc.compare(*shuffled, metrics=ALL_METRICS) == scores
    for name in ALL_METRICS:  # sharing searches between metrics changes no score
        assert pcc.compare(reference, decoded, metrics=[name]).items() <= scores.items()


@pytest.mark.parametrize(
    "convert",
    [
        lambda rgb: dict(zip(("Red", "Green", "Blue"), rgb.T.astype("u2") * 257, strict=True)),
        lambda rgb: dict(zip(("red", "green", "blue"), rgb.T.astype("u2") * 256, strict=True)),
        lambda rgb: dict(zip("rgb", rgb.T.astype("u2"), strict=True)),
        lambda rgb: {"colors": rgb.astype("u2") * 4 + 3},
        lambda rgb: {"colors": rgb.astype("u2") * 16 + 9},
        lambda rgb: {"colors": np.where(rgb == 255, 256.5, rgb)},
        lambda rgb: {"colors": rgb / np.float32(255)},
        lambda rgb: {"colors": np.where(rgb == 255, 1.01, np.where(rgb == 0, -0.01, rgb / 255))},
        lambda rgb: {"rgb": (rgb @ np.array([1 << 16, 1 << 8, 1])).astype("u4").view("f4")},
    ],
)
def test_compare_accepts_every_color_encoding(convert):
    cloud = create_random_color_cloud(sphere(8))
    scores = pcc.compare(cloud, pcc.PointCloud(cloud.xyz, convert(cloud.attributes["rgb"])), metrics="yuv")
    assert scores["y_psnr"] == scores["u_psnr"] == scores["v_psnr"] == math.inf


@pytest.mark.parametrize("name", DEGENERATE_CLOUDS)
def test_compare_returns_valid_numbers_for_degenerate_clouds(name):
    cloud = create_random_color_cloud(np.array(DEGENERATE_CLOUDS[name]))
    black = pcc.PointCloud(cloud.xyz, {"rgb": np.zeros((len(cloud), 3), np.uint8)})
    for reference, decoded in [
        (black, black),
        *((cloud, create_random_color_cloud(np.array(xyz), 1)) for xyz in DEGENERATE_CLOUDS.values()),
    ]:
        for key, value in pcc.compare(reference, decoded, metrics=ALL_METRICS).items():
            assert type(value) in (float, int, bool), key
            assert not math.isnan(value) if key.endswith("psnr") else 0 <= value < math.inf, key


@pytest.mark.parametrize("metric", COLOR_METRICS)
def test_compare_rejects_color_metric_without_color(metric):
    with pytest.raises(pcc.PccError, match=f"the decoded cloud has no color, which is required for {metric}"):
        pcc.compare(create_random_color_cloud(sphere(3)), sphere(3), metrics=[metric])
