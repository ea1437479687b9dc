"""Validation of a training config, by itself and against the run directory that it would write to."""

from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf

from pcc.errors import TrainingError, prefix_errors, require_positive
from pcc.utils.migration import migrate_config

# These keys identify a run. Any other, such as trainer.max_steps, may change when it resumes.
_IDENTITY_KEYS = ("codec", "rate", "data", "optimizer", "module", "seed", "init")
_MIN_VALUES = {
    "trainer.max_steps": 0,
    "checkpoint_every_steps": 1,
    "callbacks.evaluation.every_steps": 1,
    "seed": 0,
}


def require_trainable(config: DictConfig) -> None:
    """Raise TrainingError if `config` names a codec without weights, or has a value out of range."""
    if config.weightless:
        raise TrainingError(f"{config.codec._target_} has no weights to train")
    if config.export.dtype not in ("float32", "float16", "int8"):
        raise TrainingError(f"export.dtype must be float32, float16 or int8, not {config.export.dtype}")
    for key, min_value in _MIN_VALUES.items():
        count = OmegaConf.select(config, key, default=min_value)
        if (key, count) != ("trainer.max_steps", None) and (not isinstance(count, int) or count < min_value):
            raise TrainingError(f"{key} must be an integer of at least {min_value}, not {count!r}")
    for key in ("rate.weight", "optimizer.lr"):
        require_positive(key, OmegaConf.select(config, key, default=1))


def require_same_run(config: dict[str, Any], output_directory: Path) -> None:
    """Raise TrainingError if `output_directory` holds results that the resolved `config` did not produce."""
    config_path, stored_identity = output_directory / "config.yaml", {}
    if config_path.exists():
        with prefix_errors(config_path):
            try:
                stored_identity = _extract_identity(migrate_config(yaml.safe_load(config_path.read_bytes())))
            except (yaml.YAMLError, KeyError, TypeError) as error:
                raise TrainingError("this is not the config of a run; choose another output_dir") from error
    identity = _extract_identity(migrate_config(config))
    if not (output_directory / "last.ckpt").exists():
        if (output_directory / "model.safetensors").exists():
            raise TrainingError(
                f"{output_directory} holds a model but no checkpoint; choose another output_dir"
            )
    elif changed := [key for key, value in identity.items() if stored_identity.get(key) != value]:
        raise TrainingError(
            f"{output_directory} holds a run with other settings for {', '.join(changed)}; "
            "choose another output_dir, or repeat the settings in its config.yaml to resume"
        )


def _extract_identity(config: dict[str, Any]) -> dict[str, Any]:
    return {key: config[key] for key in _IDENTITY_KEYS} | {"data": config["data"] | {"workers": None}}
