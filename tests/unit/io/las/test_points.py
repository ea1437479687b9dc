import json

import laspy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from laspy.vlrs.vlrlist import VLRList

import pcc

WKT = 'PROJCS["NAD83 / UTM zone 10N, 100%",' + 'PARAMETER["false easting",500000],' * 40 + "]"


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    header = laspy.LasHeader(version="1.4", point_format=7)
    header.scales, header.offsets = np.array([0.01, 0.01, 0.00025]), np.array([500000.123, 4e6, 0])
    header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(WKT))
    header.add_extra_dim(laspy.ExtraBytesParams("height", "i2", "above ground", [5.0], [0.1], [-1]))
    las, random = laspy.LasData(header), np.random.default_rng(0)
    las.points = laspy.ScaleAwarePointRecord.zeros(300, header=header)
    for name in ("X", "Y", "Z", "red", "height"):
        las.points.array[name] = random.integers(0, 30000, 300)
    las.return_number = random.integers(0, 16, 300)
    las.evlrs = VLRList([laspy.VLR("maker", 7, "notes", bytes(range(256)))])
    las.write(path := tmp_path_factory.mktemp("las") / "survey.las")
    return path


def read_wkt(path):
    return [vlr.string for vlr in laspy.read(path).vlrs.get("WktCoordinateSystemVlr")]


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_las_round_trip_keeps_header_through_json(survey, tmp_path, name):
    cloud, original = pcc.read(survey), laspy.read(survey)
    assert np.array_equal(cloud.xyz, original.xyz)
    cloud.metadata = json.loads(json.dumps(cloud.metadata, allow_nan=False))
    pcc.write(tmp_path / name, cloud)
    restored = laspy.read(tmp_path / name)
    assert restored.points.array.tobytes() == original.points.array.tobytes()
    assert np.array_equal(restored.xyz, original.xyz)
    assert np.array_equal(restored.height, original.height)
    assert restored.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs[0].no_data == [-1]
    assert (read_wkt(tmp_path / name), restored.evlrs[0].record_data) == ([WKT], bytes(range(256)))


@pytest.mark.parametrize("name", ["a.ply", "a.pcd", "a.h5"])
def test_crs_passes_through_other_formats(survey, tmp_path, name):
    with pytest.raises(pcc.FormatError, match="--drop scales "):
        pcc.write(tmp_path / name, pcc.read(survey))
    pcc.write(tmp_path / name, pcc.read(survey), drop="scales")
    pcc.write(tmp_path / "b.laz", pcc.read(tmp_path / name))
    assert read_wkt(tmp_path / "b.laz") == [WKT]
    assert np.abs(pcc.read(tmp_path / "b.laz").xyz - pcc.read(survey).xyz).max() < 2e-9


def test_write_drops_crs_only_on_request(survey, tmp_path):
    cloud = pcc.read(survey).without("height")
    with pytest.raises(pcc.FormatError, match="--drop crs "):
        pcc.write(tmp_path / "a.csv", cloud)
    pcc.write(tmp_path / "a.csv", cloud, drop="crs")
    pcc.write(tmp_path / "a.las", cloud, drop="crs")
    assert read_wkt(tmp_path / "a.las") == []


@given(step=st.floats(0.001, 30), count=st.integers(0, 300))
def test_write_las_represents_any_quantization_step(survey, step, count):
    cloud = pcc.read(survey)
    xyz = np.rint(cloud.xyz[:count] / step) * step
    pcc.write(path := survey.with_name("stepped.las"), pcc.PointCloud(xyz, metadata=cloud.metadata))
    assert np.allclose(laspy.read(path).xyz.reshape(-1, 3), xyz, rtol=0, atol=2e-9)
    assert read_wkt(path) == [WKT]


def test_write_las_prefers_standard_fields(tmp_path):
    attributes = {"intensity": [0.25, 1], "classification": [2, 200], "red": [1, 2], "normal": np.eye(2, 3)}
    pcc.write(tmp_path / "a.las", pcc.PointCloud([[0.5, 1, 2], [3, 4, 5]], attributes))
    las, restored = laspy.read(tmp_path / "a.las"), pcc.read(tmp_path / "a.las")
    assert (las.point_format.id, list(las.point_format.extra_dimension_names)) == (
        7,
        ["exact_intensity", "normal"],
    )
    for name, values in attributes.items():
        assert np.array_equal(restored.attributes[name], values)


def test_write_las_drops_nonfinite_points_only_on_request(tmp_path):
    cloud = pcc.PointCloud([[np.nan, 0, 0], [1, 2, 3]], {"intensity": [7, 8]})
    with pytest.raises(pcc.FormatError, match="--drop nonfinite"):
        pcc.write(tmp_path / "a.las", cloud)
    pcc.write(tmp_path / "a.las", cloud, drop="nonfinite")
    assert laspy.read(tmp_path / "a.las").intensity.tolist() == [8]
