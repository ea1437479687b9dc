import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcc.entropy.coders import FrequencyTable, RowEncoder, decode_values, encode_values

TABLES = [
    FrequencyTable.from_probabilities(-2, np.array([0.1, 0.2, 0.4, 0.2, 0.1])),
    FrequencyTable.from_probabilities(0, np.array([1.0])),
]


@given(
    st.lists(st.lists(st.integers(-3, 3) | st.integers(-(2**30), 2**30), max_size=30), min_size=2, max_size=2)
)
def test_encode_values_round_trips_with_escapes(groups):
    data = encode_values([np.array(group, np.int64) for group in groups], TABLES, "constriction")
    assert [values.tolist() for values in decode_values(data, list(map(len, groups)), TABLES)] == groups


def test_row_encoder_uses_exact_frequencies():
    # A first symbol narrows the coder's range to its own interval, so the first word shows where that starts.
    frequencies = np.array([1, 40000, 3, 25532])
    for symbol, start in enumerate(np.cumsum(frequencies) - frequencies):
        for table in (frequencies, frequencies[None]):
            encoder = RowEncoder()
            encoder.encode(np.array([symbol]), table)
            assert abs(int.from_bytes(encoder.finish()[:4], "little") - (int(start) << 16)) <= 1


@pytest.mark.slow
def test_torchac_matches_constriction_values_and_size():
    pytest.importorskip("torchac", reason="torchac is an optional back end")
    groups = [np.random.default_rng(0).integers(-3, 3, 5000), np.array([0, 0, 9])]
    constriction_data, torchac_data = (
        encode_values(groups, TABLES, coder) for coder in ("constriction", "torchac")
    )
    assert constriction_data != torchac_data
    assert len(torchac_data) == pytest.approx(len(constriction_data), rel=0.005)
    assert all(map(np.array_equal, decode_values(torchac_data, [5000, 3], TABLES), groups))
