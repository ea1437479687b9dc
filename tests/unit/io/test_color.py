import numpy as np
import pytest

import pcc
from pcc.io.color import convert_to_rgb8, create_colored_cloud, get_rgb8, get_stored_rgb

RGB = np.array([[255, 0, 1], [128, 64, 200], [0, 255, 17]], np.uint8)


def widen_color(bit_depth):
    return np.rint(RGB * ((2**bit_depth - 1) / 255)).astype("u2")


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("dtype", ["u2", "i4", "f4"])
def test_convert_to_rgb8_infers_bit_depth(bit_depth, dtype):
    for rgb in (widen_color(bit_depth), RGB.astype("u2") << (bit_depth - 8)):
        assert convert_to_rgb8(rgb.astype(dtype)).tolist() == RGB.tolist()


@pytest.mark.parametrize("factor", [256, 257])
def test_convert_to_rgb8_keeps_dark_16_bit_color_dark(factor):
    assert convert_to_rgb8((RGB // 32).astype("u2") * factor).tolist() == (RGB // 32).tolist()


def test_convert_to_rgb8_scales_fractions_and_rejects_negative_values():
    assert convert_to_rgb8(RGB / 255).tolist() == RGB.tolist()
    with pytest.raises(pcc.PccError, match="between 0 and 65535"):
        convert_to_rgb8(RGB - 3.0)


@pytest.mark.parametrize("bit_depth", [10, 12])
@pytest.mark.parametrize("suffix", [".las", ".pcd"])
def test_deep_color_keeps_brightness_and_returns_from_other_format(tmp_path, bit_depth, suffix):
    pcc.write(tmp_path / f"a{suffix}", create_colored_cloud(np.eye(3), widen_color(bit_depth)))
    converted = pcc.read(tmp_path / f"a{suffix}")
    assert get_stored_rgb(converted).max() == (65535 if suffix == ".las" else 255)
    assert get_rgb8(converted).tolist() == RGB.tolist()
    pcc.write(tmp_path / "b.ply", converted)
    assert get_stored_rgb(pcc.read(tmp_path / "b.ply")).tolist() == widen_color(bit_depth).tolist()
