import numpy as np
import pytest

import pcc
from pcc.metadata.crs import get_wkt
from tests.helpers.cloud_files import assert_rejects_truncation, assert_same_points

pye57 = pytest.importorskip("pye57")
WKT = 'PROJCS["WGS 84 / UTM zone 32N"]'


@pytest.fixture
def scans_path(tmp_path):
    """Two scans with poses. Only the first has color."""
    rng = np.random.default_rng(0)
    with pye57.E57(str(tmp_path / "scans.e57"), "w") as file:
        for index, count in enumerate((60, 40)):
            fields = {f"cartesian{axis}": rng.normal(size=count) for axis in "XYZ"} | {
                "intensity": rng.random(count)
            }
            if index == 0:
                fields |= {f"color{name}": rng.integers(256, size=count) for name in ("Red", "Green", "Blue")}
            rotation = rng.normal(size=4)
            rotation, translation = rotation / np.linalg.norm(rotation), rng.normal(0, 100, 3)
            file.write_scan_raw(fields, name=f"station {index}", rotation=rotation, translation=translation)
    return tmp_path / "scans.e57"


def read_registered_points(path):
    with pye57.E57(str(path)) as file:
        scans = [file.read_scan(index, ignore_missing_fields=True) for index in range(file.scan_count)]
    return np.concatenate([np.column_stack([scan[f"cartesian{axis}"] for axis in "XYZ"]) for scan in scans])


def write_custom_file(path, prototype, columns, **root_elements):
    from pcc.io.e57.elements import write_elements

    image_file = pye57.libe57.ImageFile(str(path), "w")
    image_file.extensionsAdd("", pye57.libe57.E57_V1_0_URI)
    image_file.extensionsAdd("vendor", "urn:vendor")
    scan = {"guid": "1", "points": ["records", prototype, columns]}
    write_elements(image_file, {"data3D": ["vector", True, [scan]], **root_elements})
    if "images2D" in root_elements:
        image_file.root()["images2D"][0].set("jpegImage", pye57.libe57.BlobNode(image_file, 8))
    image_file.close()
    return path


def test_write_e57_restores_scans_and_poses(scans_path, tmp_path):
    cloud = pcc.read(scans_path)
    assert cloud.attributes["scan_index"].tolist() == [0] * 60 + [1] * 40
    np.testing.assert_allclose(cloud.apply_poses().xyz, read_registered_points(scans_path), atol=1e-9)
    pcc.write(tmp_path / "out.e57", cloud)
    assert_same_points(restored := pcc.read(tmp_path / "out.e57"), cloud)
    assert restored.metadata == cloud.metadata
    assert np.array_equal(read_registered_points(tmp_path / "out.e57"), read_registered_points(scans_path))
    with pye57.E57(str(tmp_path / "out.e57")) as file:
        assert file.get_header(1)["name"].value() == "station 1"
        assert "colorRed" not in file.get_header(1).point_fields


def test_write_e57_regroups_reordered_points(scans_path, tmp_path):
    pcc.write(tmp_path / "out.e57", pcc.read(scans_path).select(slice(None, None, -1)))
    expected = read_registered_points(scans_path)[np.r_[59:-1:-1, 99:59:-1]]
    assert np.array_equal(read_registered_points(tmp_path / "out.e57"), expected)


@pytest.mark.parametrize("drop", ["poses", "scan_index"])
def test_write_applies_poses_that_it_drops(scans_path, tmp_path, drop):
    cloud, expected = pcc.read(scans_path), read_registered_points(scans_path)
    with pytest.raises(pcc.FormatError, match="--drop poses"):
        pcc.write(tmp_path / "out.ply", cloud)
    pcc.write(tmp_path / "out.ply", cloud, drop)
    np.testing.assert_allclose(pcc.read(tmp_path / "out.ply").xyz, expected, atol=1e-9)
    pcc.write(tmp_path / "out.e57", pcc.read(tmp_path / "out.ply"))  # they must not be applied twice
    np.testing.assert_allclose(pcc.read(tmp_path / "out.e57").apply_poses().xyz, expected, atol=1e-9)


