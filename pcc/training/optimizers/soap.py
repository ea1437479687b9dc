"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each weight axis's gradient covariance.

A codec's layers are small, so the extra products cost little beside the training pass, and far
fewer steps are needed. Weights of one shape are stacked and updated together; that batching, which
library versions lack, is what keeps a step cheap on a CPU.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

_MAX_PRECONDITIONED_SIZE = 640  # longer axes are left unrotated, as in plain Adam


class Soap(torch.optim.Optimizer):
    """The SOAP optimizer.

    Args:
        params: The parameters or parameter groups to optimize.
        lr: The learning rate.
        betas: The decay rates of the first moment, and of the second moment and the covariances.
        refresh_every: The number of steps between updates of the eigenbases.
    """

    def __init__(
        self, params: Iterable[Any], lr: float, betas: Sequence[float] = (0.9, 0.98), refresh_every: int = 20
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": tuple(betas), "refresh_every": refresh_every})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:  # type: ignore[override]
        with torch.enable_grad():
            loss = closure() if closure else None
        stale_states = []
        for group in self.param_groups:
            stacks = defaultdict(list)
            for parameter in group["params"]:
                stacks[parameter.shape].append(parameter)
            for stack in stacks.values():
                if any(parameter.grad is not None for parameter in stack):
                    self._update_stack(stack, group)
                    state, interval = self.state[stack[0]], group["refresh_every"]
                    if state["bases"] and (state["step"] % interval == 0 or state["step"] < interval):
                        stale_states.append(state)
        if stale_states:
            _refresh_bases(stale_states)
        return loss

    def _update_stack(self, stack: list[Tensor], group: dict[str, Any]) -> None:
        gradient = torch.stack([torch.zeros_like(p) if p.grad is None else p.grad for p in stack])
        if gradient.ndim > 4:
            gradient = gradient.flatten(3)  # a dense kernel's offsets are one axis
        state, (beta1, beta2) = self.state[stack[0]], group["betas"]
        sizes = gradient.shape[1:]
        axes = [
            axis
            for axis, size in enumerate(sizes, 1)
            if len(sizes) > 1 and 1 < size <= _MAX_PRECONDITIONED_SIZE
        ]
        if not state:
            state.update(step=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
            state["covariances"] = {
                axis: torch.zeros_like(_compute_covariance(gradient, axis)) for axis in axes
            }
            state["bases"] = {
                axis: _compute_eigenvectors(_compute_covariance(gradient, axis)) for axis in axes
            }
        state["step"] += 1
        step, bases = state["step"], state["bases"]
        rotated = _rotate_stack(gradient, bases)
        state["mean"].lerp_(rotated, 1 - beta1)
        state["square"].lerp_(rotated.square_(), 1 - beta2)
        scale = (state["square"] / (1 - beta2**step)).sqrt_().add_(1e-8)
        update = _rotate_stack(state["mean"] / scale, bases, inverse=True).reshape(
            len(stack), *stack[0].shape
        )
        torch._foreach_add_(stack, list(update), alpha=-group["lr"] / (1 - beta1**step))
        for axis, covariance in state["covariances"].items():
            covariance.lerp_(_compute_covariance(gradient, axis), 1 - beta2)


def _refresh_bases(states: list[dict[str, Any]]) -> None:
    """Run one power iteration on each basis, and reorder the second moments to match.

    The matrices are too small for a GPU's QR, so they go to the CPU and back in one transfer each way.
    """
    means = [_rotate_stack(state["mean"], state["bases"], inverse=True) for state in states]
    targets, images = [], []
    for state in states:
        shape = state["mean"].shape
        for axis, covariance in state["covariances"].items():
            image = _regularize_covariance(covariance) @ state["bases"][axis]
            order = (state["bases"][axis] * image).sum(1).argsort(dim=1, descending=True)
            view = [len(order)] + [-1 if other == axis else 1 for other in range(1, len(shape))]
            state["square"] = state["square"].gather(axis, order.view(view).expand(shape))
            targets.append((state["bases"], axis))
            images.append(image.gather(2, order[:, None].expand_as(image)))
    host_images = _transfer_tensors(images, torch.device("cpu"))
    factors = _transfer_tensors([torch.linalg.qr(image).Q for image in host_images], images[0].device)
    for (bases, axis), factor in zip(targets, factors, strict=True):
        bases[axis] = factor
    for state, mean in zip(states, means, strict=True):
        state["mean"] = _rotate_stack(mean, state["bases"]).contiguous()


def _transfer_tensors(tensors: list[Tensor], device: torch.device) -> list[Tensor]:
    if tensors[0].device == device:
        return tensors
    flat = torch.cat([tensor.flatten() for tensor in tensors]).to(device)
    chunks = flat.split([tensor.numel() for tensor in tensors])
    return [chunk.view(tensor.shape) for chunk, tensor in zip(chunks, tensors, strict=True)]


def _compute_covariance(gradient: Tensor, axis: int) -> Tensor:
    rows = gradient.movedim(axis, 1).flatten(2)
    return rows @ rows.mT


def _regularize_covariance(covariance: Tensor) -> Tensor:
    """Normalize and make positive definite, since inactive channels would stall the factorizations."""
    largest = covariance.amax(dim=(1, 2), keepdim=True).clamp_min(1e-30)
    return (covariance / largest).nan_to_num() + 1e-6 * torch.eye(
        covariance.shape[1], device=covariance.device
    )


def _compute_eigenvectors(covariance: Tensor) -> Tensor:
    return (
        torch.linalg.eigh(_regularize_covariance(covariance).cpu().double())
        .eigenvectors.flip(2)
        .to(covariance)
    )


def _rotate_stack(stack: Tensor, bases: dict[int, Tensor], inverse: bool = False) -> Tensor:
    """Each product moves the leading axis to the end, so a full round restores the order."""
    if not bases:
        return stack.clone()
    shape = stack.shape
    for axis in range(1, len(shape)):
        stack = stack.reshape(shape[0], shape[axis], -1).mT
        if axis in bases:
            stack = stack @ (bases[axis].mT if inverse else bases[axis])
    return stack.reshape(shape)
