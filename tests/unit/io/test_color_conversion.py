"""Color follows the convention of the output format, reversibly."""

import laspy
import numpy as np
import pypcd4
import pytest

import pcc

CHANNELS = ("red", "green", "blue")
RGB = np.array([[255, 0, 1], [128, 64, 200], [0, 255, 17]], np.uint8)
PACKED = RGB.astype("u4") @ np.array([1 << 16, 1 << 8, 1], "u4")


def create_cloud(rgb, **attributes):
    return pcc.PointCloud(np.eye(3, dtype="f4"), dict(zip(CHANNELS, rgb.T, strict=True)) | attributes)


def convert_cloud(cloud, directory, *suffixes):
    for suffix in suffixes:
        pcc.write(directory / f"a{suffix}", cloud)
        cloud = pcc.read(directory / f"a{suffix}")
    return cloud


def get_rgb(cloud):
    rgb = np.column_stack([cloud.attributes[name] for name in CHANNELS])
    return rgb.dtype, rgb.tolist()


def test_decode_converts_ply_color_for_las_and_pcd(cli, tmp_path):
    pcc.write(tmp_path / "a.ply", create_cloud(RGB))
    cli("encode", "a.ply", "a.pcc")
    cli("decode", "a.pcc", "a.las")
    cli("decode", "a.pcc", "a.pcd")
    las, pcd = laspy.read(tmp_path / "a.las"), pypcd4.PointCloud.from_path(tmp_path / "a.pcd")
    assert np.column_stack([las.red, las.green, las.blue]).tolist() == (RGB.astype(int) * 257).tolist()
    assert pcd.fields == ("x", "y", "z", "rgb")
    assert pcd.decode_rgb(pcd.pc_data["rgb"]).tolist() == RGB.tolist()


@pytest.mark.parametrize("suffixes", [[".las"], [".pcd"], [".pcd", ".laz"], [".las", ".pcd"]])
@pytest.mark.parametrize("rgb", [RGB, RGB / np.float32(255), RGB.astype("f8")])
@pytest.mark.parametrize("alpha", [None, [0, 0, 0], [255, 0, 9]])
def test_ply_color_returns_from_other_formats(tmp_path, suffixes, rgb, alpha):
    cloud = create_cloud(rgb, **({"alpha": np.array(alpha, "u1")} if alpha else {}))
    restored = convert_cloud(cloud, tmp_path, ".ply", *suffixes, ".ply")
    assert get_rgb(restored) == get_rgb(cloud)
    assert (restored.attributes["alpha"].tolist() if "alpha" in restored.attributes else None) == alpha
    assert "original_red" not in restored.attributes


@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
@pytest.mark.parametrize(("factor", "low_byte"), [(257, 0), (256, 0), (256, 77), (1, 0)])
def test_las_color_becomes_8_bit_and_returns(tmp_path, suffix, factor, low_byte):
    las = laspy.create(point_format=2)
    las.X = np.arange(3)
    las.red, las.green, las.blue = RGB.T.astype("u2") * factor + low_byte
    las.write(tmp_path / "a.las")
    cloud = pcc.read(tmp_path / "a.las")
    converted = convert_cloud(cloud, tmp_path, suffix)
    if suffix == ".ply":
        assert get_rgb(converted) == (np.uint8, RGB.tolist())
    else:
        assert converted.attributes["rgb"].view("u4").tolist() == PACKED.tolist()
    assert ("original_red" in converted.attributes) == (factor != 257)
    pcc.write(tmp_path / "b.las", converted)
    assert (tmp_path / "b.las").read_bytes() == (tmp_path / "a.las").read_bytes()


@pytest.mark.parametrize("suffix", [".ply", ".csv", ".las"])
@pytest.mark.parametrize(("name", "dtype"), [("rgb", "f4"), ("rgba", "u4")])
@pytest.mark.parametrize("high_byte", [0, 255])
def test_packed_color_is_unpacked_and_returns(tmp_path, suffix, name, dtype, high_byte):
    packed = (PACKED | np.uint32(high_byte << 24)).view(dtype)
    converted = convert_cloud(pcc.PointCloud(np.eye(3), {name: packed}), tmp_path, ".pcd", suffix)
    assert get_rgb(converted)[1] == (RGB.astype(int) * (257 if suffix == ".las" else 1)).tolist()
    assert ("alpha" in converted.attributes) == (name == "rgba" and high_byte > 0)
    restored = convert_cloud(converted, tmp_path, ".pcd").attributes[name]
    assert (restored.dtype, restored.tobytes()) == (packed.dtype, packed.tobytes())


def test_unconventional_color_is_unchanged_in_its_own_format(tmp_path):
    header = "FIELDS x y z red green blue\nSIZE 4 4 4 1 1 1\nTYPE F F F U U U\nWIDTH 1\nDATA ascii\n"
    (tmp_path / "input.pcd").write_text(header + "1 2 3 4 5 6\n")
    properties = "".join(f"property float {name}\n" for name in ("x", "y", "z", "rgb"))
    (tmp_path / "input.ply").write_text(
        f"ply\nformat ascii 1.0\nelement vertex 1\n{properties}end_header\n1 2 3 4\n"
    )
    for suffix, names in ((".pcd", list(CHANNELS)), (".ply", ["rgb"])):
        cloud = pcc.decode(pcc.encode(pcc.read(tmp_path / f"input{suffix}")))
        assert list(convert_cloud(cloud, tmp_path, suffix).attributes) == names


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4", "f4"])
def test_8_bit_values_of_any_type_are_scaled_for_las(tmp_path, dtype):
    cloud = convert_cloud(create_cloud(RGB.astype(dtype)), tmp_path, ".ply", ".las")
    assert get_rgb(cloud) == (np.uint16, (RGB.astype(int) * 257).tolist())


def test_edited_color_overrides_original_values(tmp_path):
    cloud = convert_cloud(create_cloud(RGB.astype("u2") * 256), tmp_path, ".las", ".ply")
    cloud.attributes["red"] = np.array([1, 2, 3], "u1")
    assert convert_cloud(cloud, tmp_path, ".las").attributes["red"].tolist() == [257, 514, 771]


def test_added_color_selects_las_format_with_color(tmp_path):
    cloud = convert_cloud(np.eye(3), tmp_path, ".las")
    cloud.attributes |= create_cloud(RGB).attributes
    pcc.write(tmp_path / "a.las", cloud)
    las = laspy.read(tmp_path / "a.las")
    assert (las.point_format.id, las.red.tolist()) == (2, [65535, 128 * 257, 0])
