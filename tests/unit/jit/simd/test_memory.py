import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pcc.jit.simd.memory import CACHE_LINE_BYTES, allocate_aligned_zeros, copy_aligned


@given(st.lists(st.integers(1, 9), min_size=1, max_size=3), st.sampled_from([np.uint8, np.int16, np.float64]))
def test_aligned_arrays_start_on_cache_line(shape, dtype):
    source = np.random.default_rng(0).integers(100, size=shape).astype(dtype).T
    zeros, copy = allocate_aligned_zeros(source.shape, dtype), copy_aligned(source)
    np.testing.assert_array_equal(zeros, np.zeros_like(source), strict=True)
    np.testing.assert_array_equal(copy, source, strict=True)
    for array in (zeros, copy):
        assert array.flags.c_contiguous and array.ctypes.data % CACHE_LINE_BYTES == 0
