"""Validation through real bitstreams during training."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Callback, LightningModule, Trainer

from pcc.cloud import PointCloud
from pcc.coder import ModelCoder
from pcc.evaluation.evaluate import EvaluationResult, evaluate_codec, format_summary
from pcc.evaluation.render import map_errors_to_colors, render_error_image
from pcc.evaluation.results import read_table
from pcc.io import write
from pcc.io.color import create_colored_cloud, get_rgb8
from pcc.io.columns import NORMALS
from pcc.metrics import Surface
from pcc.metrics.comparison import parse_metric_names
from pcc.training.callbacks.inputs import export_model, load_validation_clouds, skip_failed_cloud
from pcc.training.loggers import MediaLogger
from pcc.utils.csv_input import read_csv
from pcc.utils.tables import write_csv

log = logging.getLogger(__name__)


class EvaluationCallback(Callback):
    """Encodes and decodes validation clouds, and logs the actual and estimated bpp, metrics and error images.

    It needs a CodecModule and a BaseDataModule, and writes validation.csv and validation/ in the trainer's
    `default_root_dir`. Rank zero codes every cloud, so each counts once with any number of devices.

    Args:
        every_steps: The interval between evaluations. The final step is always evaluated.
        clouds: The maximum number of validation clouds.
        at_start: Whether to evaluate before the first step.
        peak: The peak value of the PSNR. None derives it from each cloud.
        metrics: The metrics to compute in addition to D1 and D2.
    """

    def __init__(
        self,
        every_steps: int,
        clouds: int,
        at_start: bool = False,
        peak: float | None = None,
        metrics: Sequence[str] = (),
    ) -> None:
        self.metrics = parse_metric_names(metrics or ())
        self.every_steps, self.cloud_count, self.at_start, self.peak = every_steps, clouds, at_start, peak
        self.rows: list[dict[str, Any]] = []  # one for each cloud and evaluated step
        self._clouds: dict[str, tuple[PointCloud, Surface]] = {}

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.is_global_zero:
            self._recover_rows(trainer)
            clouds = load_validation_clouds(trainer, self.cloud_count)
            self._clouds = {name: (cloud, Surface(cloud)) for name, cloud in clouds.items()}
            (directory := Path(trainer.default_root_dir, "validation")).mkdir(parents=True, exist_ok=True)
            for index, cloud in enumerate(clouds.values()):
                write(directory / f"cloud{index}.ply", _select_scored_attributes(cloud))
        if self.at_start and trainer.global_step == 0:
            self._evaluate_clouds(trainer)

    def on_train_batch_end(self, trainer: Trainer, *arguments: Any) -> None:  # type: ignore[override]
        if trainer.global_step and trainer.global_step % self.every_steps == 0:
            self._evaluate_clouds(trainer)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._evaluate_clouds(trainer)

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows = state_dict["rows"]

    def _recover_rows(self, trainer: Trainer) -> None:
        """A step's checkpoint precedes its evaluation, so only validation.csv has the rows of such steps."""
        path = Path(trainer.default_root_dir, "validation.csv")
        if not (trainer.ckpt_path and path.exists()):
            return
        restored_steps = {row["step"] for row in self.rows}
        for cells, row in zip(read_csv(path, ["step"]), read_table(path, ["step"]), strict=True):
            if (step := int(row["step"])) <= trainer.global_step and step not in restored_steps:
                self.rows.append({column: row[column] for column in cells} | {"step": step})

    def _evaluate_clouds(self, trainer: Any) -> None:
        step = trainer.global_step
        if not self._clouds or (self.rows and self.rows[-1]["step"] == step):
            return
        coder = ModelCoder(export_model(trainer), step=trainer.datamodule.step)
        new_rows = []
        for index, (name, (cloud, surface)) in enumerate(self._clouds.items()):
            with skip_failed_cloud(name):
                result = evaluate_codec(
                    name,
                    cloud,
                    coder,
                    surface=surface,
                    peak=self.peak,
                    metrics=self.metrics,
                    estimate_rate=True,
                )
                row = result.to_row()
                new_rows.append({"step": step, **row})
                log.info("Step %d, %s", step, format_summary(row))
                _log_error_maps(result, index, trainer)
        if not new_rows:
            return
        self.rows += new_rows
        logger, means = MediaLogger(trainer), _average_columns(new_rows)
        logger.log_scalars({f"val/{name}": mean for name, mean in means.items() if name != "step"})
        logger.log_table("val/rate_distortion", self.rows)
        write_csv(Path(trainer.default_root_dir, "validation.csv"), self.rows)


def _log_error_maps(result: EvaluationResult, cloud_index: int, trainer: Trainer) -> None:
    logger, comparison = MediaLogger(trainer), result.comparison
    image = render_error_image(comparison, result.grid_step)
    file_name = f"cloud{cloud_index}-step{trainer.global_step:07d}.png"
    image.save(Path(trainer.default_root_dir, "validation", file_name))
    logger.log_image(f"val/error{cloud_index}", image)
    colors = map_errors_to_colors(comparison.d1[1], result.grid_step)
    logger.log_cloud(f"val/decoded{cloud_index}", comparison.decoded.xyz, colors)


def _select_scored_attributes(cloud: PointCloud) -> PointCloud:
    """Keep the colors and normals, which are all that a crosscheck needs to repeat the metrics."""
    normals = {} if cloud.normals is None else dict(zip(NORMALS, cloud.normals.T, strict=True))
    return PointCloud(cloud.xyz, create_colored_cloud(cloud.xyz, get_rgb8(cloud)).attributes | normals)


def _average_columns(rows: list[dict[str, Any]]) -> dict[str, float]:
    """Return the mean of each numeric column, over the rows that have it."""
    columns = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            if isinstance(value, int | float) and not isinstance(value, bool):
                columns[name].append(value)
    return {name: float(np.mean(values)) for name, values in columns.items()}
