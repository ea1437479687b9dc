"""The base class of codecs that are torch networks."""

import inspect
import logging
from abc import abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from pcc.codecs.base import Codec, Runtime
from pcc.codecs.checkpoint import CodecCheckpoint
from pcc.entropy.coders import require_coder
from pcc.entropy.fixed_point import convert_to_fixed_point, require_fixed_point_layers
from pcc.entropy.prior import EntropyModel
from pcc.errors import ModelError, PccError
from pcc.geometry.grid import Voxels
from pcc.sparse import set_backend
from pcc.utils.threads import guard_openmp

log = logging.getLogger(__name__)

_MIN_LOADED_FRACTION = 0.1  # of the parameters of `init=`; fewer match only by coincidence
_SCALE_SUFFIX = ".units"  # names the quantization scales of an int8 weight, one per index of axis 0
_MIN_INT8_ELEMENTS = 8192  # smaller tensors are stored as float16


@dataclass
class Estimate:
    """The rate and distortion that a training pass estimates for a batch."""

    bpp: Tensor  # the entropy model's bits per input voxel
    distortion: Tensor
    latents: Tensor | None = None  # (rows, channels, ...), monitored for collapse
    logs: dict[str, Tensor] = field(default_factory=dict)


class LearnedCodec(Codec, nn.Module):
    """A codec that trains in torch. Its constructor takes only JSON-serializable values.

    `encode` and `decode` are called in eval mode, with gradients disabled.
    """

    _init_settings: dict[str, Any]
    _runtime = Runtime()

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        """Record the constructor's arguments, which a model file stores as its `settings`."""
        codec = super().__new__(cls)
        names = list(inspect.signature(cls.__init__).parameters)[1:]
        vars(codec)["_init_settings"] = deepcopy(dict(zip(names, arguments, strict=False)) | keywords)
        return codec

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        for name in {"__init__", "encode", "encode_within", "decode"} & vars(cls).keys():
            setattr(cls, name, guard_openmp()(vars(cls)[name]))

    @abstractmethod
    def forward(self, batch: Sequence[Voxels]) -> Estimate:
        """Run the training pass on a batch of voxel sets."""

    def objective(self, bpp: Tensor, distortion: Tensor, weight: float) -> Tensor:
        """Return the rate-distortion loss. `weight` is the Lagrange multiplier, `rate.weight`."""
        return bpp + weight * distortion

    def estimate_bits(self, voxels: Voxels, **options: Any) -> float:
        """Return the bits that the entropy model predicts for `encode(voxels, **options)`.

        Override it where the training pass is slow or omits side information.
        """
        return float(self([voxels]).bpp) * len(voxels)

    def exact_networks(self) -> list[nn.Module]:
        """Return the modules whose outputs reach the entropy coder. They run in fixed point when coding."""
        return []

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def update_tables(self) -> None:
        """Derive the entropy models' integer coding tables from their float weights."""
        for module in self.modules():
            if isinstance(module, EntropyModel):
                module.update_tables()

    def load_tensors(self, tensors: dict[str, np.ndarray]) -> None:
        """Load a model file's `tensors`, which must match the state dict, and dequantize int8 weights."""
        state = {name: torch.tensor(array) for name, array in tensors.items()}
        try:
            for name in [name for name in state if name + _SCALE_SUFFIX in state]:
                state[name] = state[name] * state.pop(name + _SCALE_SUFFIX).float()
            self.load_state_dict(state)
        except RuntimeError as error:
            cause = str(error).splitlines()[:2][-1].strip()[:200]
            raise ModelError(f"the weights do not fit this {self.name} network: {cause}") from error

    def load_initial_weights(self, model: CodecCheckpoint) -> None:
        """Load the `init=` model. Override it to rename tensors before `load_matching_tensors`."""
        self.load_matching_tensors(model.tensors)

    def load_matching_tensors(self, tensors: dict[str, np.ndarray]) -> None:
        """Load each tensor whose name and shape this network has, and log a warning that lists the others.

        Args:
            tensors: As in a model file. A parameter that none of them matches keeps its initial value.

        Raises:
            ModelError: Almost none of `tensors` match.
        """
        state = self.state_dict()
        # Coding tables have the size of the trained density, and every export derives them again.
        tables = {name for name in (*state, *tensors) if name.rpartition(".")[2] in EntropyModel.TABLE_NAMES}
        source = {name: array for name, array in tensors.items() if not name.endswith(_SCALE_SUFFIX)}
        weights = {name: array for name, array in source.items() if name not in tables}
        matching = {
            name for name in weights.keys() & state.keys() if weights[name].shape == state[name].shape
        }
        loaded_count = sum(weights[name].size for name in matching)
        total_count = sum(array.size for array in weights.values())
        if not matching or loaded_count < _MIN_LOADED_FRACTION * total_count:
            raise ModelError(
                f"the weights do not fit this {self.name} network: "
                f"only {loaded_count:,} of {total_count:,} match in name and shape"
            )
        loaded = matching | (tables & source.keys() & state.keys())
        initial = {name: tensor.clone() for name, tensor in state.items() if name not in loaded}
        # `load_tensors` needs every tensor, and a subclass may rescale them, so `initial` is restored after.
        self.load_tensors(
            {name: tensor.cpu().numpy() for name, tensor in initial.items()}
            | {name: array for name, array in tensors.items() if name.removesuffix(_SCALE_SUFFIX) in loaded}
        )
        self.load_state_dict(initial, strict=False)
        skipped = {
            "other shape, so newly initialized": [
                f"{name} {weights[name].shape} -> {tuple(state[name].shape)}"
                for name in initial
                if name in weights
            ],
            "not in init=, so newly initialized": [
                name for name, _ in self.named_parameters() if name not in source
            ],
            "not in this network, so unused": [name for name in weights if name not in state],
        }
        if lines := [f"\n  {cause}: {', '.join(names)}" for cause, names in skipped.items() if names]:
            log.warning(
                "Loaded %d of the %d weights of init=. Skipped:%s", loaded_count, total_count, "".join(lines)
            )

    def check_exact_networks(self) -> None:
        """Raise a ModelError if a layer in `exact_networks` has no fixed-point form."""
        names = {module: name for name, module in self.named_modules()}
        for network in self.exact_networks():
            require_fixed_point_layers(network, names.get(network, ""))

    def configure_runtime(self, runtime: Runtime) -> None:
        """Select the back ends of `runtime`, and move the weights to its device."""
        require_coder(runtime.coder)
        self._runtime = runtime
        set_backend(self, runtime.sparse)
        for module in self.modules():
            if isinstance(module, EntropyModel):
                module.coder = runtime.coder
        try:
            self.to(runtime.device)
        except (RuntimeError, AssertionError) as error:
            raise PccError(f"cannot use device {runtime.device!r}: {str(error).splitlines()[0]}") from error

    @guard_openmp()
    def prepare(self, tensors: dict[str, Any], runtime: Runtime) -> None:
        self.load_tensors(tensors)
        self.configure_runtime(runtime)
        self.eval().requires_grad_(False)
        for network in self.exact_networks():
            convert_to_fixed_point(network)

    def create_checkpoint(
        self, dtype: str = "float32", notes: dict[str, Any] | None = None, device: str | None = None
    ) -> CodecCheckpoint:
        """Export a copy of the current weights. This codec and torch's random state are not modified.

        Args:
            dtype: The storage type of the weights, as in `export`.
            notes: The metadata to store with them.
            device: The device on which the checkpoint codes. It defaults to this codec's.
        """
        with torch.random.fork_rng(devices=[]):
            clone = type(self)(**deepcopy(self._init_settings))
        clone.load_state_dict(self.state_dict())
        runtime = replace(self._runtime, device=device or str(self.device))
        return CodecCheckpoint(self.name, self._init_settings, clone.export(dtype), notes or {}, runtime)

    @torch.no_grad()
    def export(self, dtype: str = "float32") -> dict[str, np.ndarray]:
        """Round the weights in place, update the coding tables, and return the tensors of a model file.

        Args:
            dtype: "float32", "float16" or "int8".
        """
        stored = {}
        for name, parameter in self.named_parameters():
            # Products of tiny weights are subnormal, which CPUs compute very slowly.
            values = parameter.masked_fill(parameter.abs() < 1e-12, 0)
            if dtype == "int8" and values.ndim > 1 and values.numel() >= _MIN_INT8_ELEMENTS:
                scales = values.abs().amax(dim=tuple(range(1, values.ndim)), keepdim=True) / 127
                stored[name + _SCALE_SUFFIX] = scales = scales.clamp_min(2**-14).half()
                stored[name] = (values / scales).round().to(torch.int8)
                parameter.copy_(stored[name] * scales.float())  # exact, so identical on every machine
            else:
                stored[name] = values.float() if dtype == "float32" else values.half()
                parameter.copy_(stored[name])
        self.eval().update_tables()
        tensors = dict(self.state_dict()) | stored
        return {name: tensor.contiguous().cpu().numpy().copy() for name, tensor in tensors.items()}
