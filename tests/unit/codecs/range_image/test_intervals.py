import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pcc.codecs.range_image import intervals
from pcc.codecs.range_image.intervals import TOTAL_FREQUENCY
from pcc.errors import StreamError

BOUNDARIES = st.one_of(
    st.integers(0, TOTAL_FREQUENCY), st.sampled_from([0, 1, TOTAL_FREQUENCY - 1, TOTAL_FREQUENCY])
)
SYMBOLS = st.lists(st.sets(BOUNDARIES, min_size=2, max_size=2).map(sorted), max_size=60)
HALF = TOTAL_FREQUENCY // 2


def encode_intervals(symbols):
    state, buffer = intervals.create_encoder(len(symbols))
    for start, stop in symbols:
        intervals.encode_interval(state, buffer, start, stop)
    return intervals.finish_encoder(state, buffer)


def decode_intervals(data, symbols):
    state, buffer = intervals.create_decoder(data)
    for start, stop in symbols:
        assert start <= intervals.peek_frequency(state) < stop
        intervals.consume_interval(state, buffer, start, stop)
    intervals.finish_decoder(state, buffer)


@given(SYMBOLS)
@example([[HALF - 1, HALF + 1]] * 20 + [[HALF, HALF + 1]])  # a carry through many bytes
@example([[TOTAL_FREQUENCY - 1, TOTAL_FREQUENCY]] * 20)
def test_range_coder_round_trips_near_the_entropy(symbols):
    data = encode_intervals(symbols)
    decode_intervals(data, symbols)
    entropy = sum(np.log2(TOTAL_FREQUENCY / (stop - start)) for start, stop in symbols)
    assert 8 * len(data) <= entropy + 8.01


def test_range_decoder_rejects_trailing_bytes():
    symbols = [(5, 1000)] * 10
    with pytest.raises(StreamError, match="substream has"):
        decode_intervals(encode_intervals(symbols) + b"\0", symbols)