def test_write_e57_keeps_field_types_extensions_and_crs(tmp_path):
    rng = np.random.default_rng(1)
    prototype = {f"cartesian{axis}": ["scaled", 0, -(2**31), 2**31, 0.001, 5e6] for axis in "XYZ"}
    prototype |= {"vendor:label": ["integer", 0, -3, 300], "timeStamp": ["integer", 0, 0, 2**62]}
    prototype["intensity"] = ["scaled", 0, 0, 32767, 1 / 32767, 0.0]
    columns = {name: rng.integers(field[2], field[3], 70_000) for name, field in prototype.items()}
    images = ["vector", True, [{"name": "photo"}]]
    cloud = pcc.read(
        write_custom_file(tmp_path / "a.e57", prototype, columns, coordinateMetadata=WKT, images2D=images)
    )
    assert np.array_equal(cloud.xyz[:, 1], columns["cartesianY"] * 0.001 + 5e6)
    assert np.array_equal(cloud.attributes["timeStamp"], columns["timeStamp"])
    assert np.array_equal(cloud.attributes["intensity"], columns["intensity"])
    assert cloud.attributes["vendor:label"].dtype == np.int16
    with pytest.raises(pcc.FormatError, match="--drop images"):
        pcc.write(tmp_path / "b.e57", cloud)
    pcc.write(tmp_path / "b.e57", cloud, "images")
    assert_same_points(restored := pcc.read(tmp_path / "b.e57"), cloud)
    assert restored.metadata == cloud.metadata
    pcc.write(tmp_path / "b.las", cloud.select(slice(50)), "images")
    assert get_wkt(pcc.read(tmp_path / "b.las").metadata) == WKT


def test_read_e57_derives_cartesian_from_spherical_coordinates(tmp_path):
    columns = {
        "sphericalRange": [2, 3],
        "sphericalAzimuth": [np.pi / 2, 0],
        "sphericalElevation": [0, np.pi / 2],
    }
    prototype = {name: ["float64", 0.0, -9.0, 9.0] for name in columns}
    cloud = pcc.read(write_custom_file(tmp_path / "a.e57", prototype, columns))
    assert cloud.xyz.tolist() == [[0, 2, 0], [0, 0, 3]]
    pcc.write(tmp_path / "b.e57", cloud)
    assert pcc.read(tmp_path / "b.e57").metadata == cloud.metadata
    cloud.xyz += 1
    pcc.write(tmp_path / "c.e57", cloud)
    assert_same_points(pcc.read(tmp_path / "c.e57"), cloud)


@pytest.mark.parametrize("count", [0, 1, 50])
def test_write_e57_stores_any_scalar_attribute_reproducibly(tmp_path, count):
    rng = np.random.default_rng(2)
    attributes = {
        f"a_{code}": rng.integers(100, size=count).astype(code) for code in ("u1", "i2", "u4", "i8", "f4")
    }
    attributes |= {name: rng.integers(256, size=count, dtype="u1") for name in ("red", "green", "blue")}
    attributes |= {"nx": rng.random(count), "intensity": np.full(count, np.nan)}
    cloud = pcc.PointCloud(rng.normal(size=(count, 3)).astype("f4"), attributes)
    for name in ("a.e57", "b.e57"):
        pcc.write(tmp_path / name, cloud)
    assert_same_points(pcc.read(tmp_path / "a.e57"), cloud)
    assert (tmp_path / "a.e57").read_bytes() == (tmp_path / "b.e57").read_bytes()


def test_read_e57_rejects_truncated_or_corrupt_file(scans_path, capfd):
    assert_rejects_truncation(scans_path)
    data = bytearray(scans_path.read_bytes())
    data[1100] ^= 1
    scans_path.write_bytes(data)
    with pytest.raises(pcc.FormatError, match="checksum"):
        pcc.read(scans_path)
    assert tuple(capfd.readouterr()) == ("", "")
