"""Several processes for one run, and launchers for many runs. Everything stays on the loopback address."""

import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

import pcc
from pcc.codecs.registry import list_codec_configs, list_weightless_codecs
from pcc.testing import TINY_RUN, sphere
from pcc.training import run
from tests.helpers.paths import REPOSITORY_ROOT
from tests.helpers.training import CODEC_OVERRIDES, QUICK_RUN, read_csv

PCC = Path(sys.executable).with_name("pcc")
TRAINABLE = sorted(set(list_codec_configs()) - set(list_weightless_codecs()))
TWO_RANKS = ("trainer.devices=2", "trainer.accelerator=cpu", "threads=1")
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "MASTER_ADDR": "127.0.0.1"}


@contextmanager
def start_process(*command, cwd, **environment):
    """A failed test leaves no process behind."""
    environment = os.environ | LOOPBACK | {"OMP_NUM_THREADS": "1"} | environment
    process = subprocess.Popen(list(map(str, command)), cwd=cwd, env=environment, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def generate_training_commands():
    """Two steps of each codec, then a third after resuming. Two nodes leave some networks unused."""
    extra = {"sibling_octree": ("codec.level_models=4", "codec.training_nodes=2")}
    for codec in TRAINABLE:
        settings = *TINY_RUN, *CODEC_OVERRIDES.get(codec, ()), *extra.get(codec, ()), "module.decay_share=0"
        for steps in (2, 3):
            yield [f"codec={codec}", *settings, f"trainer.max_steps={steps}", f"output_dir=runs/{codec}"]
    evaluated = [override for override in QUICK_RUN if not override.startswith("callbacks.evaluation")]
    logger_settings = "logger=wandb", "logger.wandb.offline=true", "trainer.log_every_n_steps=1"
    yield [
        *evaluated,
        *logger_settings,
        "callbacks.evaluation.clouds=3",
        "data.val_area=1500",
        "output_dir=runs/evaluated",
    ]
    yield ["--multirun", *QUICK_RUN, "seed=1,2", "output_dir=runs/sweep"]


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """Two ranks that are started from outside, with the variables that `srun` sets."""
    directory = tmp_path_factory.mktemp("ranks").resolve()
    with socket.create_server(("127.0.0.1", 0)) as free_socket:
        job = {"MASTER_PORT": str(free_socket.getsockname()[1]), "SLURM_NODEID": "0"}
    job |= {"SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "2"}
    commands = json.dumps([[*command, *TWO_RANKS] for command in generate_training_commands()])

    def start_rank(rank_index):
        program = sys.executable, REPOSITORY_ROOT / "tests/helpers/one_rank.py", f"{rank_index}.pt", commands
        return start_process(
            *program, cwd=directory, **job, SLURM_PROCID=rank_index, SLURM_LOCALID=rank_index
        )

    with start_rank("0") as first, start_rank("1") as second:
        assert (first.wait(600), second.wait(60)) == (0, 0)
    return directory / "runs", torch.load(directory / "0.pt"), torch.load(directory / "1.pt")


@pytest.mark.parametrize("codec", TRAINABLE)
def test_ddp_matches_gradient_accumulation_after_resume(ranks, codec, tmp_path):
    runs, first, second = ranks
    directory = str(runs / codec)
    assert len(first["batches"][directory]) == len(second["batches"][directory]) == 3
    assert first["batches"][directory] != second["batches"][directory]
    assert all(map(torch.equal, first["weights"][directory], second["weights"][directory]))
    distributed = pcc.load_model(runs / codec / "model.safetensors")
    single_device = run.train(OmegaConf.load(runs / codec / "config.yaml"), tmp_path)
    assert (distributed.notes["training"]["devices"], single_device.notes["training"]["devices"]) == (2, 1)
    assert distributed.notes["training"]["batch_size"] == single_device.notes["training"]["batch_size"]
    assert distributed.fingerprint == single_device.fingerprint


def test_ddp_writes_and_starts_loggers_on_rank_zero_only(ranks):
    runs, first, second = ranks
    assert first["written"]
    assert [Path(path).name for path in second["written"]] == ["multirun.yaml"]  # which is Hydra's
    for pattern in ("wandb/offline-run-*", "tensorboard/events.*", "csv/version_*"):
        assert len(list((runs / "evaluated").glob(pattern))) == 1


def test_ddp_evaluates_each_validation_cloud_once(ranks):
    rows = read_csv(ranks[0] / "evaluated/validation.csv")
    assert [row["cloud"] for row in rows] == ["shape0", "shape1", "shape2"]
    (logged,) = [
        row["val/bpp"] for row in read_csv(ranks[0] / "evaluated/csv/version_0/metrics.csv") if row["val/bpp"]
    ]
    assert float(logged) == pytest.approx(np.mean([float(row["bpp"]) for row in rows]))


def test_multirun_accepts_externally_started_ranks(ranks):
    models = [pcc.load_model(ranks[0] / f"sweep/{job}/model.safetensors") for job in range(2)]
    assert [model.notes["training"]["devices"] for model in models] == [2, 2]
    assert models[0].fingerprint != models[1].fingerprint


def test_ddp_resumes_after_sigterm(tmp_path):
    settings = *QUICK_RUN, *TWO_RANKS, "module.decay_share=0", "checkpoint_every_steps=2"
    with start_process(
        sys.executable, REPOSITORY_ROOT / "train.py", *settings, "trainer.max_steps=9999", cwd=tmp_path
    ) as process:
        while not list(tmp_path.glob("outputs/*/last.ckpt")):
            assert process.poll() is None
            time.sleep(0.01)
        process.terminate()
        assert process.wait(120) == 143
    (directory,) = (tmp_path / "outputs").iterdir()  # the second rank started at a later time
    steps = torch.load(directory / "last.ckpt")["global_step"] + 2
    with start_process(
        PCC, "train", *settings, f"trainer.max_steps={steps}", f"output_dir={directory}", cwd=tmp_path
    ) as process:
        assert process.wait(300) == 0
    uninterrupted = run.train(OmegaConf.load(directory / "config.yaml"), tmp_path / "uninterrupted")
    assert pcc.load_model(directory / "model.safetensors").fingerprint == uninterrupted.fingerprint


def test_multirun_rejects_starting_ranks(cli, tmp_path):
    message = cli("train", "--multirun", *TWO_RANKS, "rate=r2,r4", "output_dir=sweep", fails=True)
    assert "--multirun cannot start several devices" in message
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["multirun.yaml"]


def test_multirun_continues_and_reports_each_failed_job(cli):
    pcc.write("a.ply", sphere(4))
    message = cli("infer", "--multirun", "input=lost.ply,a.ply,gone.ply", "output_dir=out", fails=True)
    assert "job 0: lost.ply" in message
    assert "job 2: gone.ply" in message
    assert Path("out/1/a.pcc").exists()


@pytest.mark.parametrize(("launcher", "extra"), [("ray", "ray"), ("slurm", "submitit")])
def test_missing_launcher_error_names_extra(cli, monkeypatch, launcher, extra):
    with initialize_config_dir(str(REPOSITORY_ROOT / "conf")):  # which makes the installed launchers register
        launchers = ConfigStore.instance().repo["hydra"]["launcher"]
    for name in set(launchers) - {"basic.yaml"}:
        monkeypatch.delitem(launchers, name)
    message = cli("train", "--multirun", f"hydra/launcher={launcher}", fails=True)
    assert "pip install" in message
    assert f"[{extra}]" in message


def require_launcher(extra):
    if not find_spec(
        f"hydra_plugins.hydra_{extra}_launcher" if find_spec("hydra_plugins") else "hydra_plugins"
    ):
        pytest.skip(f"the {extra} extra is not installed")


def test_slurm_launcher_requests_task_per_device(cli):
    require_launcher("submitit")
    with initialize_config_dir(str(REPOSITORY_ROOT / "conf")):
        overrides = ["hydra/launcher=slurm", "trainer.devices=4", "trainer.num_nodes=2"]
        launcher = compose("train", overrides, return_hydra_config=True).hydra.launcher
    assert (launcher.nodes, launcher.tasks_per_node, launcher.gpus_per_node) == (2, 4, 4)
    assert launcher.max_num_timeout > 0
    assert "needs --multirun" in cli("train", "hydra/launcher=slurm", fails=True)


@pytest.fixture(params=["ray", "submitit_local"])
def launch(request, tmp_path):
    """Runs a sweep through the launcher, and returns its status."""
    require_launcher(request.param.removesuffix("_local"))

    def run_sweep(program, *overrides):
        command, addresses = (
            (PCC, program, "--multirun", f"hydra/launcher={request.param}", *overrides),
            set(),
        )
        # Ray keeps a token in the home directory, and would join a cluster that the environment names.
        with start_process(*command, cwd=tmp_path, HOME=str(tmp_path), RAY_ADDRESS="local") as process:
            while process.poll() is None:
                addresses |= list_used_addresses(process.pid)
                time.sleep(0.5)
        assert all(ipaddress.ip_address(address).is_loopback for address in addresses), addresses
        assert bool(addresses) == (request.param == "ray")
        return process.returncode

    return run_sweep


def list_used_addresses(pid):
    addresses = set()
    with suppress(psutil.Error):
        for process in (psutil.Process(pid), *psutil.Process(pid).children(recursive=True)):
            addresses |= {
                endpoint.ip
                for connection in process.net_connections()
                for endpoint in (connection.laddr, connection.raddr)
                if endpoint
            }
    return {address.removeprefix("::ffff:") for address in addresses}


def test_launcher_runs_rate_sweep_for_report(launch, cli, tmp_path):
    assert launch("train", *QUICK_RUN, "rate=r2,r4,r6") == 0
    (sweep,) = (tmp_path / "outputs").iterdir()  # the jobs agree on the default directory's timestamp
    pcc.write("a.ply", sphere(12))
    cli("bench", "suite=demo", "input=a.ply", "only=[draco]", f"models=[{sweep}]", "output_dir=report")
    rows = [row for row in read_csv(tmp_path / "report/results.csv") if row["codec"].startswith("pcgc")]
    assert sorted(row["rate"] for row in rows) == ["r2", "r4", "r6"]
    assert len({row["weights"] for row in rows}) == 3
    assert rows[0]["codec"] in (tmp_path / "report/report.html").read_text()


@pytest.mark.parametrize(("program", "settings"), [("infer", "model=lut_sr"), ("bench", "only=[draco]")])
def test_launcher_propagates_failed_job(launch, program, settings, tmp_path, capfd):
    pcc.write(tmp_path / "a.ply", sphere(8))
    assert launch(program, settings, "input=lost.ply,a.ply", "output_dir=out") == 1
    printed = capfd.readouterr().err
    assert "pcc: job 0: lost.ply" in printed
    assert "Traceback" not in printed
    assert {row["cloud"] for row in read_csv(tmp_path / "out/1/results.csv")} == {"a"}
