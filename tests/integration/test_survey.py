"""The survey method through the public API. Only decoding is pinned, since the period search uses an FFT."""

import laspy
import numpy as np
import pytest

import pcc
from pcc.bitstream.container import info
from pcc.pipeline.methods import LosslessMethod
from pcc.pipeline.methods.survey import SurveyMethod
from tests.helpers.golden import check_golden_stream, compute_digest, run_on_generic_cpu, write_golden_streams
from tests.helpers.las_files import describe_las
from tests.helpers.paths import GOLDEN_DIRECTORY
from tests.helpers.surveys import generate_survey

GOLDEN = GOLDEN_DIRECTORY / "v1" / "survey"
GOLDEN_NAMES = ("fast", "best", "fast-coarse-times", "best-coarse-times")


class ForcedSurveyMethod(SurveyMethod):
    def encode(self, tile):
        return self.encode_points(tile.cloud)


def encode_without_trial(cloud, **settings):
    return pcc.Encoder(pcc.EncoderConfig(**settings), [ForcedSurveyMethod]).encode(cloud)


def assert_clouds_equal(actual, expected):
    assert [(name, values.dtype) for name, values in actual.attributes.items()] == [
        (name, values.dtype) for name, values in expected.attributes.items()
    ]
    assert compute_digest(actual) == compute_digest(expected)


@pytest.mark.parametrize("effort", ["fast", "best"])
def test_encode_selects_survey_method_where_smaller(effort):
    cloud = generate_survey(3000)
    data = pcc.encode(cloud, effort=effort)
    assert "survey" in info(data)["parts"]
    assert len(data) < 0.9 * len(pcc.Encoder(methods=[LosslessMethod]).encode(cloud))
    assert_clouds_equal(pcc.decode(data), cloud)


def test_encode_declines_survey_method_for_unrelated_times():
    cloud = generate_survey(3000)
    cloud.attributes["gps_time"] = np.random.default_rng(0).random(len(cloud))
    assert "survey" not in info(pcc.encode(cloud))["parts"]


@pytest.mark.parametrize("point_format", range(11))
def test_survey_method_restores_every_las_point_format(point_format, tmp_path):
    cloud, las = generate_survey(300, point_format), laspy.create(point_format=point_format)
    las.x, las.y, las.z = cloud.xyz.T
    rng = np.random.default_rng(point_format)
    for name in list(las.point_format.dimension_names)[3:]:
        las[name] = cloud.attributes.get(name, rng.integers(2, size=len(cloud)))
    las.write(tmp_path / "input.las")
    pcc.write(tmp_path / "output.las", pcc.decode(encode_without_trial(pcc.read(tmp_path / "input.las"))))
    assert describe_las((tmp_path / "output.las").read_bytes()) == describe_las(
        (tmp_path / "input.las").read_bytes()
    )


@pytest.mark.parametrize("row_count", [1, 2, 700])
@pytest.mark.parametrize("time_value", [None, np.nan, -np.inf, -0.0, 1e300])
def test_survey_method_restores_shuffled_rows_and_special_times(row_count, time_value):
    rng = np.random.default_rng(row_count)
    cloud = generate_survey(700).select(rng.permutation(700)[:row_count])
    if time_value is not None:
        cloud.attributes["gps_time"][::3] = time_value
    cloud.attributes |= {
        "probability": rng.random(row_count, np.float32) ** 8,
        "identifier": rng.integers(2**64, size=row_count, dtype=np.uint64),
        "big_endian": rng.integers(-999, 999, row_count).astype(">i2"),
        "normal": rng.normal(size=(row_count, 3)),
    }
    assert_clouds_equal(pcc.decode(encode_without_trial(cloud)), cloud)


def test_survey_method_sorts_by_time_with_reorder():
    cloud = generate_survey(2000)
    data = pcc.encode(cloud.select(np.random.default_rng(0).permutation(len(cloud))), reorder=True)
    assert_clouds_equal(pcc.decode(data), cloud)


def test_survey_method_leaves_lossy_color_to_attribute_coder():
    cloud = generate_survey(2000)
    data = pcc.encode(cloud, color_qp=30)
    assert {"survey", "colour"} <= set(info(data)["parts"])
    assert_clouds_equal(pcc.decode(data).without("red,green,blue"), cloud.without("red,green,blue"))


def test_survey_method_bytes_do_not_depend_on_thread_count():
    cloud = generate_survey(48000)  # two chunks
    data = pcc.encode(cloud, threads=1)
    assert "survey" in info(data)["parts"]
    assert pcc.encode(cloud, threads=2) == data
    assert_clouds_equal(pcc.decode(data, threads=2), cloud)


def encode_golden_case(name):
    cloud = generate_survey(1500)
    if name.endswith("coarse-times"):
        cloud.attributes["gps_time"] = cloud.attributes["gps_time"].round(3)
    else:
        cloud = cloud.select(np.argsort(cloud.xyz[:, 0] // 4, kind="stable"))
    return encode_without_trial(cloud, effort=name[:4])


def test_golden_survey_streams_decode(request):
    if request.config.getoption("--rewrite-golden"):
        write_golden_streams(GOLDEN, {name: encode_golden_case(name) for name in GOLDEN_NAMES})
    for name in GOLDEN_NAMES:
        check_golden_stream(GOLDEN, name, None)


@pytest.mark.slow
def test_survey_streams_decode_on_generic_cpu():
    run_on_generic_cpu(__name__)


if __name__ == "__main__":
    for golden_name in GOLDEN_NAMES:
        check_golden_stream(GOLDEN, golden_name, 1)
