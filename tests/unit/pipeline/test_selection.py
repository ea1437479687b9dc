"""Spatial tiles, the tile index, and decoding a part of a stream."""

import io
from dataclasses import replace

import numpy as np
import pytest

import pcc
from pcc.bitstream.container import Stream
from pcc.bitstream.tile_index import read_tile_index
from pcc.pipeline.tile_rows import encode_tile_rows
from tests.helpers.colored_clouds import pack_rows

BOUNDS = (10, 20.5, -np.inf, 16, 27, np.inf)
SIDE = 96


class CountingFile(io.BytesIO):
    byte_count = 0

    def read(self, size=-1):
        self.byte_count += len(data := super().read(size))
        return data


@pytest.fixture(autouse=True)
def use_small_tiles(monkeypatch):
    monkeypatch.setattr("pcc.pipeline.tiling.MAX_TILE_POINTS", 8000)
    monkeypatch.setattr("pcc.pipeline.tile_rows._MIN_MEAN_RUN_LENGTH", 8)


def create_terrain(order="scan"):
    rng, (y, x) = np.random.default_rng(0), np.divmod(np.arange(SIDE**2), SIDE)
    xyz = (np.c_[x, y, 3 * np.sin(x / 9)] + rng.normal(0, 0.1, (SIDE**2, 3))).round(2).astype("f4")
    names = "label", "red", "green", "blue", "intensity"
    attributes = {name: (x + rng.integers(0, 9, len(x))).astype("u1") for name in names}
    rows = {
        "scan": slice(None),
        "shuffled": rng.permutation(len(x)),
        "interleaved": np.arange(len(x)).reshape(2, -1, 3).transpose(1, 0, 2).ravel(),
    }
    return pcc.PointCloud(xyz, attributes, metadata={"shape": [SIDE, SIDE], "site": "a"}).select(rows[order])


def select_box(cloud, bounds):
    return cloud.select(
        ((cloud.xyz >= np.array(bounds[:3])) & (cloud.xyz <= np.array(bounds[3:]))).all(axis=1)
    )


@pytest.mark.parametrize("order", ["scan", "shuffled", "interleaved"])
def test_tiles_keep_row_order(order):
    cloud = create_terrain(order)
    cloud.xyz[5, 0] = np.nan
    data = pcc.encode(cloud)
    assert ("tile_rows" in pcc.info(data)["parts"]) == (order != "interleaved")
    assert pack_rows(pcc.decode(data)) == pack_rows(cloud)
    assert pack_rows(pcc.decode(data, bounds=BOUNDS)) == pack_rows(select_box(cloud, BOUNDS))


def test_bytes_do_not_depend_on_threads():
    cloud = create_terrain()
    assert (data := pcc.encode(cloud, threads=1)) == pcc.encode(cloud, threads=2)
    assert pack_rows(pcc.decode(data, threads=1)) == pack_rows(pcc.decode(data, threads=2))


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"reorder": True}, {"step": 1.7}, {"max_error": 0.9}, {"bpp": 1}])
def test_bounds_equal_selection_from_full_decode(settings):
    data = pcc.encode(create_terrain(), **settings)
    full = pcc.decode(data)
    for tile, entry in zip(
        Stream.from_bytes(data).parse_tiles(), read_tile_index(io.BytesIO(data))[1], strict=True
    ):
        tile_cloud = pcc.decode(tile.to_bytes())
        assert len(select_box(tile_cloud, entry.bounds)) == len(tile_cloud)
    assert pack_rows(pcc.decode(data, bounds=BOUNDS)) == pack_rows(select_box(full, BOUNDS))


def test_bounds_read_only_intersected_tiles():
    cloud = create_terrain()
    data = pcc.encode(cloud)
    selection = pcc.decode(file := CountingFile(data), bounds=BOUNDS)
    assert len(selection) and selection.metadata == {"site": "a"}
    assert file.byte_count < len(data) / 4
    empty = pcc.decode(data, bounds=(-9, -9, -9, -8, -8, -8), attributes=["red"])
    assert (empty.xyz.shape, empty.xyz.dtype, list(empty.attributes)) == ((0, 3), "f4", ["red"])


def test_bounds_work_without_index():
    cloud = create_terrain()
    halves = cloud.select(slice(2200)), cloud.select(slice(2200, 5000))
    tiles = {f"tile {index}": pcc.encode(half) for index, half in enumerate(halves)}
    expected = pack_rows(select_box(cloud, BOUNDS))
    for data in (
        Stream(
            "causal_octree", b"", 5000, "f4", 1, (0, 0, 0), tiles
        ).to_bytes(),  # as release 0.1 wrote tiles
        pcc.encode(cloud.select(slice(5000))),
    ):
        assert "tile_index" not in pcc.info(data)["parts"]
        assert pack_rows(pcc.decode(io.BytesIO(data), bounds=BOUNDS)) == expected


