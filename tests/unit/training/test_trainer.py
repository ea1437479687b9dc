import os
from types import SimpleNamespace

import pytest
from hydra.types import RunMode

from pcc.errors import TrainingError
from pcc.training import trainer as trainer_module


@pytest.fixture
def build_slurm_trainer(monkeypatch, tmp_path):
    hydra_config = SimpleNamespace(initialized=lambda: True, get=lambda: SimpleNamespace(mode=RunMode.RUN))
    monkeypatch.setattr(trainer_module, "HydraConfig", hydra_config)

    def build_trainer(task_count, tasks_per_node, device_count, node_count):
        variables = {"NTASKS": task_count, "NTASKS_PER_NODE": tasks_per_node, "JOB_NAME": "pcc"}
        for name, value in (variables | {"PROCID": 0, "LOCALID": 0, "NODEID": 0}).items():
            if value is not None:
                monkeypatch.setenv(f"SLURM_{name}", str(value))
        settings = {"accelerator": "cpu", "precision": "auto", "devices": device_count}
        return trainer_module.build_trainer(settings | {"num_nodes": node_count}, tmp_path, [])

    return build_trainer


@pytest.mark.parametrize(
    ("task_count", "tasks_per_node", "device_count", "node_count"),
    [(1, None, 2, 1), (1, 1, 1, 2), (2, 2, 1, 1), (2, 2, 2, 2)],
)
def test_build_trainer_rejects_mismatched_slurm_allocation(
    build_slurm_trainer, task_count, tasks_per_node, device_count, node_count
):
    with pytest.raises(TrainingError, match=f"SLURM_NTASKS={task_count} .* trainer.devices={device_count}"):
        build_slurm_trainer(task_count, tasks_per_node, device_count, node_count)


@pytest.mark.parametrize(("device_count", "node_count"), [(1, 1), (2, 1), (2, 2)])
def test_build_trainer_accepts_matching_slurm_allocation(build_slurm_trainer, device_count, node_count):
    task_count = device_count * node_count
    assert build_slurm_trainer(task_count, device_count, device_count, node_count).world_size == task_count


def test_apply_compute_settings_restores_omp_num_threads(build_slurm_trainer, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with trainer_module.apply_compute_settings(build_slurm_trainer(2, 2, 2, 1), threads=1):
        assert os.environ["OMP_NUM_THREADS"] == "1"
    assert "OMP_NUM_THREADS" not in os.environ
