import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from pcc.jit.simd.int16 import INT32_MAX, multiply_matrices, select_smallest_keys


@njit
def multiply_to_int32(left, right, output):
    multiply_matrices(
        left, left.shape[1] // 2, 1, len(left), right, len(right), output.shape[1], output, None
    )


@njit
def select_keys(keys, output):
    select_smallest_keys(keys, len(keys), output)


@given(st.integers(0, 999), st.sampled_from([32, 64, 96, 160]), st.integers(1, 20))
def test_multiply_matrices_wraps_as_int32(seed, columns, pairs):
    rng = np.random.default_rng(seed)
    left, right = (
        rng.integers(-(2**15), 2**15, shape, np.int16) for shape in ((8, 2 * pairs), (2 * pairs, columns))
    )
    output = np.empty((8, columns), np.int32)
    multiply_to_int32(left, right.reshape(pairs, 2, columns).transpose(0, 2, 1).copy(), output)
    assert np.array_equal(output, (left.astype(np.int64) @ right).astype(np.int32))


@given(st.lists(st.integers(0, INT32_MAX), max_size=50))
def test_select_smallest_keys_sorts_and_pads(keys):
    select_keys(np.array(keys, np.int32), output := np.empty(16, np.int32))
    assert output.tolist() == sorted(keys + [INT32_MAX] * 16)[:16]
