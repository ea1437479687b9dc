import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pcc.codecs.causal_octree.voxel_context import (
    ALL_CELL_COUNT,
    build_window,
    compute_window_features,
    count_window_inputs,
)
from pcc.geometry.morton import WINDOW, morton_unique
from pcc.jit.simd.int16 import FIXED_ONE


@given(st.integers(0, 999), st.sampled_from([3, 5, 7]))
def test_window_features_match_dense_grid(seed, size):
    rng = np.random.default_rng(seed)
    xyz = morton_unique(rng.integers(20, size=(600, 3)))
    window = build_window(xyz, size, ALL_CELL_COUNT, 0)
    states = rng.integers(-1, 2, (len(xyz), 8))
    window.child_states[window.cell_indices] = ((states > 0) + 256 * (states < 0)) @ (1 << np.arange(8))
    output = np.empty((len(xyz), count_window_inputs(size, ALL_CELL_COUNT)), np.int16)
    compute_window_features(window, np.arange(len(xyz), dtype=np.int32), output.reshape(-1))

    exists, children = np.zeros((26,) * 3, int), np.zeros((26, 26, 26, 8), int)
    exists[*(xyz + 3).T], children[*(xyz + 3).T] = 1, states
    cells = np.indices((size,) * 3)[::-1].reshape(3, -1).T - size // 2
    expected = [
        grid[*(xyz[:, None] + 3 + displacements).transpose(2, 0, 1)].reshape(len(xyz), -1)
        for grid, displacements in ((exists, cells), (children, WINDOW))
    ]
    assert np.array_equal(output[:, : size**3 + 216], FIXED_ONE * np.hstack(expected))
