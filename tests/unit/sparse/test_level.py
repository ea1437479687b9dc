import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from pcc.geometry.morton import WINDOW, morton_unique
from pcc.sparse import Level, SparseTensor
from pcc.sparse.level import build_neighbor_table_reference


@given(st.integers(0, 999), st.sampled_from([0, 2**20 - 3, 2**31]))
def test_neighbor_tables_match_brute_force_search(seed, shift):
    rng = np.random.default_rng(seed)
    clouds = [morton_unique(rng.integers(6, size=(count, 3)) + shift) for count in rng.integers(1, 60, 3)]
    level = Level.of(clouds)
    keys = [(cloud_index, *point) for cloud_index, cloud in enumerate(clouds) for point in cloud.tolist()]
    rows = {key: row for row, key in enumerate(keys)}
    expected = [[rows.get((key[0], *(key[1:] + step)), -1) for step in WINDOW] for key in keys]
    assert level.neighbors.tolist() == expected
    assert (
        build_neighbor_table_reference(level.parent.neighbors, level.siblings, level.slots).tolist()
        == expected
    )


def test_top_selects_per_cloud_and_breaks_ties_by_order():
    level = Level(torch.arange(21).view(7, 3), [4, 3])
    scores = torch.tensor([1.0, 2, 1, 1, -5, -6, -7])
    pruned = SparseTensor(level, scores[:, None]).pruned(level.top(scores, [2, 9]))
    assert pruned.level.sizes == [2, 3]
    assert pruned.level.xyz[:, 0].tolist() == [0, 3, 12, 15, 18]
