import av
import numpy as np
import pytest
from PIL import Image

import pcc
from pcc.evaluation.camera import fit_camera
from pcc.evaluation.render import Panel
from pcc.io.color import create_colored_cloud
from pcc.utils.csv_input import read_csv
from tests.helpers.ball import BALL, BALL_COLORS, HOLE_MASK


def read_pixels(path):
    return np.asarray(Image.open(path))


def read_auc_scores(directory):
    return {
        (row["per"], row["map"]): float(row["auc"]) for row in read_csv(f"{directory}/map-scores.csv", [])
    }


@pytest.fixture
def cloud_files(tmp_path):
    reference = create_colored_cloud(BALL, BALL_COLORS)
    pcc.write(
        tmp_path / "ref.ply", pcc.PointCloud(BALL, reference.attributes | {"hole": HOLE_MASK.astype("u1")})
    )
    pcc.write(tmp_path / "cut.ply", reference.select(~HOLE_MASK))
    pcc.write(tmp_path / "bare.ply", BALL)


def test_render_transfers_reference_color(cli, cloud_files):
    cli("render", "ref.ply", "bare.ply", "out.png", "--size", 128)
    left, right = np.hsplit(read_pixels("out.png")[28:], 2)
    assert np.array_equal(left, right)
    assert np.ptp(left, axis=2).max() > 100
    cli("render", "ref.ply", "bare.ply", "out.png", "--size", 128, "--colour", "none", "--force")
    assert np.ptp(read_pixels("out.png"), axis=2).max() < 12


@pytest.mark.parametrize(("options", "tolerance"), [(["--lossless"], 0), ([], 8)])
def test_render_video_makes_one_rotation(cli, cloud_files, options, tolerance):
    cli("render", "ref.ply", "turn.mp4", "--size", 128, "--frames", 4, *options)
    with av.open("turn.mp4") as video:
        assert video.streams.video[0].average_rate == 30
        frames = [frame.to_ndarray(format="rgb24").astype(int) for frame in video.decode(video=0)]
    panel, camera = Panel(BALL, BALL_COLORS), fit_camera(BALL, 128, turning=True)
    for frame, degrees in zip(frames, (0, 90, 180, 270), strict=True):
        assert np.abs(frame - panel.draw(camera.rotate_about_up_axis(degrees))).mean() <= tolerance


def test_render_orients_depth_image_with_missing_returns(cli):
    rows, columns = np.divmod(np.arange(1200), 40)
    xyz = np.column_stack([columns / 40, rows / 40, np.full(1200, 2)]).astype(np.float32)
    xyz[::7] = np.nan
    pcc.write("scan.pcd", pcc.PointCloud(xyz, metadata={"shape": [30, 40]}))
    assert "--up=-y" in cli("render", "scan.pcd", "scan.png", "--size", 64)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("render ref.ply cut.ply", "cut.ply: the output comes last"),
        ("render missing.ply out.png", "missing.ply"),
        ("render ref.ply out.png --colour error", "needs a reference and a decoded"),
        ("render bare.ply ref.ply out.png --colour reference", "no color"),
        ("render ref.ply out.png --size 100000", "size must be from"),
        ("render ref.ply out.mp4 --zoom nan", "zoom"),
        ("render ref.ply out.png --up w", "up must be one of"),
        ("maps ref.ply cut.ply out --mask-attribute holes", "ref.ply: it has no attribute 'holes'"),
        ("maps ref.ply cut.ply out --size 64 --mask bare.ply", "bare.ply"),
    ],
)
def test_commands_reject_invalid_arguments_without_output(cli, cloud_files, tmp_path, arguments, cause):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert cause in cli(*arguments.split(), fails=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.slow
def test_maps_locate_holes(cli, cloud_files):
    cli("maps", "ref.ply", "cut.ply", "out", "--size", 200, "--mask-attribute", "hole")
    scores = read_auc_scores("out")
    assert scores["point", "distance"] > 0.99
    assert min(scores["pixel", name] for name in ("difference", "ssim", "ms_ssim", "depth")) > 0.9
    assert np.array_equal(pcc.read("out/reference-map.ply").attributes["distance"] > 0, HOLE_MASK)


@pytest.mark.slow
def test_maps_threshold_masks_at_agreement(cli, cloud_files, tmp_path):
    command = ("maps", "ref.ply", "cut.ply", "out", "--size", 100)
    cli(*command)
    hole_pixels = np.load("out/maps.npz")["depth"] > 0.9
    for name, mask in (
        ("a.png", hole_pixels),
        ("b.png", hole_pixels),
        ("c.png", np.roll(hole_pixels, 25, axis=1)),
    ):
        Image.fromarray(mask).save(name)
    cli(*command, "--mask", "a.png", "b.png", "c.png")
    assert read_auc_scores("out")["pixel", "depth"] == pytest.approx(1)
    cli(*command, "--mask", "a.png", "b.png", "c.png", "--agreement", 0.25, "--force")
    assert read_auc_scores("out")["pixel", "depth"] < 0.85
    assert "overwrite the input" in cli(*command, "--mask", "out/depth.png", fails=True)
    assert "a.png: the mask must have the size" in cli(*command, "--size", 64, "--mask", "a.png", fails=True)
    assert "pass --force to delete it" in cli(*command, fails=True)
    cli(*command, "--force")
    assert not (tmp_path / "out/map-scores.csv").exists()
