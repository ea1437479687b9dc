"""Files from real tools, compared with the results of independent readers."""

import csv
import re

import numpy as np
import pytest

import pcc
from tests.helpers.las_files import describe_las

pytestmark = pytest.mark.slow


def test_read_matches_expected_count_and_bounds(shared):
    with (shared / "data/formats/expected.tsv").open() as file:
        rows = list(csv.reader(file, delimiter="\t"))[1:]
    assert len(rows) > 40
    for name, remarks, point_count, minimum, maximum in rows:
        xyz = pcc.read(shared / "data/formats" / name).xyz
        if declared := re.search(r"xyz (\w+)$", remarks):
            assert xyz.dtype == declared[1], name
        xyz = xyz[np.isfinite(xyz).all(axis=1)]
        bounds = np.array([minimum.split(), maximum.split()], float).astype(xyz.dtype)
        assert (len(xyz), [xyz.min(axis=0).tolist(), xyz.max(axis=0).tolist()]) == (
            int(point_count),
            bounds.tolist(),
        ), name


def read_las_content(path):
    """LAS and COPC must be identical. LAZ must have the same header and records, and LASzip must read it."""
    data = path.read_bytes()
    return describe_las(data), data if path.name.endswith((".las", ".copc.laz")) else None


def read_header_lines(path, pattern, end):
    lines = path.read_bytes().split(end)[0].splitlines()
    return sorted(line.split() for line in lines if re.match(pattern, line))


def read_pcd_content(path):
    lines = read_header_lines(path, rb"#(?! \.PCD v)|VIEWPOINT", b"\nDATA")
    comments = [b" ".join(words).lstrip(b"# ") for words in lines if words[0] != b"VIEWPOINT"]
    viewpoints = [list(map(float, words[1:])) for words in lines if words[0] == b"VIEWPOINT"]
    return read_pcd_points(path), comments, viewpoints or [[0, 0, 0, 1, 0, 0, 0]]


def read_ply_content(path):
    return read_ply_vertices(path), read_header_lines(path, rb"comment|obj_info", b"end_header")


def read_pcd_points(path):
    import pypcd4

    with path.open("rb") as file:
        lines = [file.readline() for _ in range(2)]
    if b"VERSION .5\n" in lines:  # which pypcd4 refuses
        return np.loadtxt(path, "f4", skiprows=10).tobytes(), (397, 1)
    pcd = pypcd4.PointCloud.from_path(path)
    names = pcd.pc_data.dtype if pcd.fields != ("x", "y", "z") else None
    return pcd.pc_data.tobytes(), (pcd.metadata.width, pcd.metadata.height), *filter(None, [names])


def read_ply_vertices(path):
    from trimesh.exchange.ply import load_ply

    if path.name == "draco_Box.ply":  # which trimesh cannot read: these are its 24 vertices of 27 bytes
        return path.read_bytes().split(b"end_header")[1][1 : 1 + 24 * 27]
    with path.open("rb") as file:
        rows = load_ply(file, fix_texture=False, skip_materials=True)["metadata"]["_ply_raw"]["vertex"]
    return {
        name: (rows["data"][name].dtype.str[1:], rows["data"][name].ravel().tolist())
        for name in rows["properties"]
    }


def read_hdf5_content(path):
    import h5py

    with h5py.File(path) as file:
        return {name: (dataset.dtype, dataset[()].tolist()) for name, dataset in file.items()}


def read_array_content(path):
    if path.suffix == ".npy":
        return np.load(path).dtype, np.load(path).tolist()
    if path.suffix == ".bin":
        return path.read_bytes()
    lines = path.read_text().replace(",", " ").splitlines()
    return np.loadtxt(lines, skiprows=int(path.suffix != ".xyz")).tolist()


@pytest.mark.parametrize(
    ("pattern", "read_content"),
    [
        ("formats/*.la[sz]", read_las_content),
        ("more-formats/*.la[sz]", read_las_content),
        ("survey/*/*.laz", read_las_content),
        ("scenes/*/*.laz", read_las_content),
        ("formats/*.pcd", read_pcd_content),
        ("scenes/*/*.pcd", read_pcd_content),
        ("lidar/other-sensors/*.pcd", read_pcd_content),
        ("formats/*.ply", read_ply_content),
        ("formats/*.h5", read_hdf5_content),
        ("lidar/*/*.bin", read_array_content),
        *[(f"formats/*.{suffix}", read_array_content) for suffix in ("npy", "xyz", "pts", "csv", "txt")],
    ],
)
def test_sample_survives_encode_and_decode(shared, cli, tmp_path, pattern, read_content):
    paths = sorted((shared / "data").glob(pattern))
    assert paths
    changed_names = []
    for path in paths:
        cli("encode", path, f"{path.name}.pcc", *(f"--drop={name}" for name in pcc.read(path).unread))
        cli("decode", f"{path.name}.pcc", path.name)
        if read_content(tmp_path / path.name) != read_content(path):
            changed_names.append(path.name)
    assert not changed_names


@pytest.mark.parametrize("suffix", ["obj", "off"])
def test_mesh_vertices_survive_encode_and_decode(shared, cli, tmp_path, suffix):
    paths = sorted((shared / "data/formats").glob(f"*.{suffix}"))
    assert paths
    for path in paths:
        text = re.sub(r"#.*", "", path.read_text())
        if suffix == "obj":
            rows = [line.split()[1:4] for line in text.splitlines() if line.startswith("v ")]
        else:
            counts, *rows = map(str.split, filter(str.strip, text.split("OFF", 1)[1].splitlines()))
            rows = [row[:3] for row in rows[: int(counts[0])]]
        cli("encode", path, f"{path.name}.pcc", *(f"--drop={name}" for name in pcc.read(path).unread))
        cli("decode", f"{path.name}.pcc", f"{path.name}.ply")
        vertices = read_ply_vertices(tmp_path / f"{path.name}.ply")
        assert [vertices[axis][1] for axis in "xyz"] == np.array(rows, float).T.tolist(), path.name


def test_other_readers_accept_the_coordinate_system_comment(shared, tmp_path):
    cloud = pcc.read(shared / "data/formats/laspy_1_4_w_evlr.las")
    for name, reader in (("a.ply", read_ply_vertices), ("a.pcd", read_pcd_points)):
        pcc.write(tmp_path / name, cloud, drop="crs")
        plain = reader(tmp_path / name)
        pcc.write(tmp_path / name, cloud)
        assert reader(tmp_path / name) == plain
