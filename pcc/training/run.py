"""One training run, from a composed config to a model file."""

import logging
import signal
from pathlib import Path
from typing import Any

from hydra.utils import execution_whitelist, instantiate
from lightning import Trainer, seed_everything
from lightning.pytorch.utilities.exceptions import SIGTERMException
from omegaconf import DictConfig, OmegaConf

from pcc.codecs.base import Runtime
from pcc.codecs.checkpoint import CodecCheckpoint, load_model, read_header
from pcc.codecs.learned import LearnedCodec
from pcc.codecs.registry import import_codec_class
from pcc.errors import ModelError, TrainingError, prefix_errors
from pcc.training.callbacks.checkpoint import CheckpointCallback
from pcc.training.callbacks.inputs import export_model
from pcc.training.callbacks.progress import StepProgressBar
from pcc.training.callbacks.stats import TrainingStatsCallback
from pcc.training.config_validation import require_same_run, require_trainable
from pcc.training.loggers import MediaLogger
from pcc.training.optimizers.schedule import resolve_budget
from pcc.training.target_allowlist import list_trusted_targets
from pcc.training.trainer import apply_compute_settings, build_trainer
from pcc.utils.migration import migrate_config
from pcc.utils.paths import write_atomically
from pcc.utils.tables import write_json

log = logging.getLogger(__name__)


def train(config: DictConfig, output_directory: Path) -> CodecCheckpoint:
    """Train a codec, or resume from last.ckpt, and write model.safetensors.

    Outside a Hydra program, one device accumulates the gradients of all the devices that `config` names.

    Args:
        config: conf/train.yaml as composed by Hydra, or the config.yaml of a run of any release.
        output_directory: The run directory.
    """
    require_trainable(config)
    settings = _resolve_config(config, output_directory)
    require_same_run(settings, output_directory)
    with execution_whitelist(list_trusted_targets()):
        return _run_training(settings, output_directory)


def _resolve_config(config: DictConfig, output_directory: Path) -> dict[str, Any]:
    """Return `config` as migrated plain containers, whose output paths are `output_directory`."""
    config = config.copy()
    for logger in config.logger.values():  # in a saved config, these name the directory that it was saved in
        if logger and logger.get("save_dir") == config.output_dir:
            logger.save_dir = str(output_directory)
    config.output_dir = str(output_directory)
    return migrate_config(OmegaConf.to_container(config, resolve=True, throw_on_missing=True))


def _run_training(settings: dict[str, Any], output_directory: Path) -> CodecCheckpoint:
    config, checkpoint_path = OmegaConf.create(settings), output_directory / "last.ckpt"
    seed_everything(config.seed, verbose=False)
    initial_model = load_model(str(config.init)) if config.init and not checkpoint_path.exists() else None
    module, data = _build_module(config, initial_model), instantiate(config.data)
    if module.codec.learned_attributes:
        data.request_attributes(module.codec.learned_attributes)
    stats = TrainingStatsCallback(settings, initial_model)
    callbacks = [
        stats,
        CheckpointCallback(checkpoint_path, config.checkpoint_every_steps),
        *(instantiate(entry) for entry in config.callbacks.values() if entry),
        *([StepProgressBar()] if config.trainer.enable_progress_bar else []),
        stats.timer_reset,
    ]
    trainer = build_trainer(resolve_budget(settings["trainer"]), output_directory, callbacks)
    if trainer.is_global_zero:
        with apply_compute_settings(trainer, config.threads):
            data.prepare_data()  # with every core, and before further ranks wait for data that may be invalid
        with prefix_errors(output_directory):
            output_directory.mkdir(parents=True, exist_ok=True)
        with write_atomically(output_directory / "config.yaml") as temporary_path:
            OmegaConf.save(config, temporary_path)
        trainer.loggers = [instantiate(entry) for entry in config.logger.values() if entry]
    try:
        for logger in trainer.loggers:
            logger.log_hyperparams(settings)
        if resume_path := checkpoint_path if checkpoint_path.exists() else None:
            log.info("Resuming from %s", resume_path)
        with apply_compute_settings(trainer, config.threads):
            trainer.fit(module, datamodule=data, ckpt_path=resume_path, weights_only=True)
        model = export_model(trainer)
        if trainer.is_global_zero:
            _write_results(model, data.file_hashes, trainer, output_directory)
    except SIGTERMException:  # it would end the process silently, with status 0
        log.warning("Terminated at step %d. Repeat the command to resume.", trainer.global_step)
        raise SystemExit(128 + signal.SIGTERM) from None
    finally:
        MediaLogger(trainer).finish_runs()
    return model


def _build_module(config: DictConfig, initial_model: CodecCheckpoint | None) -> Any:
    codec: LearnedCodec = instantiate(config.codec, _convert_="all")
    if import_codec_class(codec.name, training=True) is not type(codec):
        raise TrainingError(
            f"conf/codec/{codec.name}.yaml names another class; give this codec a `name` of its own"
        )
    codec.configure_runtime(Runtime(sparse=config.sparse, coder=config.coder))
    codec.check_exact_networks()
    if initial_model:
        with prefix_errors(config.init):
            _load_initial_weights(codec, initial_model, config)
    overrides: dict[str, Any] = {"rate_warmup_steps": 0} if config.init else {}
    return instantiate(config.module, codec=codec, optimizer=instantiate(config.optimizer), **overrides)


def _load_initial_weights(codec: LearnedCodec, model: CodecCheckpoint, config: DictConfig) -> None:
    for key, value in model.settings.items():
        if config.codec.get(key, value) != value:
            log.info("codec.%s is %s here, and was %s for %s", key, config.codec[key], value, config.init)
    try:
        codec.load_initial_weights(model)
    except ModelError as error:
        raise TrainingError(
            f"{error}; give the design= or codec.* settings that it was trained with"
        ) from error


def _write_results(
    model: CodecCheckpoint, file_hashes: dict[str, str], trainer: Trainer, output_directory: Path
) -> None:
    path = output_directory / "model.safetensors"
    with prefix_errors(path):  # streams of the model of a shorter run still need exactly those weights
        if path.exists() and (fingerprint := read_header(path)["fingerprint"]) != model.fingerprint.hex():
            log.info("Kept the earlier model as %s", path.replace(path.with_stem(f"model-{fingerprint}")))
    model.save(path)
    write_json(output_directory / "training.json", model.notes["training"] | {"data_files": file_hashes})
    MediaLogger(trainer).log_model(path, model.codec_name, model.notes)
    log.info("Wrote %s", path)
