"""The on-disk cache of test cases. A test case is one cloud at one rate point."""

import hashlib
import json
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from pcc.bench.curves import ModelLoader, Settings, build_coder
from pcc.bench.datasets import ReferenceCloud
from pcc.bench.runner import CaseRunner
from pcc.cloud import PointCloud
from pcc.coder import CloudCodec
from pcc.errors import PccError
from pcc.evaluation.evaluate import translate_cloud
from pcc.evaluation.render import render_error_image
from pcc.evaluation.results import Row
from pcc.evaluation.sequences import get_frame_name
from pcc.geometry.grid import is_integral
from pcc.io import write
from pcc.metrics import Comparison
from pcc.utils.paths import compute_file_sha256, write_atomically
from pcc.utils.threads import get_thread_count

CACHE_DIRECTORY = "cells"
_ROW_FILE = "row.json"
# The source of these packages of pcc cannot change a stream or a score.
PACKAGES_EXCLUDED_FROM_HASH = (
    "bench/report",
    "cli",
    "data",
    "recognition",
    "subjective",
    "training",
    "visualization",
)


@dataclass
class ResultCache:
    """Stores each test case in a directory named by a hash of every input that determines its result.

    Attributes:
        output_directory: The bench run.
        load_model: Loads a model by name or path.
        runner: Evaluates a test case that is not cached.
        runtime: The device, the sparse back end and the entropy coder.
        save_decoded: Whether to store the reconstruction too.
        use_legacy_peak: Whether the run continues one of release 0.1, and so keeps its default peak.
    """

    output_directory: Path
    load_model: ModelLoader
    runner: CaseRunner
    runtime: Settings
    save_decoded: bool
    use_legacy_peak: bool = False

    def evaluate_case(
        self, reference: ReferenceCloud, settings: Settings, save_image: bool
    ) -> tuple[Row, bool]:
        """Return the row of a test case, with the paths of its files, and whether it was a cache hit.

        Args:
            reference: The input cloud.
            settings: The settings of the rate point.
            save_image: Whether to store an error image.
        """
        coder = build_coder(settings, self.load_model, reference.compute_step)
        directory = self.output_directory / CACHE_DIRECTORY / self._compute_key(reference, settings, coder)
        paths = {"stream": directory / f"stream{coder.suffix}"}
        paths |= {"decoded": directory / "decoded.ply"} if self.save_decoded else {}
        paths |= {"picture": directory / "error.png"} if save_image else {}
        row = cached_row = _read_entry(paths["stream"])
        if row is None:
            peak = reference.legacy_peak if self.use_legacy_peak else reference.peak
            result, cost_columns = self.runner.run_case(reference, coder, peak)
            row = _write_entry(paths["stream"], result.stream, result.to_row() | cost_columns)
            _save_reconstruction(paths, reference, result.decoded, result.grid_step, result.comparison)
        elif not all(path.exists() for path in paths.values()):
            decoded = coder.decode(paths["stream"].read_bytes())
            decoded = translate_cloud(decoded, reference.compute_offset(coder.step))
            _save_reconstruction(paths, reference, decoded, row["grid_step"])
        path_columns = {
            name: path.relative_to(self.output_directory).as_posix() for name, path in paths.items()
        }
        return row | path_columns, cached_row is not None

    def _compute_key(self, reference: ReferenceCloud, settings: Settings, coder: CloudCodec) -> str:
        """A model is keyed by its weights and source, not its path. A cloud's name may set its peak."""
        models = [
            (
                model.codec_name,
                model.fingerprint.hex(),
                _hash_sources(type(model.codec).__module__.split(".")[0]),
            )
            for model in coder.list_models()
        ]
        inputs = [
            (reference.sha256, reference.path.suffixes, reference.columns),
            (get_frame_name(reference.name), reference.convention_label, self.use_legacy_peak),
            (settings | {"model": None}, models, coder.get_version(), _hash_sources("pcc")),
            (self.runner.metrics, self.runner.lost_radius, self.runtime, get_thread_count()),
        ]
        return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:16]


def list_hashed_sources(package: str) -> list[Path]:
    """Return the source files of the imported top-level `package` on which cached results depend."""
    module = sys.modules[package]
    excluded = PACKAGES_EXCLUDED_FROM_HASH if package == "pcc" else ()
    paths = [
        path
        for root in map(Path, getattr(module, "__path__", ()))
        for path in root.rglob("*.py")
        if not any(path.is_relative_to(root / name) for name in excluded)
    ]
    return paths or [Path(str(module.__file__))]


@cache
def _hash_sources(package: str) -> list[str]:
    return sorted(map(compute_file_sha256, list_hashed_sources(package)))


def _write_entry(stream_path: Path, stream: bytes, row: Row) -> Row:
    """The row is written last, so an entry that has one is complete."""
    stream_path.parent.mkdir(parents=True, exist_ok=True)
    for stale_path in stream_path.parent.iterdir():
        stale_path.unlink()
    with write_atomically(stream_path) as temporary_path:
        temporary_path.write_bytes(stream)
    row = row | {"stream_sha256": compute_file_sha256(stream_path)}
    with write_atomically(stream_path.with_name(_ROW_FILE)) as temporary_path:
        temporary_path.write_text(json.dumps(row))
    return row


def _read_entry(stream_path: Path) -> Row | None:
    """An entry is a miss if a power failure truncated its row, or if its stream has changed."""
    with suppress(OSError, ValueError, PccError):
        row = json.loads(stream_path.with_name(_ROW_FILE).read_text())
        if row["stream_sha256"] == compute_file_sha256(stream_path):
            return row
    return None


def _save_reconstruction(
    paths: dict[str, Path],
    reference: ReferenceCloud,
    decoded: PointCloud,
    step: float,
    comparison: Comparison | None = None,
) -> None:
    if "decoded" in paths:
        xyz32 = decoded.xyz.astype(np.float32)
        write(paths["decoded"], replace(decoded, xyz=xyz32) if (xyz32 == decoded.xyz).all() else decoded)
    if "picture" in paths:
        error_unit = 1 if is_integral(reference.cloud.xyz) else step  # on voxels, one scale for all codecs
        comparison = comparison or Comparison(reference.surface, decoded.xyz)
        with write_atomically(paths["picture"]) as temporary_path:
            render_error_image(comparison, error_unit).save(temporary_path)
