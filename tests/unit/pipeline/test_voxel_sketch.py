"""Reconciliation of a decoder's voxels with the encoder's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcc.errors import StreamError
from pcc.geometry.morton import morton_unique
from pcc.pipeline.voxel_sketch import encode_sketch, reconcile_voxels
from pcc.testing import sphere

VOXELS = morton_unique(sphere(12))


@given(st.integers(0, 999), st.integers(0, 3), st.integers(0, 3), st.sampled_from([0, 2**32 - 25]))
def test_reconcile_voxels_corrects_missing_and_extra_voxels(seed, missing_count, extra_count, offset):
    rng, expected = np.random.default_rng(seed), morton_unique(VOXELS + offset)
    remaining = np.delete(expected, rng.choice(len(expected), missing_count), axis=0)
    actual = morton_unique(np.concatenate([remaining, rng.integers(100, size=(extra_count, 3))]))
    assert np.array_equal(reconcile_voxels(actual, encode_sketch(expected)), expected)


def test_reconcile_voxels_rejects_too_many_differences():
    with pytest.raises(StreamError, match="other voxels"):
        reconcile_voxels(VOXELS[200:], encode_sketch(VOXELS))


@given(st.sampled_from([b"", b"\x01\x01", b"\x02\x05", b"\x01\x21"]), st.binary(min_size=60, max_size=100))
def test_reconcile_voxels_rejects_random_bytes(header, noise):
    with pytest.raises(StreamError):
        reconcile_voxels(VOXELS, header + noise)
