"""The contract that every codec must meet, as pytest tests. Needs the `test` extra.

from pcc.testing import CodecContract

class TestMyCodec(CodecContract):
    codec = "my_codec"
"""

import hashlib
import os
import pickle
import pkgutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pytest

import pcc
from pcc.codecs.checkpoint import CodecCheckpoint
from pcc.codecs.registry import list_weightless_codecs
from pcc.entropy.coders import RowDecoder
from pcc.pipeline.voxel_coding import voxelize_for_model

# Restricts each library to one thread and to its baseline instruction set.
PLAIN_CPU = {
    "OMP_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "ATEN_CPU_CAPABILITY": "default",
    "ONEDNN_MAX_CPU_ISA": "SSE41",
    "MKL_ENABLE_INSTRUCTIONS": "SSE4_2",
    "NUMBA_CPU_NAME": "generic",
}
TINY_RUN = (
    "data.crops=4",
    "data.batch_size=1",
    "data.min_points=50",
    "trainer.enable_progress_bar=false",
    "callbacks.evaluation=null",
    "callbacks.profile=null",
)


def sphere(radius: int) -> np.ndarray:
    """Return the voxels within half a voxel of a sphere of `radius`, in the positive octant."""
    voxels = np.indices([2 * radius + 1] * 3).reshape(3, -1).T
    return voxels[np.abs(np.linalg.norm(voxels - radius, axis=1) - radius) <= 0.5]


def same_points(a: np.ndarray, b: np.ndarray) -> bool:
    """Return whether the (N, 3) arrays `a` and `b` hold the same set of points."""
    return np.array_equal(np.unique(a, axis=0), np.unique(b, axis=0))


def train(output_dir: Path, *overrides: str) -> CodecCheckpoint:
    """Run train.py in this process with the Hydra `overrides`, and return the model in `output_dir`."""
    from pcc.cli.experiments import run_program

    with mock.patch.object(sys, "argv", ["train.py"]), mock.patch.dict(os.environ):
        run_program("train", [*overrides, f"output_dir='{output_dir}'"])
    return pcc.load_model(output_dir / "model.safetensors")


@contextmanager
def _hash_decoded_symbols() -> Iterator[Any]:
    digest, decode = hashlib.sha256(), RowDecoder.decode

    def record_symbols(*arguments: Any) -> np.ndarray:
        digest.update((symbols := decode(*arguments)).tobytes())
        return symbols

    with mock.patch.object(RowDecoder, "decode", record_symbols):
        yield digest


def decode_with_digest(data: bytes, model: Any) -> tuple[np.ndarray, str]:
    """Return the points of the stream `data`, and a hash of every symbol that the range decoder output."""
    with _hash_decoded_symbols() as digest:
        return pcc.decode(data, model=model).xyz, digest.hexdigest()


def decode_on_plain_cpu(data: bytes, model: str) -> tuple[np.ndarray, str]:
    """Run `decode_with_digest` in a new process, on one thread and without wide vector instructions."""
    program = (
        "import pickle, sys; from pcc.testing import decode_with_digest; "
        "pickle.dump(decode_with_digest(sys.stdin.buffer.read(), sys.argv[1]), sys.stdout.buffer)"
    )
    command = [sys.executable, "-c", program, model]
    return pickle.loads(subprocess.check_output(command, input=data, env=os.environ | PLAIN_CPU))


def _create_cloud(xyz: np.ndarray, dtypes: Mapping[str, str]) -> pcc.PointCloud:
    """Return a cloud with a smooth attribute for each of `dtypes`: up to 1, or 127 for an integer type."""
    attributes = {}
    for index, (name, dtype) in enumerate(dtypes.items()):
        wave = 0.5 + 0.5 * np.sin(xyz[:, index % 3] / 5)
        attributes[name] = (wave if np.dtype(dtype).kind == "f" else 127 * wave).astype(dtype)
    return pcc.PointCloud(xyz, attributes)


