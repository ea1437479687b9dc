import torch

from pcc.training.optimizers.soap import Soap


def test_soap_outperforms_adam_on_ill_conditioned_problem():
    torch.manual_seed(0)
    inputs = torch.randn(200, 12) * torch.logspace(-2, 0, 12) @ torch.linalg.qr(torch.randn(12, 12)).Q
    targets, losses = inputs @ torch.randn(12, 5), []
    for optimizer_class in (Soap, torch.optim.Adam):
        weight = torch.zeros(12, 5, requires_grad=True)
        optimizer = optimizer_class([weight], lr=0.03)
        for _ in range(200):
            optimizer.zero_grad()
            (loss := (inputs @ weight - targets).square().mean()).backward()
            optimizer.step()
        losses.append(loss.item())
    assert losses[0] < losses[1] / 5
