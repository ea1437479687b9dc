import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pcc.codecs.sibling_octree.contexts import ContextOctree
from pcc.geometry.grid import voxelise


@given(st.integers(0, 999))
def test_contexts_match_definitions(seed):
    rng = np.random.default_rng(seed)
    voxels = voxelise(rng.integers(rng.integers(2, 40), size=(150, 3)), 1)
    tree = ContextOctree.from_voxels(voxels.xyz, voxels.grid)
    level = rng.integers(tree.depth)
    nodes, children = tree.get_xyz(level), tree.get_xyz(level + 1)
    row = rng.integers(len(nodes), size=1)
    window = np.zeros((9, 9, 9), np.uint8)
    offsets = nodes - nodes[row] + 4
    window[tuple(offsets[((offsets >= 0) & (offsets < 9)).all(axis=1)].T)] = 1
    assert np.array_equal(tree.gather_windows(level, row)[0], window.ravel())
    sibling_grid = np.zeros((4, 4, 4), np.uint8)
    earlier = (children // 4 == nodes[row] // 2).all(axis=1) & (tree.get_parent_rows(level + 1) < row)
    sibling_grid[tuple((children[earlier] % 4).T[::-1])] = 1
    assert np.array_equal(
        tree.gather_siblings(level, row, tree.get_occupancy(level))[0], sibling_grid.ravel()
    )
