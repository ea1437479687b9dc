"""Construction of Lightning's Trainer for one device or several."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from lightning import Callback, Trainer
from lightning.pytorch.plugins.environments import SLURMEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from pcc.errors import TrainingError
from pcc.utils.threads import limit_threads

log = logging.getLogger(__name__)


def build_trainer(settings: dict[str, Any], output_directory: Path, callbacks: list[Callback]) -> Trainer:
    """Return a Trainer without loggers: only rank zero gets them, and the rank is known only afterwards.

    Args:
        settings: The config's `trainer` section, after `resolve_budget`.
        output_directory: The run directory.
        callbacks: The callbacks, in the order in which they run.
    """
    _suppress_lightning_warnings()
    settings = dict(settings)
    use_cuda = settings["accelerator"] != "cpu" and torch.cuda.is_available()
    if settings["accelerator"] == "auto":
        settings["accelerator"] = "cuda" if use_cuda else "cpu"
    if settings["precision"] == "auto":
        mixed_precision = (
            "bf16-mixed"
            if use_cuda and torch.cuda.is_bf16_supported(including_emulation=False)
            else "16-mixed"
        )
        settings["precision"] = mixed_precision if use_cuda else "32-true"
    if "strategy" in settings:
        raise TrainingError("leave trainer.strategy out: several devices or nodes always train with DDP")
    try:
        trainer = Trainer(
            **settings | _select_strategy(settings, use_cuda),
            default_root_dir=output_directory,
            callbacks=callbacks,
            logger=False,
            max_epochs=-1,
            enable_checkpointing=False,
            enable_model_summary=False,
            use_distributed_sampler=False,
        )
        _configure_cluster(trainer, trainer._accelerator_connector.cluster_environment)
    except (TypeError, ValueError, RuntimeError, MisconfigurationException) as error:
        raise TrainingError(f"the trainer's settings are not valid: {error}") from error
    return trainer


def _select_strategy(settings: dict[str, Any], use_cuda: bool) -> dict[str, Any]:
    devices = settings["devices"]
    if devices in ("auto", -1):
        devices = torch.cuda.device_count() if use_cuda else 1
    rank_count = (len(devices) if isinstance(devices, list) else int(devices)) * settings["num_nodes"]
    if rank_count <= 1:
        return {"devices": devices}
    if not HydraConfig.initialized():  # Lightning would start further ranks by repeating the caller's program
        log.info("Accumulating the gradients of %d ranks on one device", rank_count)
        accumulated_batches = rank_count * settings.get("accumulate_grad_batches", 1)
        return {"devices": 1, "num_nodes": 1, "accumulate_grad_batches": accumulated_batches}
    # A batch may not use a network, such as an octree level's. Buffers are constant, and gloo has no uint16.
    return {"strategy": DDPStrategy(find_unused_parameters=True, broadcast_buffers=False)}


def _configure_cluster(trainer: Trainer, cluster: Any) -> None:
    if isinstance(cluster, SLURMEnvironment):
        cluster.auto_requeue = False  # that is submitit's job, and Lightning would resume from another file
        if (task_count := cluster.world_size()) != trainer.num_devices * trainer.num_nodes:
            raise TrainingError(
                f"SLURM_NTASKS={task_count} does not match trainer.devices={trainer.num_devices} and "
                f"trainer.num_nodes={trainer.num_nodes}; allocate one task for each device, as in "
                f"srun --nodes={trainer.num_nodes} --ntasks-per-node={trainer.num_devices}"
            )
    cluster.validate_settings(trainer.num_devices, trainer.num_nodes)
    if trainer.world_size == 1:
        return
    if HydraConfig.get().mode == RunMode.MULTIRUN and not cluster.creates_processes_externally:
        raise TrainingError(
            "--multirun cannot start several devices for a job, since each would repeat the whole sweep; "
            "use trainer.devices=1, one command for each run, hydra/launcher=slurm or torchrun"
        )
    if not trainer.is_global_zero:
        logging.getLogger("pcc").setLevel(logging.ERROR)


@contextmanager
def apply_compute_settings(trainer: Trainer, threads: int | None) -> Iterator[None]:
    """Limit the CPU `threads`, and allow TensorFloat-32 under mixed precision on a GPU."""
    previous_precision = torch.get_float32_matmul_precision()
    if trainer.strategy.root_device.type == "cuda" and "mixed" in trainer.precision:
        torch.set_float32_matmul_precision("high")
    # Without the variable, Lightning would divide all cores among the ranks, and then set it itself.
    is_variable_temporary = trainer.world_size > 1 and "OMP_NUM_THREADS" not in os.environ
    try:
        with limit_threads(threads):
            if threads and is_variable_temporary:
                os.environ["OMP_NUM_THREADS"] = str(threads)
            yield
    finally:
        if is_variable_temporary:
            os.environ.pop("OMP_NUM_THREADS", None)
        torch.set_float32_matmul_precision(previous_precision)


def _suppress_lightning_warnings() -> None:
    """These warnings do not apply: batches are cheap to load, and are indexed so that they resume."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in (
        "does not have many workers",
        "ended before the epoch ended",
        "LeafSpec",
        "Grad strides do not match",  # of an axis of length one
        "`broadcast_buffers` is deprecated",  # what replaces it still sends the buffers once
    ):
        warnings.filterwarnings("ignore", f".*{message}")
