"""The ADLPCC codec."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from pcc.codecs.adlpcc.network import build_autoencoder
from pcc.codecs.checkpoint import CodecCheckpoint
from pcc.codecs.components.dense.codec import BlockCodec

PAPER_ALPHAS = (0.5, 0.6, 0.7, 0.8, 0.9)


class Adlpcc(BlockCodec):
    """Guarda, Rodrigues and Pereira, "Adaptive Deep Learning-based Point Cloud Geometry Coding", JSTSP 2021.

    Each block is coded by every model, and the stream carries the best result and that model's index.

        block --> AE encoder --> y --> Q --> entropy coder --> y_hat --> AE decoder --> threshold
                                 |                 ^ sigma
                                 +--> |y| --> hyper encoder --> Q --> z_hat --> hyper decoder

    Args:
        alphas: The focal-loss weight of each model.
        gamma: The focusing exponent of the focal loss.
        channels: The channel count of every hidden layer.
        threshold: The default of the encoder option, "fixed" or "search".
        quantiser: The quantization proxy in training, "noise" or "round".
    """

    name = "adlpcc"

    def __init__(
        self,
        alphas: Sequence[float] = PAPER_ALPHAS,
        gamma: float = 2,
        channels: int = 32,
        threshold: str = "fixed",
        quantiser: str = "noise",
    ) -> None:
        super().__init__(
            [build_autoencoder(channels, alpha) for alpha in alphas], gamma, threshold, quantiser
        )

    def objective(self, bpp: Tensor, distortion: Tensor, weight: float) -> Tensor:
        """Return J = D + lambda R. As in the paper, `weight` multiplies the rate."""
        return distortion + weight * bpp

    def load_initial_weights(self, model: CodecCheckpoint) -> None:
        """Initialize each autoencoder from the one in `model` whose alpha is nearest."""
        alphas, tensors = np.array(model.settings.get("alphas", PAPER_ALPHAS)), {}
        for index, autoencoder in enumerate(self.models):
            prefix = f"models.{np.abs(alphas - autoencoder.alpha).argmin()}."
            for name, array in model.tensors.items():
                if name.startswith(prefix):
                    tensors[f"models.{index}.{name.removeprefix(prefix)}"] = array
        self.load_matching_tensors(tensors)
