import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pcc.entropy.adaptive import decode_bytes, encode_bytes


@given(st.binary(max_size=200))
def test_encode_bytes_round_trips(data):
    assert decode_bytes(encode_bytes(np.frombuffer(data, np.uint8)), len(data)).tobytes() == data
