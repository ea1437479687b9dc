"""`sparse=minkowski`: MinkowskiEngine computes both the kernel maps and the convolution."""

from typing import Any

import MinkowskiEngine as ME
import torch
from MinkowskiEngineBackend._C import ConvolutionMode
from torch import Tensor

from pcc.sparse.backends import ConvolutionType
from pcc.sparse.level import Level


def convolve(
    convolution_type: ConvolutionType,
    level: Level,
    features: Tensor,
    weight: Tensor,
    bias: Tensor,
    relu: bool,
) -> Tensor:
    """See `backends.convolve_reference`."""
    if convolution_type == "point":
        output = features @ weight[0]
    else:
        size, stride = (3, 1) if convolution_type == "window" else (2, 2)
        generator = ME.KernelGenerator(
            size, stride, dilation=1, is_transpose=convolution_type == "up", dimension=3
        )
        function = (
            ME.MinkowskiConvolutionTransposeFunction
            if convolution_type == "up"
            else ME.MinkowskiConvolutionFunction
        )
        source, target = (
            _get_coordinate_key(level, 2 if convolution_type == "up" else 1),
            _get_coordinate_key(level, 2 if convolution_type == "down" else 1),
        )
        manager = level.cache["minkowski"]
        output = function.apply(features, weight, generator, ConvolutionMode.DEFAULT, source, target, manager)
    output = output + bias
    return output.relu() if relu else output


def _get_coordinate_key(level: Level, stride: int) -> Any:
    """Register a level (stride 1) or its parent (stride 2). Distinct rows keep their order."""
    if "minkowski" not in level.cache:
        map_type = ME.CoordinateMapType.CPU if level.xyz.is_cpu else ME.CoordinateMapType.CUDA
        level.cache["minkowski"] = ME.CoordinateManager(D=3, coordinate_map_type=map_type)
    if ("minkowski", stride) not in level.cache:
        voxels = level if stride == 1 else level.parent
        clouds = torch.repeat_interleave(voxels.xyz.new_tensor(voxels.sizes))
        coordinates = torch.column_stack([clouds, voxels.xyz * stride]).int()
        level.cache["minkowski", stride] = level.cache["minkowski"].insert_and_map(coordinates, stride)[0]
    return level.cache["minkowski", stride]
