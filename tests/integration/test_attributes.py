"""Attributes on top of every geometry codec, and a plugin that learns color."""

import csv
import os

import numpy as np
import pytest

import pcc
from pcc.codecs.checkpoint import list_models
from pcc.coder import ModelCoder
from pcc.testing import TINY_RUN, CodecContract, same_points, sphere, train
from tests.helpers.colored_clouds import CHANNELS, create_colored_cloud
from tests.helpers.paths import TESTS_DIRECTORY

PLUGIN_DIRECTORY = TESTS_DIRECTORY / "plugin"
MODEL_OF_EACH_CODEC = {model["codec"]: model["name"] for model in list_models()}


@pytest.fixture(scope="module", autouse=True)
def install_plugin():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(PLUGIN_DIRECTORY)
        patch.setenv("PYTHONPATH", str(PLUGIN_DIRECTORY), prepend=os.pathsep)
        patch.setenv("PCC_CONF_PATH", str(PLUGIN_DIRECTORY / "color_codec/conf"))
        patch.setenv("PCC_TRUSTED_PACKAGES", "color_codec")
        yield


def measure_color_error(decoded):
    expected = create_colored_cloud(decoded.xyz).attributes
    return np.mean([np.abs(decoded.attributes[name].astype(int) - expected[name]) for name in CHANNELS])


@pytest.mark.parametrize("color_qp", [None, 16])
@pytest.mark.parametrize("name", MODEL_OF_EACH_CODEC.values())
def test_encode_adds_attributes_to_unchanged_geometry(name, color_qp):
    cloud, model = create_colored_cloud(sphere(14)), pcc.load_model(name)
    decoded = pcc.decode(pcc.encode(cloud, model=model, step=1, color_qp=color_qp))
    assert same_points(
        decoded.xyz, pcc.decode(pcc.encode(cloud, model=model, step=1, geometry_only=True)).xyz
    )
    assert set(decoded.attributes["label"]) == {10, 250}
    assert measure_color_error(decoded) < 5


def test_bench_measures_joint_curve(cli, tmp_path):
    (tmp_path / "clouds").mkdir()
    pcc.write("clouds/sphere.ply", create_colored_cloud(sphere(14).astype("f4")))
    curve = "+curves.joint={model:[pcgc-r1,pcgc-r4],color_qp:[40,22]}"
    cli("bench", "suite=custom", "input=clouds", curve, "metrics=[d1,yuv]", "output_dir=joint")
    with (tmp_path / "joint" / "results.csv").open(newline="") as file:
        low, high = sorted(csv.DictReader(file), key=lambda row: float(row["bpp"]))
    for column in ("geometry_bpp", "attribute_bpp", "d1_psnr", "y_psnr"):
        assert 0 < float(low[column]) < float(high[column])


class TestColorPlugin(CodecContract):
    codec = "color_autoencoder"
    overrides = ("data.crop_size=16",)

    def test_encode_codes_other_attributes_beside_learned_ones(self, model):
        cloud = create_colored_cloud(sphere(8))
        decoded = pcc.decode(data := pcc.encode(cloud, model=model, reorder=True), model=model)
        assert list(decoded.attributes) == list(cloud.attributes)
        assert np.array_equal(
            decoded.attributes["label"], create_colored_cloud(decoded.xyz).attributes["label"]
        )
        section_sizes = pcc.info(data)["parts"]
        assert section_sizes["attribute red"] < 10 < section_sizes["attribute_latents"]

    def test_encode_rejects_unsuitable_color(self, model):
        cloud = create_colored_cloud(sphere(4))
        wide = pcc.PointCloud(cloud.xyz, cloud.attributes | {"red": np.full(len(cloud), 300, "u2")})
        for points, color_qp, cause in (
            (cloud, 30, "codes color itself"),
            (cloud.without("blue"), None, "learns blue"),
            (wide, None, "red as one uint8"),
        ):
            with pytest.raises(pcc.PccError, match=cause):
                pcc.encode(points, model=model, reorder=True, color_qp=color_qp)


@pytest.mark.parametrize(
    "data", [("data=clouds", "data.crop_size=16"), ("data=lidar", "data.steps=[1,1.2]", "data.step=1")]
)
def test_training_reduces_color_error_of_plugin(tmp_path, data):
    (root := tmp_path / "clouds").mkdir()
    for radius in (10, 12):
        pcc.write(root / f"sphere{radius}.ply", create_colored_cloud(sphere(radius).astype("f4")))
    settings = "codec=color_autoencoder", *data, f"data.root='{root}'", *TINY_RUN, "optimizer.lr=0.02"
    errors = []
    for steps in (1, 150):
        coder = ModelCoder(train(tmp_path / f"run{steps}", *settings, f"trainer.max_steps={steps}"))
        decoded = coder.decode(coder.encode(create_colored_cloud(sphere(11))))
        assert list(decoded.attributes) == list(CHANNELS)
        errors.append(measure_color_error(decoded))
    assert errors[1] < 0.5 * errors[0]


def test_training_rejects_data_without_attributes(tmp_path):
    with pytest.raises(pcc.PccError, match="learns red, green, blue"):
        train(tmp_path, "codec=color_autoencoder", "data=shapes", *TINY_RUN)
