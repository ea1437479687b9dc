"""The floating-point form in which codecs with int16 MLPs train."""

from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcc.codecs.base import Codec, Runtime, Sections
from pcc.codecs.learned import LearnedCodec
from pcc.geometry.grid import Grid, Voxels
from pcc.jit.simd.int16 import FIXED_ONE, WEIGHT_BITS


class IntegerMlpCodec(LearnedCodec):
    """Holds MLPs without biases, exports them as int16, and codes through `coding_class`.

    Args:
        settings: The keyword arguments of `coding_class`.
        network_names: Each becomes an attribute that lists the network's layers.
        shapes: The (outputs, inputs) of each layer, by its name `NETWORK.INDEX.weight`, in the order of use.
    """

    coding_class: ClassVar[type[Codec]]
    exact = True

    def __init__(
        self, settings: dict[str, Any], network_names: tuple[str, ...], shapes: dict[str, tuple[int, int]]
    ) -> None:
        super().__init__()
        self.settings = settings
        for name in network_names:
            self.add_module(name, nn.ModuleList())
        for name, (outputs, inputs) in shapes.items():
            layer = nn.Linear(inputs, outputs, bias=False)
            nn.init.normal_(layer.weight, std=inputs**-0.5)
            getattr(self, name.split(".")[0]).append(layer)

    def convert_inputs(self, inputs: np.ndarray) -> Tensor:
        """Return the fixed-point `inputs` as floats on the codec's device."""
        return torch.from_numpy(inputs).to(self.device).float().div_(FIXED_ONE)

    def run_hidden_layers(self, network: str, values: Tensor) -> Tensor:
        """Return the inputs of the last layer of `network`."""
        for layer in getattr(self, network)[:-1]:
            values = F.relu(layer(values), inplace=True)
        return values

    def export(self, dtype: str = "float32") -> dict[str, np.ndarray]:
        """Return the weights as int16, whatever `dtype` is."""
        return {
            name: (weight * 2**WEIGHT_BITS).round().clamp(-32767, 32767).short().cpu().numpy()
            for name, weight in self.state_dict().items()
        }

    def load_tensors(self, tensors: dict[str, np.ndarray]) -> None:
        super().load_tensors({name: array / 2**WEIGHT_BITS for name, array in tensors.items()})

    def encode(self, voxels: Voxels) -> Sections:
        return self._export_codec().encode(voxels)

    def decode(self, sections: Sections, grid: Grid) -> np.ndarray | Voxels:
        return self._export_codec().decode(sections, grid)

    def _export_codec(self) -> Codec:
        codec = self.coding_class(**self.settings)
        codec.prepare(self.export(), Runtime())
        return codec
