"""Dense 3D convolutions with the padding of the reference software, or with none for seamless tiles."""

import math
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcc.codecs.components.dense.background import BackgroundConvolution, apply_tanh

# "keras" pads with zeros, and puts an odd remainder after the data. The others pad kernel // 2 on both sides.
Padding = Literal["keras", "zeros", "reflect"]


class ConvLayer(nn.Conv3d):
    """The base of Conv and ConvUp. The weight is (out, in, x, y, z) in both directions.

    Args:
        in_channels: The channel count of the input.
        out_channels: The channel count of the output.
        kernel: The side of the cubic kernel.
        stride: 1 or 2. Stride 2 needs even input sizes.
        padding: The padding convention.
        bias: Whether the layer has a bias.
        gain: The factor on the standard deviation of the initial weights.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int,
        stride: int,
        padding: Padding,
        bias: bool = True,
        gain: float = 1,
    ) -> None:
        super().__init__(in_channels, out_channels, kernel, stride, bias=bias)
        self.leading_padding = (kernel - stride) // 2 if padding == "keras" else kernel // 2
        self.mode = "reflect" if padding == "reflect" else "constant"
        self.padded = True  # False when the caller supplies the margin itself
        # For coding on a CPU, by input shape. The first block of each shape must be an empty one.
        self.backgrounds: dict[torch.Size, BackgroundConvolution] | None = None
        nn.init.normal_(self.weight, std=gain / math.sqrt(self.count_taps_per_output() * in_channels))
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def count_taps_per_output(self) -> float:
        return self.kernel_size[0] ** 3

    def forward(self, x: Tensor) -> Tensor:
        if self.backgrounds is None:
            return self._convolve_dense(x)
        if x.shape not in self.backgrounds:
            weight, stride, margin = self._build_kernel()
            self.backgrounds[x.shape] = BackgroundConvolution(
                x, self._convolve_dense(x), weight, stride, margin if self.padded else (0, 0),
                reflect=self.mode == "reflect", upsampling=isinstance(self, ConvUp),
            )  # fmt: skip
        return self.backgrounds[x.shape].convolve(x)

    def _build_kernel(self) -> tuple[Tensor, int, tuple[int, int]]:
        """Return the weight, stride and padding of the ordinary convolution that computes this layer."""
        return (
            self.weight,
            self.stride[0],
            (self.leading_padding, self.kernel_size[0] - self.stride[0] - self.leading_padding),
        )

    def _convolve_dense(self, x: Tensor) -> Tensor:
        weight, stride, margin = self._build_kernel()
        implicit = self.padded and self.mode == "constant" and margin[0] - margin[1] in (0, stride - 1)
        if self.padded and not implicit:
            x = F.pad(x, margin * 3, self.mode)
        bias = self.bias
        if bias is not None and len(bias) != len(weight):
            bias = bias.repeat(len(weight) // len(bias))
        # oneDNN and cuDNN read this layout as it is, and have to copy any other.
        weight = weight.contiguous(memory_format=torch.channels_last_3d)
        return F.conv3d(x, weight, bias, stride, margin[0] if implicit else 0)


class Conv(ConvLayer):
    """A convolution of stride 1 or 2."""

    def _convolve_dense(self, x: Tensor) -> Tensor:
        if self.in_channels > 1 or self.stride[0] == 1 or not self.training:
            return super()._convolve_dense(x)
        after = self.kernel_size[0] - self.stride[0] - self.leading_padding
        # One input channel leaves matrix units idle, so the eight parities of a voxel become channels.
        x = _move_parities_to_channels(F.pad(x, (self.leading_padding, after + 1) * 3, self.mode))
        return F.conv3d(x, _move_parities_to_channels(F.pad(self.weight, (0, 1) * 3)), self.bias)


class ConvUp(ConvLayer):
    """Transposed, stride 2: out[2i + t - before] += in[i] * weight[kernel - 1 - t].

    It runs as one stride-1 convolution for the eight parities of the output, which is several
    times faster than torch's transposed convolution where there are few output channels.
    """

    def __init__(
        self, in_channels: int, out_channels: int, kernel: int, padding: Padding, gain: float = 1
    ) -> None:
        super().__init__(in_channels, out_channels, kernel, 2, padding, gain=gain)

    def count_taps_per_output(self) -> float:
        return self.kernel_size[0] ** 3 / 8

    def _build_kernel(self) -> tuple[Tensor, int, tuple[int, int]]:
        kernel, out_channels = self.kernel_size[0], self.out_channels
        margin = (kernel - 1 - self.leading_padding) // 2, (self.leading_padding + 1) // 2
        taps = sum(margin) + 1
        leading_taps = 2 * margin[1] - self.leading_padding
        weight = F.pad(self.weight, (2 * taps - kernel - leading_taps, leading_taps) * 3)
        weight = weight.reshape(out_channels, -1, taps, 2, taps, 2, taps, 2).permute(3, 5, 7, 0, 2, 4, 6, 1)
        return weight.flatten(0, 2).flip(0).flatten(0, 1).permute(0, 4, 1, 2, 3), 1, margin

    def _convolve_dense(self, x: Tensor) -> Tensor:
        parities, out_channels = super()._convolve_dense(x), self.out_channels
        count, _, *sides = parities.shape
        voxels = parities.permute(0, 2, 3, 4, 1).reshape(count, *sides, 2, 2, 2, out_channels)
        voxels = voxels.permute(0, 1, 4, 2, 5, 3, 6, 7).reshape(
            count, *(2 * side for side in sides), out_channels
        )
        return voxels.permute(0, 4, 1, 2, 3)

    def macs(self, x: Tensor) -> int:
        """Return the multiply-accumulate count of the transposed convolution of `x`, for the profiler."""
        return x.numel() // self.in_channels * self.weight.numel()


def _move_parities_to_channels(x: Tensor) -> Tensor:
    """Reshape (N, 1, 2a, 2b, 2c) to (N, 8, a, b, c), with the channels last in memory."""
    a, b, c = (side // 2 for side in x.shape[2:])
    voxels = x.reshape(-1, a, 2, b, 2, c, 2).permute(0, 1, 3, 5, 2, 4, 6)
    return voxels.reshape(-1, a, b, c, 8).permute(0, 4, 1, 2, 3)


class Tanh(nn.Module):
    """tanh. `vectorized` selects a kernel for coding one block on a CPU, where torch's is slow."""

    vectorized = False

    def forward(self, x: Tensor) -> Tensor:
        return apply_tanh(x) if self.vectorized else x.tanh()


def create_relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def build_occupancy_head(in_channels: int, kernel: int, stride: int, padding: Padding) -> ConvLayer:
    """Return the output layer, whose occupancy logits start near the prior log-odds of a voxel."""
    layer = (
        ConvUp(in_channels, 1, kernel, padding) if stride == 2 else Conv(in_channels, 1, kernel, 1, padding)
    )
    nn.init.constant_(layer.bias, -2.0)  # type: ignore[arg-type]
    return layer
