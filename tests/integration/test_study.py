import os
import shutil
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest

import pcc
from pcc.cli.main import main
from pcc.io.color import create_colored_cloud, get_rgb8
from pcc.subjective.stimuli import add_coded_color
from pcc.testing import sphere
from pcc.utils.csv_input import read_csv
from pcc.utils.tables import write_csv

SMALL_STUDY_OPTIONS = ("--size", "64", "--frames", "2", "--viewers", "4", "--metrics", "yuv")
CLOUDS = ("ball", "=$\\egg$")


def create_ball(radius):
    xyz = sphere(radius).astype(np.float32)
    return create_colored_cloud(xyz, (128 + 100 * np.sin(xyz / 4)).astype(np.uint8))


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    directory, rows = tmp_path_factory.mktemp("bench"), []
    for cloud, radius in zip(CLOUDS, (14, 18), strict=True):
        pcc.write(directory / f"{radius}.ply", reference := create_ball(radius))
        for step in (2, 4, 3):
            coarse = np.unique(np.rint(reference.xyz / step), axis=0) * step
            pcc.write(directory / f"{radius}-{step}.ply", coarse)
            rows.append(
                {"cloud": cloud, "codec": "grid", "rate": f"step {step}", "status": "measured"}
                | {"convention": "native", "settings": "{}", "points": len(reference), "grid_step": step}
                | {"bpp": 1 / step, "geometry_bpp": 1 / step, "attribute_bpp": 0}
                | pcc.compare(reference, coarse, metrics=["d1", "d2"])
                | {"source": f"{radius}.ply", "decoded": f"{radius}-{step}.ply"}
            )
    write_csv(directory / "results.csv", rows)
    return directory


