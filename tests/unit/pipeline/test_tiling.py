"""Clouds that are coded as several tiles."""

import numpy as np
import pytest

import pcc
from pcc.geometry.morton import morton_unique
from pcc.pipeline.tiling import choose_tile_points, partition_kd
from pcc.testing import same_points, sphere
from tests.helpers.colored_clouds import (
    create_colored_cloud,
    pack_rows,
)


def test_small_box_intersects_few_tiles_of_huge_cloud():
    rng = np.random.default_rng(0)
    xyz = rng.uniform(0, (1, 2, 0), (200_000, 3))
    tiles = [xyz[rows, :2] / (1, 2) for rows in partition_kd(xyz, choose_tile_points(len(xyz), 8400), None)]
    minima, maxima = (np.array([reduce(tile, axis=0) for tile in tiles]) for reduce in (np.min, np.max))
    corners = rng.uniform(0, 0.9, (1000, 1, 2))
    assert ((minima <= corners + 0.1) & (maxima >= corners)).all(axis=2).mean(axis=1).max() < 0.04


class TestTiles:
    @pytest.fixture(autouse=True)
    def use_small_tiles(self, monkeypatch):
        monkeypatch.setattr("pcc.pipeline.tiling.MAX_TILE_POINTS", 3000)

    def test_encode_default_is_lossless(self):
        cloud = create_colored_cloud(sphere(30).astype("f4"))
        cloud.xyz[::3] = np.nan
        data = pcc.encode(cloud)
        assert pcc.info(data)["tiles"] > 4
        assert sum(pcc.info(data)["parts"].values()) == len(data)
        assert pack_rows(pcc.decode(data)) == pack_rows(cloud)
        assert sorted(pack_rows(pcc.decode(pcc.encode(cloud, reorder=True)))) == sorted(pack_rows(cloud))

    def test_tiling_handles_identical_points(self):
        xyz = np.ones((7000, 3))
        assert len(pcc.decode(pcc.encode(xyz, reorder=True))) == 7000
        assert len(pcc.decode(pcc.encode(xyz, step=1))) == 1

    def test_tiling_merges_points_across_tiles(self):
        cloud = create_colored_cloud(np.random.default_rng(0).permutation(sphere(30)))
        decoded = pcc.decode(data := pcc.encode(cloud, step=2.5))
        assert pcc.info(data)["tiles"] > 3
        assert len(decoded) == len(morton_unique(np.rint(cloud.xyz / 2.5)))
        assert same_points(decoded.xyz, np.rint(cloud.xyz / 2.5) * 2.5)

    @pytest.mark.slow
    def test_tiling_meets_target_rate(self):
        data = pcc.encode(xyz := sphere(30), bpp=1)
        assert 0.8 < pcc.info(data)["bpp"] <= 1
        assert pcc.compare(xyz, pcc.decode(data), metrics=["d1"])["d1_mse"] < 1
