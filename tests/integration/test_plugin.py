"""A codec outside this repository inherits training, the container and the contract."""

import os

import pytest

from pcc.cli.experiments import run_program
from pcc.codecs.registry import list_codec_configs
from pcc.errors import PccError
from pcc.testing import CodecContract
from tests.helpers.paths import TESTS_DIRECTORY

PLUGIN_DIRECTORY = TESTS_DIRECTORY / "plugin"


class TestInstalledPlugin(CodecContract):
    codec = "tiny"
    overrides = ("data.shapes=2", "data.crop_size=32")

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def install_plugin(cls, tmp_path_factory):
        """Imitate pip: put the package on the path, and declare its entry point."""
        site = tmp_path_factory.mktemp("site")
        (dist_info := site / "tiny_codec-1.dist-info").mkdir()
        (dist_info / "METADATA").write_text("Metadata-Version: 2.1\nName: tiny-codec\nVersion: 1\n")
        (dist_info / "entry_points.txt").write_text("[pcc.plugins]\ntiny = tiny_codec\n")
        with pytest.MonkeyPatch.context() as patch:
            for directory in (site, PLUGIN_DIRECTORY):
                patch.syspath_prepend(directory)
                patch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)
            yield


def test_plugin_config_directory_works_without_installation(monkeypatch, tmp_path):
    assert "tiny" not in list_codec_configs()
    monkeypatch.setenv("PCC_CONF_PATH", str(PLUGIN_DIRECTORY / "tiny_codec/conf"))
    assert "tiny" in list_codec_configs()

    monkeypatch.syspath_prepend(PLUGIN_DIRECTORY)
    arguments = [
        "codec=tiny",
        *TestInstalledPlugin.overrides,
        "trainer.max_steps=1",
        f"output_dir={tmp_path}",
    ]
    with pytest.raises(PccError, match="PCC_TRUSTED_PACKAGES=tiny_codec"):
        run_program("train", arguments)
    monkeypatch.setenv("PCC_TRUSTED_PACKAGES", "other, tiny_codec")
    run_program("train", arguments)
    assert (tmp_path / "model.safetensors").exists()