_EDGE_CASE_CLOUDS = {
    "one point": np.array([[5, 6, 7]]),
    "flat": np.indices((20, 20, 1)).reshape(3, -1).T,
    "duplicates": np.repeat(sphere(6), 3, axis=0),
    "far apart": np.concatenate([sphere(3), sphere(3) + 2**30]),
    "negative": sphere(6) - 1010,
    "float": sphere(6) * 0.25 + 0.1,
}


class CodecContract:
    """Subclass it as `Test...` and set `codec`. Override `device` to run it on a GPU."""

    codec: str  # a choice of `codec=`
    overrides: Sequence[str] = ()  # config overrides that make a few training steps fast
    device = "cpu"

    @classmethod
    def _train_model(cls, directory: Path, steps: int) -> CodecCheckpoint:
        # A constant learning rate makes the first steps of a longer run the same as a shorter one.
        settings = f"trainer.max_steps={steps}", "module.decay_share=0", f"trainer.accelerator={cls.device}"
        data = cls._write_training_clouds(directory.parent / f"{cls.codec}-clouds")
        return train(directory, f"codec={cls.codec}", *data, *TINY_RUN, *settings, *cls.overrides)

    @classmethod
    def _write_training_clouds(cls, directory: Path) -> list[str]:
        """Return the overrides of a data set with the codec's learned attributes, if it has any."""
        from pcc.cli.experiments import compose_config

        target = compose_config("train", [f"codec={cls.codec}"]).codec._target_
        if not (dtypes := pkgutil.resolve_name(target).learned_attributes):
            return []
        directory.mkdir(exist_ok=True)
        for radius in (12, 16):
            pcc.write(directory / f"sphere{radius}.ply", _create_cloud(sphere(radius).astype("f4"), dtypes))
        return ["data=clouds", f"data.root='{directory}'"]

    @pytest.fixture(scope="class")
    @classmethod
    def model_name(cls, tmp_path_factory: pytest.TempPathFactory) -> str:
        if cls.codec in list_weightless_codecs():
            return cls.codec
        directory = tmp_path_factory.mktemp("run")
        cls._train_model(directory, steps=3)
        return str(directory / "model.safetensors")

    @pytest.fixture(scope="class")
    @classmethod
    def model(cls, model_name: str) -> CodecCheckpoint:
        return pcc.load_model(model_name, device=cls.device)

    def _require_weights(self) -> None:
        if self.codec in list_weightless_codecs():
            pytest.skip("this codec has no weights")

    def test_train_resumes_to_same_weights(self, model: CodecCheckpoint, tmp_path: Path) -> None:
        self._require_weights()
        halfway, resumed = self._train_model(tmp_path, steps=2), self._train_model(tmp_path, steps=3)
        assert resumed.notes["steps"] == 3
        assert resumed.fingerprint != halfway.fingerprint
        if self.device == "cpu":  # GPU sums have no fixed order
            assert resumed.fingerprint == model.fingerprint

    def test_decode_matches_on_baseline_cpu(self, model: CodecCheckpoint, model_name: str) -> None:
        data = pcc.encode(sphere(14), model=model, reorder=True, threads=2)
        (local_xyz, local_digest), (remote_xyz, remote_digest) = (
            decode_with_digest(data, model),
            decode_on_plain_cpu(data, model_name),
        )
        assert remote_digest == local_digest
        if model.codec.exact:
            assert same_points(remote_xyz, sphere(14))
        else:  # float noise may flip voxels near a threshold
            assert len(np.unique(np.concatenate([local_xyz, remote_xyz]), axis=0)) <= 1.02 * min(
                len(local_xyz), len(remote_xyz)
            )

    def test_probabilities_do_not_depend_on_floats(self, model: CodecCheckpoint) -> None:
        from pcc.evaluation.exactness import has_exact_probabilities

        assert has_exact_probabilities(pcc.encode(sphere(10), model=model, reorder=True), model), (
            "floats that differ between machines reach the entropy coder; list the networks that predict "
            "probabilities in exact_networks(), and apply no exp, softmax or normalization to their outputs"
        )

    def test_round_trip_preserves_empty_cloud(self, model: CodecCheckpoint) -> None:
        data = pcc.encode(np.empty((0, 3), np.float32), model=model)
        assert pcc.decode(data, model=model).xyz.shape == (0, 3)

    @pytest.mark.parametrize("case", _EDGE_CASE_CLOUDS)
    def test_round_trip_preserves_edge_case_positions(self, model: CodecCheckpoint, case: str) -> None:
        xyz, step = _EDGE_CASE_CLOUDS[case], 0.25 if case == "float" else 1
        data = pcc.encode(xyz, model=model, step=step)
        decoded = pcc.decode(data, model=model).xyz
        assert pcc.info(data)["points"] == len(xyz)
        if model.codec.exact:
            assert same_points(decoded, np.rint(xyz / step) * step)
        else:  # a barely trained model may put points anywhere in the right 64^3 block
            assert pcc.compare(xyz, decoded, metrics=["hausdorff"])["d1_hausdorff_sq"] <= 3 * (64 * step) ** 2

    @pytest.mark.parametrize("settings", [{}, {"reorder": True}, {"step": 2}], ids=str)
    def test_encode_preserves_attributes(self, model: CodecCheckpoint, settings: dict[str, Any]) -> None:
        xyz = np.random.default_rng(0).permutation(2 * sphere(8))
        cloud = _create_cloud(xyz, model.codec.learned_attributes)
        cloud.attributes["position"] = xyz.astype(np.int16)
        if model.codec.exact and not settings and not pcc.EncoderConfig(model).supports_whole_clouds:
            with pytest.raises(pcc.PccError, match="reorder"):
                pcc.encode(cloud, model=model, **settings)
            return
        decoded = pcc.decode(data := pcc.encode(cloud, model=model, **settings), model=model)
        assert list(decoded.attributes) == list(cloud.attributes)
        positions = decoded.attributes["position"]
        if model.codec.exact:
            assert same_points(decoded.xyz, xyz)
            assert np.array_equal(positions, decoded.xyz)
            assert settings or np.array_equal(decoded.xyz, xyz)
        else:  # each decoded point has the value of the nearest input point
            distances = np.linalg.norm(decoded.xyz[:, None] - xyz, axis=2).min(axis=1)
            errors = np.linalg.norm(decoded.xyz - positions, axis=1)
            assert (errors <= distances + 3**0.5 * pcc.info(data)["step"]).all()

    def test_estimate_bits_matches_stream_size(self, model: CodecCheckpoint) -> None:
        self._require_weights()
        cloud = pcc.PointCloud(sphere(40))
        section_sizes = pcc.info(pcc.encode(cloud, model=model, reorder=True))["parts"]
        estimate = model.codec.estimate_bits(voxelize_for_model(cloud.xyz, model, None))  # type: ignore[attr-defined]
        assert 8 * (sum(section_sizes.values()) - section_sizes["header"]) == pytest.approx(
            estimate, rel=0.02
        )

    def test_decode_rejects_other_weights(self, model: CodecCheckpoint) -> None:
        self._require_weights()
        name, array = next(iter(model.tensors.items()))
        other = CodecCheckpoint(model.codec_name, model.settings, model.tensors | {name: array + 1})
        with pytest.raises(pcc.ModelError, match=model.fingerprint.hex()):
            pcc.decode(pcc.encode(sphere(3), model=model, reorder=True), model=other)

    def test_profiler_counts_macs(self, model: CodecCheckpoint) -> None:
        from pcc.evaluation.profiler import profile_model

        report = profile_model(model, pcc.PointCloud(sphere(4)))
        for phase in ("encode", "decode"):
            assert report[phase]["seconds"] > 0
            assert (report[phase]["macs"] > 0) == bool(model.tensors)
