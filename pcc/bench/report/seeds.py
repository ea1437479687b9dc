"""Finds models that were trained with one config and different seeds, so that a report can average them."""

import json
import re
from collections import defaultdict
from typing import Any

from pcc.bench.bundle import TRAINING_CONFIG_FILE, read_config
from pcc.bench.report.runs import MergedRuns
from pcc.evaluation.results import MEASURED, Row

# These sections of a training config do not affect the trained weights.
_IGNORED_SECTIONS = ("output_dir", "logger", "callbacks")
_DUPLICATE_LABEL_SUFFIX = re.compile(r" #\d+$")


def label_replicates(runs: MergedRuns) -> None:
    """Give the rows of replicate models in `runs` one curve name and rate label, and a `seed` column.

    Two rows are replicates if their models' training configs differ only in the seed, and their coding
    settings and devices are equal. The curves of further seeds take the name of the first.
    """
    configs = {
        fingerprint: read_config(path)
        for fingerprint, record in runs.models.items()
        if (path := record["directory"] / TRAINING_CONFIG_FILE).is_file()
    }
    rows_by_experiment = defaultdict(list)
    for row in runs.rows:
        if row["status"] == MEASURED and (config := configs.get(row["weights"])):
            training = _remove_seeds({key: config[key] for key in config if key not in _IGNORED_SECTIONS})
            identity = [training, row["settings"] | {"model": None}, row["device"]]
            rows_by_experiment[json.dumps(identity, sort_keys=True, default=str)].append(row)
    curve_names: dict[str, str] = {}
    for experiment_rows in rows_by_experiment.values():
        for rows in _split_repeated_seeds(experiment_rows, configs):
            seeds = [str(configs[row["weights"]].get("seed")) for row in rows]
            if len(set(seeds)) > 1:
                codec, rate = str(rows[0]["codec"]), rows[0]["rate"]
                name = curve_names.get(codec, codec)
                for row, seed in zip(rows, seeds, strict=True):
                    curve_names.setdefault(row["codec"], name)
                    row |= {"codec": name, "rate": rate, "seed": seed}
    _shorten_rate_labels(runs.rows)


def _remove_seeds(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    return {key: _remove_seeds(value) for key, value in config.items() if key != "seed"}


def _split_repeated_seeds(rows: list[Row], configs: dict[str, Any]) -> list[list[Row]]:
    """If one seed was measured twice on a cloud, the curves are deliberate variants, and stay separate."""

    def has_distinct_seeds(rows: list[Row]) -> bool:
        keys = {
            (row["dataset"], row["cloud"], row["convention"], str(configs[row["weights"]].get("seed")))
            for row in rows
        }
        return len(keys) == len(rows)

    if has_distinct_seeds(rows):
        return [rows]
    rows_by_curve = defaultdict(list)
    for row in rows:
        rows_by_curve[row["codec"]].append(row)
    return [curve_rows for curve_rows in rows_by_curve.values() if has_distinct_seeds(curve_rows)]


def _shorten_rate_labels(rows: list[Row]) -> None:
    """Drop the "#2" that told replicates apart, unless another rate point still needs it."""
    labels = defaultdict(set)
    for row in rows:
        labels[row["codec"], _DUPLICATE_LABEL_SUFFIX.sub("", row["rate"])].add(row["rate"])
    for row in rows:
        short_label = _DUPLICATE_LABEL_SUFFIX.sub("", row["rate"])
        if "seed" in row and len(labels[row["codec"], short_label]) == 1:
            row["rate"] = short_label
