"""The reversible mapping from a column to integers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from pcc.attributes.lossless.integer_mapping import IntegerMapping, map_from_integers, map_to_integers
from pcc.bitstream.primitives import ByteReader


@given(arrays.arrays(st.sampled_from(["f2", "f4", "f8", "i1", "u2", "i8", "u8"]), st.integers(1, 40)))
def test_integer_mapping_restores_column_bit_for_bit(values):
    mapped = map_to_integers(values)
    mapping = IntegerMapping.from_reader(ByteReader(mapped.mapping.to_bytes()), values.dtype)
    assert (mapped.integers.min(), mapped.integers.max()) == (0, mapping.max_value)
    assert (
        map_from_integers(
            mapping, mapped.integers, values.dtype, ByteReader(mapped.encode_remainder())
        ).tobytes()
        == values.tobytes()
    )


@pytest.mark.parametrize(
    "create_values",
    [
        lambda n: (n / 1000).astype("f4"),
        lambda n: n * 0.016,
        lambda n: n / 256,
        lambda n: n * 0.01 + 635619.85,
        lambda n: n * 257,
    ],
)
def test_integer_mapping_finds_lattice(create_values):
    counts = np.random.default_rng(0).integers(5000, size=5000)
    mapped = map_to_integers(create_values(counts))
    assert np.array_equal(mapped.integers, counts - counts.min())
    assert len(mapped.encode_remainder()) < len(counts) / 2


def test_float_mapping_is_unaffected_by_outlier():
    values = np.random.default_rng(0).normal(size=5000).astype("f4")
    values[7] = 1e30
    assert len(map_to_integers(values).encode_remainder()) < 0.5 * len(values)
