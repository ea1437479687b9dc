import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pcc
from pcc.subjective.playlists import shuffle_stimuli


@given(st.lists(st.integers(1, 8), min_size=1, max_size=5), st.integers(0, 99))
def test_shuffle_stimuli_finds_order_whenever_one_exists(counts, seed):
    stimuli = [{"content": name, "rate": rate} for name, count in enumerate(counts) for rate in range(count)]
    if 2 * max(counts) > sum(counts) + 1:
        with pytest.raises(pcc.PccError, match="twice in a row"):
            shuffle_stimuli(stimuli, random.Random(seed))
    else:
        order = shuffle_stimuli(stimuli, random.Random(seed))
        assert sorted(order, key=lambda row: tuple(row.values())) == stimuli
        assert all(a["content"] != b["content"] for a, b in pairwise(order))
