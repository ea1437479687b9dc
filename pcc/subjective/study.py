"""Preparation of a double-stimulus impairment test, following Prazeres et al., APCCPA 2022."""

import random
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from pcc.errors import PccError, prefix_errors
from pcc.evaluation.camera import Camera, fit_camera
from pcc.evaluation.render import Panel, draw_panels
from pcc.evaluation.results import Row
from pcc.geometry.grid import is_integral
from pcc.io.color import create_colored_cloud, get_rgb8
from pcc.metrics import COLOR_METRICS, Surface, compare
from pcc.subjective.playlists import select_training_trials, shuffle_stimuli
from pcc.subjective.stimuli import REFERENCE, add_coded_color, create_color_codec
from pcc.subjective.votes import TRAINING
from pcc.utils.paths import create_directory, protect_outputs, remove_output, write_atomically
from pcc.utils.tables import write_csv
from pcc.visualization.clouds import read_visible_points
from pcc.visualization.video import open_video_writer, render_turntable

_SIDES = ("left", "right")  # of the reference
_BACKGROUND = 128


@dataclass(frozen=True)
class Study:
    """The settings of a subjective test.

    Attributes:
        viewers: The number of playlists.
        training_content: A cloud that is used only in the training trials.
        seed: The seed of the trial orders.
        color_codec: The codec for the color of geometry-only results, "pcc" or "gpcc".
        metrics: The metrics to compute on each displayed cloud.
        columns: The column names of the reference files, for a format that does not store them.
        view: Keyword arguments of `fit_camera`.
        frames: The frame count of each video.
        lossless: Whether the videos are lossless.
    """

    viewers: int
    training_content: str | None
    seed: int
    color_codec: str
    metrics: Sequence[str]
    columns: str | None
    view: dict[str, Any]
    frames: int
    lossless: bool

    def prepare(self, stimuli: Sequence[Row], output_directory: Path, force: bool = False) -> None:
        """Write the playlists, the vote sheet, the videos and stimuli.csv, either all or none.

        Args:
            stimuli: The rows from `plan_stimuli`.
            output_directory: The study's directory.
            force: Replace existing files that differ, such as a vote sheet that holds votes.
        """
        with protect_outputs(force):
            for name in ("playlists", "videos"):
                create_directory(output_directory / name)
            used_names = self._write_playlists(stimuli, output_directory)  # first, to fail early
            rows = [row for row in stimuli if row["stimulus"] in used_names]
            rendered_rows = [
                row
                for content, group in groupby(rows, lambda row: row["content"])
                for row in self._render_content(content, list(group), output_directory / "videos")
                if content != self.training_content
            ]
            write_csv(output_directory / "stimuli.csv", rendered_rows)

    def _write_playlists(self, stimuli: Sequence[Row], output_directory: Path) -> set[str]:
        """Write the playlists and the blank vote sheet. Return the names of the stimuli that they use."""
        training_stimuli = [row for row in stimuli if row["content"] == self.training_content]
        test_stimuli = [row for row in stimuli if row["content"] != self.training_content]
        if self.training_content and not (training_stimuli and test_stimuli):
            contents = ", ".join(dict.fromkeys(row["content"] for row in stimuli))
            raise PccError(f"the training cloud must be one of several, and there are: {contents}")
        rng, vote_rows, used_names = random.Random(self.seed), [], set()
        stale_playlists = set(output_directory.glob("playlists/viewer*.m3u"))
        for index in range(self.viewers):
            viewer, side, order = (
                f"viewer{index + 1:02}",
                _SIDES[index % 2],
                shuffle_stimuli(test_stimuli, rng),
            )
            training_trials, lines = (
                select_training_trials(training_stimuli or test_stimuli, order[0], rng),
                ["#EXTM3U"],
            )
            for trial, row in enumerate(training_trials + order, 1):
                name = TRAINING if trial <= len(training_trials) else row["stimulus"]
                vote_rows.append({"viewer": viewer, "trial": trial, "stimulus": name, "vote": ""})
                lines += [f"#EXTINF:-1,Trial {trial}", f"../videos/{row['stimulus']}-{side}.mp4"]
                used_names.add(row["stimulus"])
            with write_atomically(
                playlist := output_directory / "playlists" / f"{viewer}.m3u"
            ) as temporary_path:
                temporary_path.write_text("\n".join(lines) + "\n")
            stale_playlists.discard(playlist)
        for playlist in stale_playlists:
            remove_output(playlist)
        write_csv(output_directory / "votes.csv", vote_rows)
        return used_names

    def _render_content(self, content: str, stimuli: list[Row], video_directory: Path) -> list[Row]:
        source = read_visible_points(stimuli[0]["result"]["source"], self.columns)
        camera, colors = fit_camera(source, **self.view, turning=True), get_rgb8(source)
        reference, rows = create_colored_cloud(source.xyz, colors), []
        surface, reference_panel = Surface(reference), Panel(source.xyz, colors, background=_BACKGROUND)
        metrics = [name for name in self.metrics if colors is not None or name not in COLOR_METRICS]
        lossless_columns = {}
        if colors is not None and is_integral(source.xyz):
            stream = create_color_codec(self.color_codec, None).encode(reference)
            lossless_columns = {
                "lossless_coder": self.color_codec,
                "lossless_bpp": 8 * len(stream) / len(reference),
            }
        for row in tqdm(stimuli, content, unit="pair", disable=None):
            panel, result = reference_panel, row["result"]
            if row["codec"] != REFERENCE:
                with prefix_errors(result["decoded"]):
                    cloud, row = add_coded_color(
                        row, read_visible_points(result["decoded"]), reference, self.color_codec
                    )
                    row |= compare(surface, cloud, peak=row["peak"], metrics=metrics) if metrics else {}
                panel = Panel(cloud.xyz, get_rgb8(cloud), background=_BACKGROUND)
            self._render_videos([reference_panel, panel], camera, video_directory / row["stimulus"])
            rows.append({name: value for name, value in row.items() if name != "result"} | lossless_columns)
        return rows

    def _render_videos(self, pair: list[Panel], camera: Camera, stem: Path) -> None:
        with ExitStack() as stack:
            writers = [
                stack.enter_context(open_video_writer(Path(f"{stem}-{side}.mp4"), self.lossless))
                for side in _SIDES
            ]
            for view in render_turntable(camera, self.frames):
                images = draw_panels(pair, view)
                for write_frame, order in zip(writers, (images, images[::-1]), strict=True):
                    write_frame(np.hstack(order))
