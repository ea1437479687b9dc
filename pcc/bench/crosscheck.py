"""`pcc crosscheck`: repeat a run's coding, and optionally its training, and compare every reported value."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from pcc.bench.bundle import (
    INITIAL_WEIGHTS_FILE,
    MODEL_FILE,
    TRAINING_CONFIG_FILE,
    TRAINING_STATS_FILE,
    read_config,
    read_json,
)
from pcc.bench.curves import build_coder
from pcc.bench.datasets import ReferenceCloud
from pcc.bench.reported_results import ReportedResults, read_reported_results
from pcc.codecs.checkpoint import CodecCheckpoint, load_model
from pcc.errors import PccError, prefix_errors
from pcc.evaluation.results import PATH_COLUMNS, Row
from pcc.io import READERS, find_files
from pcc.io.ros.bags import BAG_SUFFIXES, compute_cloud_sha256, find_bag, is_bag
from pcc.utils.paths import compute_file_sha256

_RATE_COLUMNS = ("bytes", "bpp", "geometry_bpp", "attribute_bpp")
_EXACT_COLUMNS = ("points", "peak", "grid_step", "weights", "parameters")
_RETRAINING_COLUMNS = (*_RATE_COLUMNS, "d1_psnr", "d2_psnr")
_IGNORED_COLUMNS = (
    *(
        "dataset",
        "cloud",
        "codec",
        "rate",
        "status",
        "error",
        "settings",
        "step",
        "estimated_bpp",
        "citation",
    ),
    *PATH_COLUMNS,
    *("convention", "cloud_sha256", "stream_sha256"),  # these have dedicated checks
    *("program", "device", "threads", "encode_s", "decode_s", "encode_memory_mb", "decode_memory_mb"),
)
_RELATIVE_ROUNDING_ERROR = 1e-6  # from saving the table in a spreadsheet


@dataclass(frozen=True)
class Tolerance:
    """The allowed differences: `rate` in percent, `psnr` in dB, and `other` metrics in percent."""

    rate: float
    psnr: float
    other: float

    def get_limit(self, column: str) -> tuple[float, str]:
        """Return the allowed difference in `column`, and its unit."""
        if column.endswith("_psnr"):
            return self.psnr, "dB"
        if column in _EXACT_COLUMNS:
            return 100 * _RELATIVE_ROUNDING_ERROR, "%"
        return self.rate if column in _RATE_COLUMNS else self.other, "%"


@dataclass(frozen=True)
class Check:
    """One comparison of a reported value with its reproduction. Without a `unit`, they must be equal."""

    subject: str
    quantity: str
    reported: Any
    actual: Any
    tolerance: float = 0
    unit: str = ""

    @property
    def difference(self) -> float | None:
        """The difference in `unit`, or None if the values are not numbers."""
        if not (self.unit and all(isinstance(value, int | float) for value in (self.reported, self.actual))):
            return None
        if self.reported == self.actual:
            return 0.0
        change = self.actual - self.reported
        if self.unit == "dB":
            return change
        return 100 * change / abs(self.reported) if self.reported else math.inf

    @property
    def passed(self) -> bool:
        if self.difference is None:
            return self.reported == self.actual
        return abs(self.difference) <= self.tolerance

    def describe(self) -> str:
        """Format the check as one line."""
        if self.difference is None:
            return f"{self.quantity}: reported {self.reported}, reproduced {self.actual}"
        verdict = f"{'within' if self.passed else 'over'} {self.tolerance:g} {self.unit}"
        return (
            f"{self.quantity}: reported {self.reported:.6g}, reproduced {self.actual:.6g}: "
            f"{self.difference:+.3g} {self.unit}, {verdict}"
        )

    def to_row(self) -> Row:
        """Return the row of `pcc crosscheck --csv`. Released files fix the column names."""
        return {
            "subject": self.subject,
            "figure": self.quantity,
            "claimed": self.reported,
            "found": self.actual,
            "tolerance": self.tolerance,
            "unit": self.unit,
            "difference": self.difference,
            "passed": self.passed,
        }


@dataclass
class Crosscheck:
    """Reproduces the results in a run directory.

    Attributes:
        run_directory: The output of `pcc bench` or `pcc train`.
        tolerance: The allowed differences with the stored models.
        training_tolerance: The allowed differences with retrained models, or None to skip training.
        data_directory: Contains the test clouds, if they are not at their recorded paths.
        training_directory: Replaces `data.root` in the training configs.
        validation_directory: Replaces `data.val_root` in the training configs.
        trust_commands: Whether to run command lines that the run directory contains.
        device: The torch device of the learned codecs.
    """

    run_directory: Path
    tolerance: Tolerance
    training_tolerance: Tolerance | None
    data_directory: Path | None = None
    training_directory: Path | None = None
    validation_directory: Path | None = None
    trust_commands: bool = False
    device: str = "cpu"

    def run_checks(self) -> Iterator[Check]:
        """Yield every check. Those of one subject are consecutive."""
        results = read_reported_results(self.run_directory)
        self._reject_untrusted_commands(results)
        self._load_model = cache(partial(load_model, device=self.device))
        for fingerprint, path in results.model_paths.items():
            yield Check(f"weights {fingerprint}", "fingerprint", fingerprint, self._read_fingerprint(path))
        retrained_models: dict[str, CodecCheckpoint] = {}
        if self.training_tolerance:
            yield from self._retrain_models(results, retrained_models)
        reference = None
        for row in results.rows:
            subject = f"{row['cloud']}, {row['codec']}, {row['rate']}"
            try:
                name, path = row["cloud"], self._find_cloud(row)
                if reference is None or (reference.name, reference.path) != (name, path):
                    reference = ReferenceCloud(
                        name, path, results.convention, results.columns, results.peak_override
                    )
                if results.has_hashes:
                    yield Check(subject, "cloud_sha256", row["cloud_sha256"], reference.sha256)
                    yield Check(subject, "convention", row["convention"], reference.convention_label)
                    yield from _check_stored_stream(subject, row)
                yield from self._check_row(subject, results, row, reference)
                if self.training_tolerance and (model := retrained_models.get(row["weights"])):
                    actual = self._reproduce_row(results, row, reference, model=model)
                    reported = {column: row.get(column) for column in _RETRAINING_COLUMNS}
                    yield from _compare_rows(
                        f"{subject}, retrained", reported, actual, self.training_tolerance
                    )
            except PccError as error:
                yield Check(subject, "repeated", "yes", str(error))

    def _check_row(
        self, subject: str, results: ReportedResults, row: Row, reference: ReferenceCloud
    ) -> list[Check]:
        """Releases share their decoders but not their encoders, so a 0.1 row may need its stored stream."""
        checks = _compare_rows(subject, row, self._reproduce_row(results, row, reference), self.tolerance)
        has_legacy_stream = (
            results.is_legacy and not row["program"] and row["stream"] and row["stream"].is_file()
        )
        if all(check.passed for check in checks) or not has_legacy_stream:
            return checks
        actual = self._reproduce_row(results, row, reference, stream=row["stream"].read_bytes())
        reported = row | {"encode_macs_per_point": None}
        return _compare_rows(f"{subject}, from its stored 0.1 stream", reported, actual, self.tolerance)

    def _reject_untrusted_commands(self, results: ReportedResults) -> None:
        """The run directory is untrusted input, and these settings would execute what it specifies."""
        for row in results.rows:
            settings = row["settings"]
            if (
                not self.trust_commands
                and settings.get("anchor")
                and settings.keys() & {"encoder", "options"}
            ):
                raise PccError(
                    f"{self.run_directory}: the curve {row['codec']!r} specifies a command line; "
                    "read the settings in results.csv, then set trust_commands (--trust-commands)"
                )

    def _read_fingerprint(self, path: Path) -> str:
        try:
            return self._load_model(str(path)).fingerprint.hex()
        except PccError as error:
            return str(error)

    def _find_cloud(self, row: Row) -> Path:
        """In `data_directory`, a cloud is identified by its hash, whatever its file name."""
        if self.data_directory and (
            path := _index_files_by_hash(self.data_directory).get(row["cloud_sha256"])
        ):
            return path
        if not (row["source"].is_file() or find_bag(row["source"])):
            raise PccError(f"{row['source']} is missing; pass a directory that contains this file (--data)")
        return row["source"]

    def _reproduce_row(
        self,
        results: ReportedResults,
        row: Row,
        reference: ReferenceCloud,
        *,
        model: CodecCheckpoint | None = None,
        stream: bytes | None = None,
    ) -> Row:
        def load_stored_model(name: str) -> CodecCheckpoint:
            return model or self._load_model(str(results.model_paths.get(row["weights"], name)))

        coder = build_coder(row["settings"], load_stored_model, reference.compute_step)
        # A training directory records no format version, so either release's default peak is valid there.
        may_use_legacy_peak = results.is_legacy or not results.has_hashes
        peak = reference.peak
        if may_use_legacy_peak and math.isclose(
            row.get("peak") or 0, reference.legacy_peak, rel_tol=_RELATIVE_ROUNDING_ERROR
        ):
            peak = reference.legacy_peak
        result, cost_columns = results.runner.run_case(reference, coder, peak, stream)
        return result.to_row() | cost_columns

    def _retrain_models(
        self, results: ReportedResults, retrained_models: dict[str, CodecCheckpoint]
    ) -> Iterator[Check]:
        model_directories = {
            fingerprint: path.parent
            for fingerprint, path in results.model_paths.items()
            if path.with_name(TRAINING_CONFIG_FILE).is_file()
        }
        if not model_directories:
            raise PccError(
                f"{self.run_directory}: no model has the {TRAINING_CONFIG_FILE} of its training run"
            )
        for fingerprint, model_directory in model_directories.items():
            with (
                tempfile.TemporaryDirectory(prefix="pcc-") as output_directory,
                prefix_errors(model_directory),
            ):
                self._retrain_model(model_directory, Path(output_directory))
                retrained_models[fingerprint] = self._load_model(str(Path(output_directory, MODEL_FILE)))
                reported = read_json(model_directory / TRAINING_STATS_FILE)
                actual = read_json(Path(output_directory, TRAINING_STATS_FILE))
            yield from _compare_training_stats(f"training of {fingerprint}", reported, actual)

    def _retrain_model(self, model_directory: Path, output_directory: Path) -> None:
        from pcc.training.run import train

        config = OmegaConf.create(read_config(model_directory / TRAINING_CONFIG_FILE))
        config.logger, config.callbacks = {}, {}
        config.trainer.enable_progress_bar = False
        for key, directory in (("root", self.training_directory), ("val_root", self.validation_directory)):
            if directory and config.data.get(key):
                config.data[key] = str(directory)
        if (initial_weights := model_directory / INITIAL_WEIGHTS_FILE).is_file():
            config.init = str(initial_weights)
        train(config, output_directory)


@cache
def _index_files_by_hash(directory: Path) -> dict[str, Path]:
    return {
        compute_cloud_sha256(path): path
        for path in find_files(directory, [*READERS, *BAG_SUFFIXES])
        if not is_bag(path)
    }


def _check_stored_stream(subject: str, row: Row) -> Iterator[Check]:
    """The stored stream determines the rate exactly, whatever the tolerance."""
    bpp = 8 * (row.get("bytes") or 0) / (row.get("points") or 1)
    yield Check(subject, "bpp, from its own bytes", row.get("bpp"), bpp, 100 * _RELATIVE_ROUNDING_ERROR, "%")
    if row["stream"] and row["stream"].is_file():
        yield Check(subject, "stream_sha256", row["stream_sha256"], compute_file_sha256(row["stream"]))
        yield Check(subject, "bytes of the stored stream", row.get("bytes"), row["stream"].stat().st_size)


def _compare_rows(subject: str, reported: Row, actual: Row, tolerance: Tolerance) -> list[Check]:
    """A reported value that the reproduction lacks fails its check."""
    return [
        Check(subject, column, value, actual.get(column), *tolerance.get_limit(column))
        for column, value in reported.items()
        if column not in _IGNORED_COLUMNS and value is not None
    ]


def _compare_training_stats(
    subject: str, reported: dict[str, Any], actual: dict[str, Any]
) -> Iterator[Check]:
    yield Check(subject, "steps", reported.get("steps"), actual["steps"])
    reported_start, actual_start = (
        (stats.get("init") or {}).get("fingerprint") for stats in (reported, actual)
    )
    yield Check(subject, "starting weights", reported_start, actual_start)
    changed_files = reported.get("data_files", {}).items() ^ actual["data_files"].items()
    yield Check(subject, "data files that differ", [], sorted({name for name, _ in changed_files}))
