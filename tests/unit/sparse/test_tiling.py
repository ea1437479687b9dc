import torch

from pcc.geometry.morton import morton_unique
from pcc.sparse import Level
from pcc.sparse.tiling import split_into_tiles
from pcc.testing import sphere


def test_tile_cores_partition_rows():
    level = Level.of([morton_unique(sphere(20))])
    cores = [rows[core] for rows, core in split_into_tiles(level, halo=2, max_rows=500)]
    assert max(map(len, cores)) <= 500
    assert torch.cat(cores).sort().values.tolist() == list(range(len(level)))
