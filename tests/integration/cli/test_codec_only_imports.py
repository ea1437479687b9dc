"""The commands in a process that can import only the packages of a codec-only installation."""

import json
import subprocess
import sys

import numpy as np
import pytest

import pcc

pytestmark = pytest.mark.slow

RESTRICTED_MAIN = """
import contextlib, importlib.metadata, io, json, sys

allowed = {"pcc", "numpy", "numba", "llvmlite", "safetensors", "yaml", "pydantic", "pydantic_core"}
allowed |= {"annotated_types", "typing_extensions", "typing_inspection", *sys.argv[1].split()}
blocked = importlib.metadata.packages_distributions().keys() - allowed - sys.stdlib_module_names
sys.modules.update(dict.fromkeys(blocked - sys.modules.keys()))
from pcc.cli.main import main

results = []
for command in sys.argv[2:]:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as errors:
        results.append((main(command.split()), errors.getvalue()))
print(json.dumps(results))
"""


def run_restricted(directory, packages, commands):
    arguments = [sys.executable, "-c", RESTRICTED_MAIN, packages, *commands]
    process = subprocess.run(arguments, cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return dict(zip(commands, json.loads(process.stdout), strict=True))


def write_cloud(path):
    values = np.random.default_rng(0).integers(0, 64, (300, 4)).astype("f4")
    pcc.write(path, pcc.PointCloud(values[:, :3], {"intensity": values[:, 3]}))


@pytest.mark.parametrize(
    ("suffixes", "packages"),
    [("ply bin npy csv xyz pts", ""), ("las laz", "laspy lazrs"), ("pcd", "pypcd4 lzf"), ("h5", "h5py")],
)
def test_default_codec_needs_only_format_library(tmp_path, suffixes, packages):
    commands = []
    for suffix in suffixes.split():
        write_cloud(tmp_path / f"a.{suffix}")
        commands += [
            f"encode a.{suffix} {suffix}.pcc",
            f"info {suffix}.pcc",
            f"decode {suffix}.pcc b.{suffix}",
        ]
    results = run_restricted(tmp_path, packages, commands)
    assert {command: error for command, (status, error) in results.items() if status} == {}
    for suffix in suffixes.split():
        assert (tmp_path / f"b.{suffix}").read_bytes() == (tmp_path / f"a.{suffix}").read_bytes()


def test_framework_command_says_what_to_install(tmp_path):
    write_cloud(tmp_path / "a.ply")
    commands = [
        *("train", "infer", "bench", "report a -o b", "crosscheck a", "recognise", "study analyse a"),
        *("encode a.ply a.pcc --model pcgc-r4 --geometry-only", "profile pcgc-r4 a.ply"),
        *("import pcgcv2 a.ply b", "render a.ply a.png", "maps a.ply a.ply b"),
    ]
    for command, (status, error) in run_restricted(tmp_path, "", commands).items():
        assert (status, error.count("\n")) == (1, 1) and "pip install" in error, (command, error)
