"""The transforms of both versions. A transposed layer of stride 1 is an ordinary one, mirrored."""

from torch import Tensor, nn

from pcc.codecs.components.dense.latents import Hyperprior
from pcc.codecs.components.dense.layers import Conv, ConvUp, build_occupancy_head, create_relu

_RELU_GAIN = 2**0.5


def build_v1_transforms(width: int) -> tuple[nn.Module, nn.Module]:
    """Return the analysis and synthesis transforms of version 1, with `width` channels."""
    analysis = nn.Sequential(
        Conv(1, width, 9, 2, "keras", gain=3), create_relu(),
        Conv(width, width, 5, 2, "keras", gain=_RELU_GAIN), create_relu(),
        Conv(width, width, 5, 2, "keras", bias=False, gain=2),
    )  # fmt: skip
    synthesis = nn.Sequential(
        ConvUp(width, width, 5, "keras"), create_relu(),
        ConvUp(width, width, 5, "keras"), create_relu(),
        build_occupancy_head(width, 9, 2, "keras"),
    )  # fmt: skip
    return analysis, synthesis


class _ResidualBlock(nn.Module):
    def __init__(self, resample: nn.Conv3d) -> None:
        super().__init__()
        width = resample.out_channels
        self.resample = nn.Sequential(resample, create_relu())
        self.branch = nn.Sequential(
            Conv(width, width, 3, 1, "keras"),
            create_relu(),
            Conv(width, width, 3, 1, "keras", gain=0.5),
            create_relu(),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.resample(x)
        return x + self.branch(x)


def build_v2_transforms(width: int) -> tuple[nn.Module, nn.Module]:
    """Return the progressive transforms of version 2, the paper's `c3p`, with up to `width` channels."""
    down = [
        _ResidualBlock(Conv(inputs, outputs, 3, 2, "keras", gain=2))
        for inputs, outputs in ((1, width // 4), (width // 4, width // 2), (width // 2, width))
    ]
    up = [
        _ResidualBlock(ConvUp(inputs, outputs, 3, "keras"))
        for inputs, outputs in ((width, width), (width, width // 2), (width // 2, width // 4))
    ]
    return (
        nn.Sequential(*down, Conv(width, width, 3, 1, "keras", bias=False)),
        nn.Sequential(*up, build_occupancy_head(width // 4, 3, 1, "keras")),
    )


def build_hyperprior(width: int) -> Hyperprior:
    """Return the scale hyperprior of version 2 for latents of `width` channels."""
    analysis = nn.Sequential(
        Conv(width, width, 3, 1, "keras"), create_relu(),
        Conv(width, width, 3, 2, "keras"), create_relu(),
        Conv(width, width, 3, 1, "keras", bias=False, gain=3),
    )  # fmt: skip
    # The reference software ends in a ReLU, which the lower bound on the scales makes redundant.
    synthesis = nn.Sequential(
        Conv(width, width, 3, 1, "keras"), create_relu(),
        ConvUp(width, width, 3, "keras"), create_relu(),
        Conv(width, width, 3, 1, "keras"),
    )  # fmt: skip
    nn.init.ones_(synthesis[-1].bias)  # type: ignore[arg-type]
    return Hyperprior(width, analysis, synthesis, 2, absolute=False)
