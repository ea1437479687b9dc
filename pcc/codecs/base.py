"""The interface of a geometry codec. This module does not import torch."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pcc.errors import ModelError, PccError, StreamError
from pcc.geometry.grid import Grid, Voxels

Sections = dict[str, bytes]  # named from `pcc.bitstream.container.SECTION_NAMES`


class RequiredSections(dict[str, bytes]):
    """Sections of a stream, where a missing key raises StreamError."""

    def __missing__(self, name: str) -> bytes:
        raise StreamError(f"the stream has no {name} section")


@dataclass(frozen=True)
class Runtime:
    """The device and back ends that run a model. A stream decodes under any combination of them.

    Attributes:
        device: A torch device, such as "cpu" or "cuda:0".
        sparse: The sparse convolution back end.
        coder: The entropy coder back end, "constriction" or "torchac".
    """

    device: str = "cpu"
    sparse: str = "auto"
    coder: str = "constriction"


class Codec(ABC):
    """Codes a set of voxels into named byte sections, and back. docs/extending.md shows how to add one."""

    name: ClassVar[str]  # the id in streams and model files, and the stem of the codec's YAML file
    exact: ClassVar[bool] = False  # whether the coding of voxels is lossless
    supports_whole_clouds: ClassVar[bool] = False  # whether row order, duplicates and tiles may be added
    decodes_bit_exactly: ClassVar[bool] = False  # whether lossy output is the same on every machine
    # The name and NumPy type of each attribute that it codes itself. The pipeline codes all others.
    learned_attributes: ClassVar[Mapping[str, str]] = {}
    alignment: int = 1  # the grid origin is a multiple of this, which fixes the phase of strided layers
    meets_rates: bool = False  # whether `encode_within` is implemented
    decodes_in_morton_order: ClassVar[bool] = False  # if not, voxels that carry attributes are sorted

    @property
    def needs_dense_voxels(self) -> bool:
        """Whether an automatically chosen step must make the cloud a dense voxel surface."""
        return not self.exact

    @abstractmethod
    def encode(self, voxels: Voxels) -> Sections:
        """Encode `voxels`. Further parameters that have defaults become the user's encoder `options`.

        Args:
            voxels: At least one voxel. They are non-negative, distinct and in Morton order. Their
                `attributes` are the `learned_attributes`.
        """

    @abstractmethod
    def decode(self, sections: Sections, grid: Grid) -> np.ndarray | Voxels:
        """Return (M, 3) positions in voxel units. Further parameters become the decoder `options`.

        A codec with `learned_attributes` returns `Voxels` that hold the positions and those attributes.

        Args:
            sections: The output of `encode`.
            grid: The grid of the encoded voxels.
        """

    def encode_within(self, voxels: Voxels, budget: int) -> Sections:
        """Return the best encoding of `voxels` in at most `budget` bytes, or the smallest if none fits."""
        raise NotImplementedError

    @staticmethod
    def read_voxel_count(sections: Sections) -> int:
        """Return the voxel count that `sections` declare, or 0. It is validated before decoding."""
        return 0

    def get_layer_stats(self) -> list[tuple[str, int, int, int]]:
        """Return the name, parameter count, row count and cumulative MACs of each layer outside torch."""
        return []

    def prepare(self, tensors: dict[str, Any], runtime: Runtime) -> None:
        """Load weights and set the codec up for coding.

        Args:
            tensors: The NumPy tensors of a model file.
            runtime: The device and back ends to use.
        """
        if tensors:
            raise ModelError(f"the {self.name} codec has no weights")


def validate_options(
    options: dict[str, Any] | None, method: Callable[..., Any], codec_name: str
) -> dict[str, Any]:
    """Return `options`, or an empty dict, after checking them against the signature of `method`.

    Args:
        options: The user's keyword arguments.
        method: A codec's `encode` or `decode`. Its options are the parameters that have defaults.
        codec_name: The name for error messages.
    """
    parameters = inspect.signature(method).parameters.values()
    defaults = {
        parameter.name: parameter.default
        for parameter in parameters
        if parameter.default is not parameter.empty
    }
    for name, value in (options or {}).items():
        if name not in defaults:
            available = ", ".join(defaults) or "none"
            raise PccError(f"{codec_name} has no {method.__name__} option {name!r}; it has {available}")
        if isinstance(defaults[name], bool) and value not in (True, False):
            raise PccError(f"the option {name} must be true or false, not {value!r}")
    return options or {}
