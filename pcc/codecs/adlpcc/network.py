"""The transforms and the scale hyperprior of one ADLPCC model."""

from torch import nn

from pcc.codecs.components.dense.autoencoder import Autoencoder
from pcc.codecs.components.dense.latents import Hyperprior
from pcc.codecs.components.dense.layers import Conv, ConvUp, Tanh, build_occupancy_head, create_relu


def build_autoencoder(width: int, alpha: float) -> Autoencoder:
    """Return an autoencoder with `width` channels in every layer, for the focal-loss weight `alpha`."""
    # tanh spans the same functions as the paper's sigmoids, and is centered, so it does not collapse.
    analysis = nn.Sequential(
        Conv(1, width, 5, 2, "reflect", gain=2), Tanh(),
        Conv(width, width, 5, 2, "reflect"), Tanh(),
        Conv(width, width, 5, 2, "reflect", bias=False, gain=3),
    )  # fmt: skip
    synthesis = nn.Sequential(
        ConvUp(width, width, 5, "reflect", gain=0.5), Tanh(),
        ConvUp(width, width, 5, "reflect"), Tanh(),
        build_occupancy_head(width, 5, 2, "reflect"),
    )  # fmt: skip
    hyper_analysis = nn.Sequential(
        Conv(width, width, 3, 1, "zeros"), create_relu(),
        Conv(width, width, 3, 2, "zeros"), create_relu(),
        Conv(width, width, 3, 2, "zeros", bias=False, gain=3),
    )  # fmt: skip
    hyper_synthesis = nn.Sequential(
        ConvUp(width, width, 3, "zeros"), create_relu(),
        ConvUp(width, width, 3, "zeros"), create_relu(),
        Conv(width, width, 3, 1, "zeros"),
    )  # fmt: skip
    nn.init.ones_(hyper_synthesis[-1].bias)  # type: ignore[arg-type]
    return Autoencoder(
        analysis, synthesis, Hyperprior(width, hyper_analysis, hyper_synthesis, 4, absolute=True), alpha
    )
