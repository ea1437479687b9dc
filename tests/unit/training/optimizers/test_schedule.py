from datetime import timedelta
from types import SimpleNamespace

import pytest
from lightning.pytorch.callbacks import Timer

import pcc
from pcc.testing import TINY_RUN, train
from pcc.training.optimizers.schedule import TrapezoidSchedule, parse_duration, resolve_budget


def create_trainer(step, max_steps=-1, elapsed_seconds=None):
    timers = []
    if elapsed_seconds is not None:
        timers.append(Timer(timedelta(seconds=100)))
        timers[0].load_state_dict({"time_elapsed": {"train": elapsed_seconds}})
    strategy = SimpleNamespace(broadcast=lambda value: value)
    return SimpleNamespace(global_step=step, max_steps=max_steps, callbacks=timers, strategy=strategy)


@pytest.mark.parametrize(
    ("value", "seconds"), [(90, 90), ("01:30:00", 5400), ("1-00:00:05", 86405), ("02:00:00:00", 172800)]
)
def test_parse_duration_accepts_seconds_slurm_and_lightning_forms(value, seconds):
    assert parse_duration(value).total_seconds() == seconds


@pytest.mark.parametrize("value", [0, -1, True, "4h", "30:00", "00:00:00", float("inf")])
def test_parse_duration_rejects_other_values(value):
    with pytest.raises(pcc.TrainingError, match="max_time"):
        parse_duration(value)


def test_resolve_budget_lifts_default_step_limit_under_time_limit():
    assert resolve_budget({"max_steps": None})["max_steps"] == 10_000
    assert resolve_budget({"max_steps": None, "max_time": 5})["max_steps"] == -1
    assert resolve_budget({"max_steps": 7, "max_time": 5})["max_steps"] == 7


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ((4, -1, 0), 0.5),
        ((50, -1, 40), 1),
        ((50, -1, 75), 0.5),
        ((50, -1, 120), 0),
        ((90, 100, 10), 0.2),
        ((20, 100, 90), 0.2),
        ((75, 100), 0.5),
    ],
)
def test_schedule_decays_towards_nearer_limit(state, expected):
    assert TrapezoidSchedule(10, 0.5).compute_factor(create_trainer(*state)) == pytest.approx(expected)


@pytest.mark.slow
def test_train_stops_at_max_time_and_does_not_restart_clock(tmp_path):
    overrides = *TINY_RUN, "data.shapes=2", "data.crop_size=24", "trainer.max_time=0.001"
    model = train(tmp_path, *overrides)
    assert model.notes["steps"] == 1
    assert train(tmp_path, *overrides).fingerprint == model.fingerprint
