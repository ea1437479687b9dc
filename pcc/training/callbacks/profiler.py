"""Profiling of the trained model."""

from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule

from pcc.evaluation.profiler import profile_model
from pcc.training.callbacks.inputs import export_model, load_validation_clouds, skip_failed_cloud
from pcc.training.loggers import MediaLogger
from pcc.utils.tables import write_json

_PHASES = ("encode", "decode")
_LOGGED_METRICS = ("macs_per_point", "seconds", "peak_memory_mb")


class ProfilerCallback(Callback):
    """Profiles the final model on the first validation cloud, into profile.json in `default_root_dir`."""

    def on_train_end(self, trainer: Any, module: LightningModule) -> None:
        if not trainer.is_global_zero:
            return
        for name, cloud in load_validation_clouds(trainer, 1).items():
            with skip_failed_cloud(name):
                report = profile_model(export_model(trainer), cloud, step=trainer.datamodule.step)
                (output_directory := Path(trainer.default_root_dir)).mkdir(parents=True, exist_ok=True)
                write_json(output_directory / "profile.json", report)
                _log_report(report, MediaLogger(trainer))


def _log_report(report: dict[str, Any], logger: MediaLogger) -> None:
    totals = {f"profile/{phase}_{name}": report[phase][name] for phase in _PHASES for name in _LOGGED_METRICS}
    logger.log_scalars({"profile/parameters": report["parameters"], **totals})
    if layers := [{"phase": phase, **layer} for phase in _PHASES for layer in report[phase]["layers"]]:
        logger.log_table("profile/layers", layers)
