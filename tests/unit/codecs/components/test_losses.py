import numpy as np
import pytest
import torch

from pcc.codecs.components.losses import compute_focal_loss


def test_compute_focal_loss_matches_formula():
    p = torch.tensor([0.9, 0.2])
    expected = [-0.75 * 0.1**2 * np.log(0.9), -0.25 * 0.2**2 * np.log(0.8)]
    assert compute_focal_loss(p.logit(), torch.tensor([True, False]), 0.75, 2).tolist() == pytest.approx(
        expected, rel=1e-4
    )
