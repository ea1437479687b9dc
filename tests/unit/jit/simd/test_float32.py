import numpy as np

from pcc.jit import jit_no_alloc
from pcc.jit.simd.float32 import approximate_log2, clamp_max, clamp_min, float32x4, float32x32, store_vector


@jit_no_alloc
def evaluate_expression(values, output):
    left, right = float32x32(values, 1), float32x32(values, 33)
    store_vector(output, 0, (left * right + left[3]) / right - float32x32(2))


@jit_no_alloc
def compute_clamped_log2(values):
    store_vector(values, 0, approximate_log2(clamp_max(clamp_min(float32x4(values, 0), 0.5), 16)))


def test_vector_arithmetic_is_bit_exact_with_numpy():
    values = np.random.default_rng(0).normal(size=65).astype(np.float32)
    evaluate_expression(values, output := np.empty(32, np.float32))
    left, right = values[1:33], values[33:]
    assert np.array_equal(output, (left * right + left[3]) / right - 2)


def test_clamp_replaces_nan_and_log2_interpolates_linearly():
    compute_clamped_log2(values := np.array([np.nan, 3, 4, 100], np.float32))
    assert values.tolist() == [-1, 1.5, 2, 4]
