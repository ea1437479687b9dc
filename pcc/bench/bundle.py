"""The files that a run stores beside its results, so that its directory suffices to report and crosscheck."""

import json
import shutil
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from pcc.codecs.checkpoint import CodecCheckpoint, list_pretrained_files
from pcc.errors import PccError, prefix_errors
from pcc.utils.migration import migrate_config
from pcc.utils.paths import create_directory, write_atomically
from pcc.utils.tables import write_json

MODEL_FILE = "model.safetensors"
TRAINING_CONFIG_FILE = "config.yaml"
TRAINING_STATS_FILE = "training.json"
INITIAL_WEIGHTS_FILE = "init.safetensors"  # the weights that training started from, unless pretrained
MODEL_RECORD_FILE = "record.json"


def get_model_directory(run_directory: Path, fingerprint: str) -> Path:
    """Return the directory in which the bench run `run_directory` stores the model with `fingerprint`."""
    return run_directory / "models" / fingerprint


def save_model(
    run_directory: Path, model: CodecCheckpoint, name: str | None, layers: dict[str, Any], point_count: int
) -> None:
    """Store a model's weights, its training files and a record for the report.

    Args:
        run_directory: The bench run.
        model: The model to store.
        name: The pretrained name or the path that it was loaded from, or None for a default model.
        layers: The name, parameter count and MACs of each layer that ran, by phase.
        point_count: The size of the cloud on which `layers` was recorded.
    """
    model_directory = get_model_directory(run_directory, model.fingerprint.hex())
    create_directory(model_directory)
    model.save(model_directory / MODEL_FILE)
    if name and name not in list_pretrained_files() and Path(name).name == MODEL_FILE:
        _copy_training_files(Path(name).parent, model_directory)
    record = {
        "codec": model.codec_name,
        "settings": model.settings,
        "notes": model.notes,
        "stored_as": max(model.tensors.values(), key=lambda tensor: tensor.size).dtype.name,
        "megabytes": sum(tensor.nbytes for tensor in model.tensors.values()) / 2**20,
        "layers": layers,
        "points": point_count,
    }
    write_json(model_directory / MODEL_RECORD_FILE, record)


def _copy_training_files(training_directory: Path, model_directory: Path) -> None:
    for file_name in (TRAINING_CONFIG_FILE, TRAINING_STATS_FILE):
        source = training_directory / file_name
        if source.is_file() and training_directory.resolve() != model_directory.resolve():
            _copy_file(source, model_directory / file_name)
    config_path = training_directory / TRAINING_CONFIG_FILE
    if config_path.is_file() and (initial_model := Path(str(read_config(config_path).get("init")))).is_file():
        _copy_file(initial_model, model_directory / INITIAL_WEIGHTS_FILE)


def _copy_file(source: Path, target: Path) -> None:
    with write_atomically(target) as temporary_path:
        shutil.copyfile(source, temporary_path)


def to_name_list(value: Any) -> list[str]:
    """Normalize the setting `value`, which may be null, one name or a list of names."""
    return [] if value is None else list(map(str, value if isinstance(value, list | ListConfig) else [value]))


def read_config(path: Path) -> dict[str, Any]:
    """Read the stored suite or training config `path`, with the `_target_` paths of this release."""
    with prefix_errors(path):
        try:
            config = OmegaConf.load(path)
        except (YAMLError, OmegaConfBaseException, UnicodeError) as error:
            raise PccError(f"not a config: {error}") from error
        if not isinstance(config, DictConfig):
            raise PccError("not a config: the top level is not a mapping")
        return migrate_config(OmegaConf.to_container(config))


def read_json(path: Path) -> Any:
    """Parse the JSON file `path`, or raise a `PccError` that names it."""
    with prefix_errors(path):
        try:
            return json.loads(path.read_bytes())
        except ValueError as error:
            raise PccError(f"not JSON: {error}") from error
