import numpy as np
import pytest
import torch

from pcc.entropy.factorized import FactorizedPrior
from pcc.entropy.gaussian import GaussianPrior


@pytest.mark.slow
@torch.no_grad()
def test_prior_rate_matches_estimate():
    torch.manual_seed(0)
    factorized, gaussian = FactorizedPrior(3, gate_last=True).eval(), GaussianPrior().eval()
    factorized.factors[-1].fill_(0.8)
    factorized.update_tables()
    gaussian.update_tables()
    scales = torch.rand(4000, 3) * 5
    latents = (torch.randn(4000, 3) * scales).round()
    values, indices = latents.int().numpy(), gaussian.get_table_indices(scales)
    data = factorized.encode(values)
    assert np.array_equal(factorized.decode(data, 4000), values)
    assert 8 * len(data) == pytest.approx(factorized(latents).sum().item(), rel=0.005)
    data = gaussian.encode(values, indices)
    assert np.array_equal(gaussian.decode(data, indices), values)
    assert 8 * len(data) == pytest.approx(gaussian(latents, scales).sum().item(), rel=0.01)
