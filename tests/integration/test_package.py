import os
import subprocess
import sys
import tomllib
import zipfile

import pytest
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

import pcc
from pcc.codecs.checkpoint import list_pretrained_files
from pcc.testing import sphere
from tests.helpers.paths import REPOSITORY_ROOT


def test_wheel_from_sdist_trains_encodes_and_decodes(tmp_path):
    build_command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, REPOSITORY_ROOT]
    subprocess.run(build_command, check=True, capture_output=True)
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(tmp_path / "site")

    def run_python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, env=environment, text=True)

    assert str(tmp_path) in run_python(
        "-c", "import pcc.utils.paths as p; print(p.get_resource_directory('conf'))"
    )
    assert "Adlpcc" in run_python("-m", "pcc", "train", "codec=adlpcc", "--cfg", "job")
    listing = run_python("-m", "pcc", "models")
    assert all(name in listing for name in ("lut_sr", *list_pretrained_files()))
    pcc.write(tmp_path / "a.ply", sphere(3))
    assert "causal_octree" in run_python("-m", "pcc", "encode", "a.ply", "a.pcc", "--reorder")
    assert f"{len(sphere(3))} points" in run_python("-m", "pcc", "decode", "a.pcc", "b.ply")
    overrides = (
        "codec=geo_cnn data.shapes=2 data.crops=2 data.crop_size=16 data.min_points=9 trainer.max_steps=1 "
        "callbacks.evaluation=null callbacks.profile=null output_dir=run"
    )
    run_python("-m", "pcc", "train", *overrides.split())
    assert pcc.load_model(tmp_path / "run" / "model.safetensors").notes["steps"] == 1
    assert (tmp_path / "site" / "pcc" / "bench" / "report" / "page.html").is_file()


@pytest.mark.parametrize("name", list_pretrained_files())
def test_pretrained_model_matches_its_training_config(name):
    model = pcc.load_model(name)
    has_own_config = model.codec_name in ("causal_octree", "range_image")
    experiment = name.replace("-", "/", 1) if has_own_config else name.split("-")[0]
    with initialize_config_dir(str(REPOSITORY_ROOT / "conf")):
        config = compose("train", [f"experiment=zoo/{experiment}", f"stage={name}"])
    settings = OmegaConf.to_container(config.codec, resolve=True)
    del settings["_target_"]
    assert settings == model.settings
    assert (config.rate.weight, config.trainer.max_steps) == (model.notes["weight"], model.notes["steps"])


def test_checkpoints_total_under_60_mb():
    assert 0 < sum(path.stat().st_size for path in (REPOSITORY_ROOT / "checkpoints").iterdir()) < 60e6


def test_codec_dependency_group_is_subset_of_framework():
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text("utf-8"))
    codec_requirements = {line.partition(";")[0] for line in project["dependency-groups"]["codec"]}
    assert codec_requirements <= set(project["project"]["dependencies"])
