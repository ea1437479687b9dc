"""The training and inference tables of MPEG's guidelines for AI-based point cloud coding."""

from statistics import fmean
from typing import Any

from pcc.evaluation.results import Row
from pcc.utils.migration import migrate_training_stats

_UNKNOWN = "not recorded"
_HARDWARE = {"CPU": "cpu", "Cores": "cores", "RAM": "ram", "GPU": "gpu", "GPUs": "gpus", "System": "os"}
_VERSIONS = {"PyTorch": "torch", "CUDA": "cuda"}
ModelRecord = dict[str, Any]  # of a model, as `pcc.bench.bundle.save_model` writes it


def _list_platform_items(platform: dict[str, str]) -> dict[str, str]:
    labeled_keys = _HARDWARE | _VERSIONS
    software = [
        f"{name} {version}" for name, version in platform.items() if name not in labeled_keys.values()
    ]
    items = {label: platform.get(key, _UNKNOWN) for label, key in labeled_keys.items()}
    return items | {"Other software": ", ".join(software) or _UNKNOWN}


def build_platform_table(platforms: dict[str, dict[str, str]]) -> list[Row]:
    """Return a table with one column for each run in `platforms`."""
    return _transpose_table({run: _list_platform_items(platform) for run, platform in platforms.items()})


def build_training_table(records: list[ModelRecord]) -> list[Row]:
    """Return a table with one column for each of `records`, whose `rates` are the rate points using it."""
    return _transpose_table({record["weights"]: _list_training_items(record) for record in records})


def build_inference_table(points: dict[str, list[Row]], records: dict[str, ModelRecord]) -> list[Row]:
    """Return a table with one column for each rate point, averaged over its clouds.

    Args:
        points: The measured rows of one curve, by rate label.
        records: The model records, by fingerprint.
    """
    return _transpose_table(
        {rate: _list_inference_items(rows, records.get(rows[0]["weights"])) for rate, rows in points.items()}
    )


def _list_training_items(record: ModelRecord) -> dict[str, Any]:
    notes = record["notes"]
    stats = migrate_training_stats(notes.get("training", {}))
    data, initial_model = dict(stats.get("data", {})), stats.get("init")
    dataset_names = [data.pop(key) for key in ("kind", "root", "val_root") if data.get(key)]
    platform = _list_platform_items(stats["platform"]) if stats else {"Platform": None}
    return {
        "Rate points with these weights": ", ".join(record["rates"]),
        "Data sets": ", ".join(dataset_names) or None,
        "Pre-processing and patches": ", ".join(
            f"{key}={value}" for key, value in data.items() if value is not None
        )
        or None,
        "Batch size": f"{stats['batch_size']} {stats['batch_unit']}" if stats else None,
        "Loss": stats.get("loss"),
        "Distortion weight": notes.get("weight"),
        "Optimizer": stats.get("optimizer"),
        "Learning-rate policy": stats.get("learning_rate_policy"),
        "Earlier stage": f"{initial_model['name']} ({initial_model['fingerprint']})"
        if initial_model
        else "none"
        if stats
        else None,
        "Iterations, this stage": notes.get("steps"),
        "Training time, this stage, s": stats.get("seconds", notes.get("training_seconds")),
        "Parameters, with priors": stats.get("parameters"),
        "Precision": stats.get("precision"),
        "Peak memory, MB": stats.get("peak_memory_mb"),
        "Devices": f"{stats['devices']} {stats['device']}" if stats else None,
        **platform,
    }


def _list_inference_items(rows: list[Row], record: ModelRecord | None) -> dict[str, Any]:
    def average_column(column: str) -> float | None:
        values = [row[column] for row in rows if row.get(column) is not None]
        return fmean(values) if values else None

    memory = [row.get(f"{phase}_memory_mb") or 0 for row in rows for phase in ("encode", "decode")]
    return {
        "Clouds": len({(row["dataset"], row["cloud"]) for row in rows}),
        "Device": f"{rows[0]['device']}, {rows[0]['threads']} threads",
        "Encode time, s": average_column("encode_s"),
        "Decode time, s": average_column("decode_s"),
        "Encode MACs per point": average_column("encode_macs_per_point"),
        "Decode MACs per point": average_column("decode_macs_per_point"),
        "Parameters": average_column("parameters"),
        "Weights stored as": record and record["stored_as"],
        "Peak memory, MB": max(memory),
        "Size of the weights, MB": record and record["megabytes"],
        "Network settings": record
        and ", ".join(f"{key}={value}" for key, value in record["settings"].items()),
    }


def _transpose_table(columns: dict[str, dict[str, Any]]) -> list[Row]:
    items = dict.fromkeys(item for cells in columns.values() for item in cells)
    return [
        {"Item": item}
        | {label: _UNKNOWN if cells.get(item) is None else cells[item] for label, cells in columns.items()}
        for item in items
    ]