def test_partial_read_checks_every_byte_that_it_uses():
    data = pcc.encode(create_terrain())
    entries = read_tile_index(io.BytesIO(data))[1]
    needed = next(entry for entry in entries if entry.intersects(BOUNDS))
    unneeded = next(entry for entry in entries if not entry.intersects(BOUNDS))

    def flip_bit(index):
        return data[:index] + bytes([data[index] ^ 4]) + data[index + 1 :]

    for index in [*range(entries[0].offset - 5), needed.offset + 99, len(data) - 6]:
        with pytest.raises(pcc.StreamError):
            pcc.decode(flip_bit(index), bounds=BOUNDS)
    for size in (len(data) - 1, len(data) // 2, 30):
        with pytest.raises(pcc.StreamError):
            pcc.decode(data[:size], bounds=BOUNDS)
    assert len(pcc.decode(flip_bit(unneeded.offset + 99), bounds=BOUNDS))


@pytest.mark.parametrize("first_row", [0, SIDE**2 - 1])
def test_decode_rejects_invalid_tile_rows(first_row):
    stream = Stream.from_bytes(pcc.encode(create_terrain()))
    tile = stream.parse_tiles()[1]
    rows = encode_tile_rows(np.arange(tile.point_count) + first_row)
    stream.sections["tile 1"] = replace(tile, sections=tile.sections | {"tile_rows": rows}).to_bytes()
    with pytest.raises(pcc.StreamError, match="row"):
        pcc.decode(stream.to_bytes())


@pytest.mark.parametrize("color_qp", [None, 30])
@pytest.mark.parametrize("names", [[], ["label"], ["blue"], ["intensity"], ["red", "intensity"]])
def test_attributes_equal_those_of_full_decode(names, color_qp):
    data = pcc.encode(create_terrain().select(slice(500)), color_qp=color_qp)
    full = pcc.decode(data)
    expected = full.without([name for name in full.attributes if name not in names])
    selection = pcc.decode(data, attributes=names)
    assert list(selection.attributes) == names and pack_rows(selection) == pack_rows(expected)


def test_attributes_skip_later_sections():
    stream = Stream.from_bytes(pcc.encode(cloud := create_terrain().select(slice(500))))
    stream.sections["attribute intensity"] = stream.sections["attribute intensity"][:8]
    with pytest.raises(pcc.StreamError):
        pcc.decode(stream.to_bytes())
    labels = pcc.decode(stream.to_bytes(), attributes="label").attributes["label"]
    assert np.array_equal(labels, cloud.attributes["label"])


@pytest.mark.parametrize("bounds", ["1,2,3", "a,b,c,d,e,f", (1, 0, 0, 0, 1, 1), [np.nan] * 6, 5])
def test_decode_rejects_invalid_bounds(bounds):
    with pytest.raises(pcc.PccError, match="six numbers"):
        pcc.decode(b"", bounds=bounds)


def create_scans(row_count):
    """Return two scans, of which the second is translated by 1000 along x."""
    cloud, poses = create_terrain().select(slice(row_count)), np.stack([np.eye(4)] * 2)
    poses[1, 0, 3] = 1000
    cloud.attributes["scan_index"] = (np.arange(row_count) % 2).astype("u1")
    return replace(cloud, metadata={"poses": poses.tolist()})


@pytest.mark.parametrize("row_count", [500, SIDE**2])
def test_attribute_selection_keeps_pose_of_each_scan(row_count):
    data, expected = pcc.encode(cloud := create_scans(row_count)), cloud.apply_poses().xyz
    selection = pcc.decode(data, attributes="label")
    assert list(selection.attributes) == ["label", "scan_index"]
    assert np.array_equal(selection.apply_poses().xyz, expected)
    geometry = pcc.decode(data, geometry_only=True)
    assert np.array_equal(geometry.xyz, expected) and not (geometry.attributes or geometry.metadata)


@pytest.mark.parametrize("row_count", [500, SIDE**2])
def test_bounds_are_in_common_frame(row_count):
    cloud, bounds = create_scans(row_count), (1010, 0, -9, 1020, 30, 9)
    expected, data = select_box(cloud.apply_poses(), bounds), pcc.encode(cloud)
    assert len(expected) and pack_rows(pcc.decode(data, bounds=bounds).apply_poses()) == pack_rows(expected)
    assert np.array_equal(pcc.decode(data, bounds=bounds, geometry_only=True).xyz, expected.xyz)
