"""Migration of stored runs and models, which name classes by the paths of the release that wrote them."""

from typing import Any

# The import path in release 0.1, and the current one. When a class that a config names moves, add it here.
RENAMED_TARGETS = {
    "pcc.data.modules.Clouds": "pcc.data.modules.PointCloudDataModule",
    "pcc.data.modules.Meshes": "pcc.data.modules.MeshDataModule",
    "pcc.data.modules.Shapes": "pcc.data.modules.SyntheticShapeDataModule",
    "pcc.data.scans.Kitti": "pcc.data.scans.KittiDataModule",
    "pcc.data.scans.ScanNet": "pcc.data.scans.ScanNetDataModule",
    "pcc.data.scans.Scans": "pcc.data.scans.ScanDataModule",
    "pcc.data.scans.Sweeps": "pcc.data.scans.SyntheticSweepDataModule",
    "pcc.training.callbacks.Evaluation": "pcc.training.callbacks.evaluation.EvaluationCallback",
    "pcc.training.callbacks.Profile": "pcc.training.callbacks.profiler.ProfilerCallback",
    "pcc.training.dashboards.wandb_logger": "pcc.training.loggers.create_wandb_logger",
    "pcc.training.monitors.CollapseWatch": "pcc.training.callbacks.collapse.LatentCollapseMonitor",
    "pcc.training.nodes.NodeModule": "pcc.training.node_module.NodeModule",
    "pcc.training.record.Record": "pcc.training.callbacks.stats.TrainingStatsCallback",
    "pcc.training.soap.Soap": "pcc.training.optimizers.soap.Soap",
}
_RENAMED_CLASSES = {old.rpartition(".")[2]: new.rpartition(".")[2] for old, new in RENAMED_TARGETS.items()}


def migrate_config(config: Any) -> Any:
    """Return a copy of `config`, made of plain dicts and lists, in which every `_target_` is current."""
    if isinstance(config, list):
        return [migrate_config(item) for item in config]
    if not isinstance(config, dict):
        return config
    return {
        key: RENAMED_TARGETS.get(str(value), value) if key == "_target_" else migrate_config(value)
        for key, value in config.items()
    }


def migrate_callback_states(states: dict[str, Any]) -> dict[str, Any]:
    """Return the `callbacks` entry of a Lightning checkpoint, keyed by the current class names."""
    return {_RENAMED_CLASSES.get(name, name): state for name, state in states.items()}


def migrate_training_stats(stats: Any) -> Any:
    """Return the contents of training.json or of a model's `notes["training"]`, with current class names."""
    match stats:
        case {"data": {"kind": str(class_name)} as data}:
            return stats | {"data": data | {"kind": _RENAMED_CLASSES.get(class_name, class_name)}}
    return stats
