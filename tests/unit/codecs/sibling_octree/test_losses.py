import numpy as np
import pytest
import torch

from pcc.codecs.sibling_octree.losses import compute_surface_loss


def test_compute_surface_loss_is_zero_on_its_quadric():
    x, y, z = np.indices((9, 9, 9)).reshape(3, -1) - 4
    window = torch.tensor(z == x * y - x + 1)[None].float()
    assert compute_surface_loss(torch.tensor([[0.0, 0, 1, -1, 0, 1]]), window) == 0
    assert compute_surface_loss(torch.tensor([[0.0, 0, 1, -1, 0, 3]]), window).item() == pytest.approx(
        4 * window.sum().item() / 729
    )
