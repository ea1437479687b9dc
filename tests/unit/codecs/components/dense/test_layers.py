import pytest
import torch
import torch.nn.functional as F

from pcc.codecs.components.dense.layers import Conv, ConvUp


@pytest.mark.parametrize(
    ("kernel", "padding"), [(3, "keras"), (5, "keras"), (9, "keras"), (3, "zeros"), (5, "zeros")]
)
def test_convolutions_match_torch_with_reference_padding(kernel, padding):
    x = torch.randn(2, 3, 4, 6, 8)
    before = {3: 0, 5: 1, 9: 3}[kernel] if padding == "keras" else kernel // 2
    up, down = ConvUp(3, 2, kernel, padding), Conv(3, 2, kernel, 2, padding)
    torch.nn.init.normal_(up.bias)
    full = F.conv_transpose3d(x, up.weight.transpose(0, 1).flip(2, 3, 4), up.bias, 2)
    torch.testing.assert_close(
        up(x), full[..., before : before + 8, before : before + 12, before : before + 16]
    )
    padded = F.pad(x, (before, kernel - 2 - before) * 3)
    torch.testing.assert_close(down(x), F.conv3d(padded, down.weight, down.bias, 2))
    assert up.macs(x) == 2 * 4 * 6 * 8 * 3 * 2 * kernel**3


@pytest.mark.parametrize(("kernel", "padding"), [(9, "keras"), (5, "reflect"), (3, "keras")])
def test_conv_matches_in_training_and_eval(kernel, padding):
    layer, blocks = Conv(1, 4, kernel, 2, padding), torch.randn(2, 1, 8, 12, 16)
    torch.testing.assert_close(layer.train()(blocks), layer.eval()(blocks))
