"""Occupancy losses. They take logits, so that a confident misprediction still has a gradient."""

import torch
import torch.nn.functional as F
from torch import Tensor


def compute_focal_loss(logits: Tensor, occupied: Tensor, alpha: float | Tensor, gamma: float) -> Tensor:
    """Return each voxel's -alpha (1 - p)^gamma ln p if it is occupied, else -(1 - alpha) p^gamma ln(1 - p).

    Args:
        logits: The logits of the occupancy probabilities p.
        occupied: The boolean targets, of the same shape.
        alpha: The weight of occupied voxels, between 0 and 1.
        gamma: The focusing exponent. 0 gives weighted cross-entropy.
    """
    error_logits = torch.where(occupied, -logits.float(), logits.float())
    return (
        torch.where(occupied, alpha, 1 - alpha) * error_logits.sigmoid() ** gamma * F.softplus(error_logits)
    )
