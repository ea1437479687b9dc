import json
import struct

import numpy as np
import pytest

import pcc
from tests.helpers.cloud_files import assert_rejects_truncation, assert_same_points

pa = pytest.importorskip("pyarrow")
feather, parquet = pytest.importorskip("pyarrow.feather"), pytest.importorskip("pyarrow.parquet")
XYZ = np.random.default_rng(0).normal(size=(30, 3))
AXES = dict(zip("xyz", XYZ.T, strict=True))


@pytest.fixture(params=[".parquet", ".feather"])
def path(request, tmp_path):
    return tmp_path / f"a{request.param}"


def write_table(path, table):
    (parquet.write_table if path.suffix == ".parquet" else feather.write_feather)(table, path)
    return path


def read_table(path):
    return (parquet if path.suffix == ".parquet" else feather).read_table(path)


def test_write_arrow_restores_schema(path):
    columns = {
        "time": pa.array(np.arange(30) + 1_700_000_000_123_456_789, pa.timestamp("ns", "UTC")),
        "X": XYZ[:, 0],
        "Y": XYZ[:, 1].astype("f4"),
        "Z": XYZ[:, 2].astype("f2"),
        "is_ground": XYZ[:, 0] > 0,
        "normal": pa.FixedSizeListArray.from_arrays(XYZ.ravel(), 3),
    }
    cloud = pcc.read(write_table(path, pa.table(columns, metadata={"sensor": "top"})))
    assert cloud.attributes["time"][1] == 1_700_000_000_123_456_790
    assert np.array_equal(cloud.attributes["normal"], XYZ)
    pcc.write(path.with_stem("b"), cloud)
    assert read_table(path.with_stem("b")).equals(read_table(path), check_metadata=True)


@pytest.mark.parametrize("encoding", ["point", "struct", "wkb"])
def test_read_arrow_accepts_geoarrow_points_and_keeps_crs(path, encoding):
    array = {
        "point": pa.FixedSizeListArray.from_arrays(XYZ.ravel(), 3),
        "struct": pa.StructArray.from_arrays(list(XYZ.T), names=list("xyz")),
        "wkb": pa.array([struct.pack("<BI3d", 1, 1001, *point) for point in XYZ]),
    }[encoding]
    field = pa.field("geometry", array.type, metadata={"ARROW:extension:metadata": '{"crs":"EPSG:32632"}'})
    geo = json.dumps({"columns": {"geometry": {"crs": {"id": "EPSG:32632"}}}})
    cloud = pcc.read(write_table(path, pa.table([array], schema=pa.schema([field], {"geo": geo}))))
    assert_same_points(cloud, pcc.PointCloud(XYZ))
    pcc.write(path.with_stem("b"), cloud)
    assert read_table(path.with_stem("b")).equals(read_table(path), check_metadata=True)
    with pytest.raises(pcc.FormatError, match="--drop crs"):
        pcc.write(path.with_suffix(".ply"), cloud)
    pcc.write(path.with_stem("c"), cloud, "crs")
    assert b"32632" not in read_table(path.with_stem("c")).schema.serialize().to_pybytes()


def test_read_arrow_lists_text_and_nulls_as_unread(path):
    columns = AXES | {"name": ["a"] * 30, "label": [None, *range(29)], "blob": [b"ab"] * 30}
    cloud = pcc.read(write_table(path, pa.table(columns)))
    with pytest.raises(pcc.FormatError, match="--drop name,label,blob"):
        pcc.write(path.with_stem("b"), cloud)


@pytest.mark.parametrize("count", [0, 30])
def test_write_arrow_keeps_types_and_shapes(path, count):
    attributes = {code: np.arange(count).astype(code) for code in ("b1", "i1", "u8", "f2")}
    cloud = pcc.PointCloud(
        XYZ[:count], attributes | {"matrix": np.ones((count, 2, 3), "f4"), "points": XYZ[:count]}
    )
    pcc.write(path, cloud)
    assert_same_points(pcc.read(path), cloud)


def test_write_arrow_widens_type_for_edited_values(path):
    cloud = pcc.read(
        write_table(path, pa.table({axis: values.astype("f2") for axis, values in AXES.items()}))
    )
    cloud.xyz = XYZ
    pcc.write(path, cloud)
    assert_same_points(pcc.read(path), cloud)


def test_read_arrow_rejects_invalid_files(path):
    assert_rejects_truncation(write_table(path, pa.table(AXES)))
    with pytest.raises(pcc.FormatError, match=r"no x, y and z.*label \(int64\)"):
        pcc.read(write_table(path, pa.table({"label": [1]})))
