"""The container: corruption, versions and section sizes."""

import pytest

import pcc
from pcc.testing import sphere


def test_decode_detects_bit_flips_and_truncation():
    data = pcc.encode(sphere(3), reorder=True)
    for index in range(len(data)):
        for corrupt in (data[:index], data[:index] + bytes([data[index] ^ 16]) + data[index + 1 :]):
            with pytest.raises(pcc.StreamError):
                pcc.decode(corrupt)


def test_decode_names_unsupported_version():
    data = pcc.encode([[1, 2, 3]])
    with pytest.raises(pcc.StreamError, match="format version 2"):
        pcc.decode(data[:3] + b"\2" + data[4:])


@pytest.mark.slow
def test_info_section_sizes_sum_to_stream_size(untrained_pcgc):
    data = pcc.encode(sphere(20), model=untrained_pcgc)
    stream_info = pcc.info(data)
    assert stream_info["parts"]["header"] <= 40
    assert sum(stream_info["parts"].values()) == stream_info["bytes"] == len(data)
    assert stream_info["bpp"] == 8 * len(data) / len(sphere(20))
    with pytest.raises(pcc.ModelError, match="--model"):
        pcc.decode(data)
