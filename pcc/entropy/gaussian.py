"""Zero-mean Gaussian latents whose scales a hyperprior predicts (Ballé et al., 2018)."""

import numpy as np
import torch
from torch import Tensor

from pcc.entropy.coders import FrequencyTable, decode_values, encode_values
from pcc.entropy.prior import EntropyModel

_SCALES = np.geomspace(0.11, 256, 64)


class GaussianPrior(EntropyModel):
    """A conditional Gaussian entropy model, with one table for each of 64 scales."""

    boundaries: Tensor  # between the 64 scales; stored, since exp and log are not bit-exact across machines

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer(
            "boundaries", torch.tensor(np.sqrt(_SCALES[1:] * _SCALES[:-1]), dtype=torch.float32)
        )

    def forward(self, latents: Tensor, scales: Tensor) -> Tensor:
        """Return the bits of each of `latents` under `scales`: with noise in training, else rounded."""
        from pcc.entropy.densities import get_gaussian_conditional

        return -get_gaussian_conditional(latents.device)(
            latents.float(), scales.to(latents.device).float(), None, self.training
        )[1].log2()

    def update_tables(self) -> None:
        from pcc.entropy.densities import get_gaussian_conditional

        tables = []
        for scale in _SCALES:
            values = torch.arange(-(max_magnitude := int(5 * scale) + 2), max_magnitude + 1.0)
            likelihood = get_gaussian_conditional(values.device)(
                values, torch.full_like(values, scale), None, False
            )[1]
            tables.append(FrequencyTable.from_probabilities(-max_magnitude, likelihood.numpy()))
        self.store_tables(tables)

    def get_table_indices(self, scales: Tensor) -> np.ndarray:
        """Return the nearest table to each of `scales`, which must come from a fixed-point network."""
        return torch.bucketize(scales.contiguous(), self.boundaries.to(scales)).byte().cpu().numpy()

    def encode(self, values: np.ndarray, indices: np.ndarray) -> bytes:
        """Encode the integers `values`, each under the table that `indices` selects for it."""
        order, counts = _group_by_table(indices)
        return encode_values(
            np.split(values.ravel()[order], np.cumsum(counts)[:-1]), self.load_tables(), self.coder
        )

    def decode(self, data: bytes, indices: np.ndarray) -> np.ndarray:
        """Decode integers from `data`, in the shape of the table `indices` that the encoder used."""
        order, counts = _group_by_table(indices)
        values = np.empty(indices.size, np.int32)
        values[order] = np.concatenate(decode_values(data, counts, self.load_tables()))
        return values.reshape(indices.shape)


def _group_by_table(indices: np.ndarray) -> tuple[np.ndarray, list[int]]:
    return np.argsort(indices.ravel(), kind="stable"), np.bincount(
        indices.ravel(), minlength=len(_SCALES)
    ).tolist()
