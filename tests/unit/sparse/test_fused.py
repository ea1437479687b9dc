import pytest

from pcc.sparse import fused
from tests.helpers.sparse import (
    CHANNELS,
    LAYERS,
    assert_matches_reference,
    create_random_level,
)


@pytest.mark.parametrize("convolution_type", LAYERS)
@pytest.mark.parametrize("channels", CHANNELS)
@pytest.mark.parametrize("max_gather_bytes", [1 << 12, 1 << 26])
def test_fused_backend_matches_reference(convolution_type, channels, max_gather_bytes, monkeypatch):
    monkeypatch.setattr(fused, "get_max_gather_bytes", lambda device: max_gather_bytes)
    assert_matches_reference(
        "fused", convolution_type, *channels, relu=channels[0] != 16, level=create_random_level(1)
    )