@pytest.fixture(scope="module")
def prepared_study(bench, tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    assert main(["study", "prepare", str(bench), str(directory), *SMALL_STUDY_OPTIONS]) == 0
    return directory


@pytest.fixture
def voted_study(prepared_study, tmp_path):
    """Generate votes: each coarser step loses one grade, and the last viewer votes one grade lower."""
    directory = shutil.copytree(prepared_study, tmp_path / "study")
    rates = {row["stimulus"]: row["rate"] for row in read_csv(directory / "stimuli.csv", [])}
    sheet = read_csv(directory / "votes.csv", [])
    for row in sheet:
        row["vote"] = 6 - int(rates.get(row["stimulus"], "4")[-1:] or 1) - (row["viewer"] == "viewer04")
    write_csv(directory / "votes.csv", sheet)
    return directory


def read_first_frame(path):
    with av.open(str(path)) as video:
        return np.hsplit(next(video.decode(video=0)).to_ndarray(format="rgb24"), 2)


def run_correlate(cli, shared, *arguments):
    output = cli("study", "correlate", shared / "data/mos/icip2020.csv", *arguments)
    return [" ".join(line.split()[1:]) for line in output.splitlines()[1:]]


def test_prepare_playlists_follow_protocol(prepared_study):
    stimuli = {row["stimulus"]: row for row in read_csv(prepared_study / "stimuli.csv", [])}
    assert [row["content"] for row in stimuli.values() if row["codec"] == "reference"] == list(CLOUDS)
    sheet, sides, orders = read_csv(prepared_study / "votes.csv", []), [], set()
    for playlist in sorted(prepared_study.glob("playlists/*")):
        videos = [playlist.parent / line for line in playlist.read_text().splitlines() if line[0] != "#"]
        names, video_sides = zip(*(video.stem.split("-") for video in videos), strict=True)
        assert all(video.is_file() for video in videos)
        assert sorted(names[3:]) == sorted(stimuli)
        assert all(stimuli[a]["content"] != stimuli[b]["content"] for a, b in pairwise(names))
        listed = [row["stimulus"] for row in sheet if row["viewer"] == playlist.stem]
        assert listed == ["training"] * 3 + list(names[3:])
        sides += set(video_sides)
        orders.add(names)
    assert sorted(sides) == ["left", "left", "right", "right"]
    assert len(orders) == 4
    assert {row["vote"] for row in sheet} == {""}


def test_prepare_puts_reference_on_named_side(prepared_study):
    *coded, hidden = (row["stimulus"] for row in read_csv(prepared_study / "stimuli.csv", [])[:4])
    reference, duplicate = read_first_frame(prepared_study / f"videos/{hidden}-left.mp4")
    left, right = (
        read_first_frame(prepared_study / f"videos/{coded[0]}-{side}.mp4") for side in ("left", "right")
    )
    assert all(np.array_equal(reference, view) for view in (duplicate, left[0], right[1]))
    assert np.array_equal(left[1], right[0])
    assert not np.array_equal(left[1], reference)


def test_prepare_lowers_color_qp_along_curve_and_counts_its_bits(prepared_study):
    rows = read_csv(prepared_study / "stimuli.csv", [])[:3]
    assert [(row["rate"][-1], row["colour_qp"]) for row in rows] == [("4", "46"), ("3", "34"), ("2", "22")]
    for column in ("attribute_bpp", "y_psnr"):
        assert 0 < float(rows[0][column]) < float(rows[1][column]) < float(rows[2][column])
    for row in rows:
        assert float(row["bpp"]) == pytest.approx(float(row["geometry_bpp"]) + float(row["attribute_bpp"]))


@pytest.mark.parametrize("coder", ["pcc", "gpcc"])
def test_add_coded_color_preserves_point_order(coder):
    if coder == "gpcc" and not shutil.which(os.environ.get("PCC_TMC3", "tmc3")):
        pytest.skip("PCC_TMC3 does not name G-PCC's tmc3")
    reference = create_ball(14).select(slice(None, None, -1))
    reference.xyz = reference.xyz.astype(np.float64) * 0.01 - 7e5
    row = {"result": {"grid_step": 0.01}, "colour_qp": 10, "points": len(reference), "bpp": 1}
    cloud, coded_row = add_coded_color(row, pcc.PointCloud(reference.xyz), reference, coder)
    assert np.array_equal(cloud.xyz, reference.xyz)
    assert 0 < np.abs(get_rgb8(cloud).astype(int) - get_rgb8(reference)).mean() < 3
    assert coded_row["colour_coder"] == coder
    assert add_coded_color(row, reference, reference, coder)[1]["bpp"] == 1 < coded_row["bpp"]


def test_prepare_is_atomic_and_never_overwrites(cli, bench, voted_study, tmp_path):
    assert "votes.csv: it exists already" in cli(
        "study", "prepare", bench, voted_study, *SMALL_STUDY_OPTIONS, fails=True
    )
    assert "twice in a row" in cli("study", "prepare", bench, "new", "--clouds", "ball", fails=True)
    assert "no codec 'pcgc'" in cli("study", "prepare", bench, "new", "--codecs", "pcgc", fails=True)
    copy = shutil.copytree(bench, tmp_path / "bench")
    (copy / "18-2.ply").write_text("damaged")
    assert "18-2.ply" in cli("study", "prepare", copy, "new", *SMALL_STUDY_OPTIONS, fails=True)
    (copy / "18-2.ply").unlink()
    assert "save_decoded=true" in cli("study", "prepare", copy, "new", fails=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bench", "study"]


def test_prepare_excludes_training_cloud_from_test(cli, bench, tmp_path):
    copy = shutil.copytree(bench, tmp_path / "bench")
    rows = read_csv(copy / "results.csv", [])
    write_csv(copy / "results.csv", rows + [row | {"cloud": "spare"} for row in rows[:3]])
    cli("study", "prepare", copy, "new", *SMALL_STUDY_OPTIONS, "--training", "spare")
    tested = read_csv("new/stimuli.csv", [])
    training_videos = [
        line for line in Path("new/playlists/viewer01.m3u").read_text().split() if ".mp4" in line
    ][:3]
    assert {row["content"] for row in tested} == set(CLOUDS)
    assert all(Path("new/playlists", line).is_file() for line in training_videos)
    assert not any(row["stimulus"] in line for row in tested for line in training_videos)


@pytest.mark.slow
def test_analyze_writes_mos_plots_and_correlations(cli, voted_study):
    assert "32 votes on 8 stimuli" in cli("study", "analyse", voted_study)
    assert [float(row["mos"]) for row in read_csv(voted_study / "mos.csv", [])] == [
        1.75,
        2.75,
        3.75,
        4.75,
    ] * 2
    table = [row for row in read_csv(voted_study / "correlation.csv", []) if row["metric"] == "y_psnr"]
    assert {row["group"]: row["n"] for row in table} == {"": "6", "grid": "6"} | dict.fromkeys(CLOUDS, "3")
    assert float(table[0]["pcc"]) > 0.95
    assert (voted_study / "mos.png").read_bytes() != (voted_study / "mos-geometry.png").read_bytes()


@pytest.mark.slow
def test_analyze_accepts_spreadsheet_exports(cli, voted_study):
    cli("study", "analyse", voted_study)
    clean, lines = (voted_study / "mos.csv").read_text(), (voted_study / "votes.csv").read_text().splitlines()
    saved = [f"{line.upper().replace(',', ';')},0;" for line in lines[1:]]
    header = ["Viewing test;;;;", ";;;;", "Viewer;Trial; Stimulus;Vote;"]
    for name, part in (("a.csv", saved[:20]), ("b.csv", saved[20:])):
        Path(name).write_text("\n".join([*header, *part, ";;;;"]), "utf-8-sig", newline="\r\n")
    cli("study", "analyse", voted_study, "a.csv", "b.csv")
    assert (voted_study / "mos.csv").read_text() == clean


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("viewer01,9,{},4", "viewer01 voted twice"),
        ("late,9,{},45", "votes must be from 1 to 5"),
        ("late,9,{},good", "'good', not a number"),
        (",9,{},4", "names no viewer"),
        ("late,9,s0,4", "no stimulus 's0'"),
        ("late,9,{},4,5", "has 5 cells"),
    ],
)
def test_analyze_rejects_invalid_votes(cli, voted_study, line, cause):
    with (voted_study / "votes.csv").open("a") as file:
        file.write(line.format(read_csv(voted_study / "stimuli.csv", [])[0]["stimulus"]))
    message = cli("study", "analyse", voted_study, fails=True)
    assert cause in message
    assert "votes.csv" in message
    assert not (voted_study / "mos.csv").exists()


def test_analyze_rejects_blank_sheet(cli, prepared_study):
    assert "no stimulus has two votes" in cli("study", "analyse", prepared_study, fails=True)


def test_correlate_reproduces_quach_2021(cli, shared):
    metrics = "max_d1_mse max_d2_mse min_d1_psnr min_d2_psnr"
    protocol = "--fit pinned --hold-out pc_name --rmse normalised --outlier-width 2"
    assert run_correlate(cli, shared, *metrics.split(), *protocol.split()) == [
        "96 0.938 0.933 0.109 0.479",
        "96 0.946 0.943 0.100 0.469",
        "96 0.850 0.867 0.158 0.448",
        "96 0.900 0.898 0.129 0.500",
    ]


def test_correlate_free_fit_matches_independent_fit(cli, shared):
    result = run_correlate(
        cli, shared, "min_d1_psnr", "min_d2_psnr", "--rmse=plain", "--exclude", "codec_id=REF"
    )
    assert result == ["90 0.889 0.878 0.520 0.722", "90 0.918 0.916 0.451 0.678"]
