import pytest

import pcc
from pcc.bench.curves import build_coder, expand_rate_points


@pytest.mark.parametrize(
    ("settings", "geometry_only"), [({}, True), ({"colour": True}, False), ({"color_qp": 30}, False)]
)
def test_build_coder_codes_color_only_on_request(settings, geometry_only):
    assert build_coder(settings, pcc.load_model, float).config.geometry_only == geometry_only


def test_expand_rate_points_pairs_lists_by_index():
    points = expand_rate_points("x", {"bpp": [1, 2], "options": {"rho": [3, 4]}}, pcc.load_model)
    assert [point.rate for point in points] == ["bpp 1, rho 3", "bpp 2, rho 4"]
    assert points[1].settings == {"bpp": 2, "options": {"rho": 4}}


@pytest.mark.parametrize(
    ("curve", "message"),
    [
        ({"bbp": 1}, "bbp: there is no such setting"),
        ({"bpp": -1}, "must be a positive number"),
        ({"depth": 33}, "depth: .* 32"),
        ({"depth": 3, "step": 1}, "mutually exclusive"),
        ({"anchor": "vpcc"}, "unknown anchor"),
    ],
)
def test_expand_rate_points_rejects_invalid_setting(curve, message):
    with pytest.raises(pcc.PccError, match=f"curve x: .*{message}"):
        expand_rate_points("x", curve, pcc.load_model)
