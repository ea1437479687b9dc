from hypothesis import given
from hypothesis import strategies as st

from pcc.bitstream.primitives import ByteReader, encode_signed_varints


@given(st.lists(st.integers(-(2**62), 2**62 - 1)))
def test_varints_round_trip(values):
    reader = ByteReader(encode_signed_varints(values))
    assert [reader.read_signed_varint() for _ in values] == values
    assert reader.remaining == 0
