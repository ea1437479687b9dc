"""Turntable videos, as H.264 in MP4."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from tqdm import trange

from pcc.errors import PccError, require_extra
from pcc.evaluation.camera import Camera
from pcc.utils.paths import write_atomically

with require_extra("viewing"):
    import av

_FRAME_RATE = 30


def render_turntable(camera: Camera, frame_count: int) -> Iterator[Camera]:
    """Yield `camera` at `frame_count` equally spaced azimuths of one full rotation."""
    for frame in trange(frame_count, unit="frame", leave=False, disable=None):
        yield camera.rotate_about_up_axis(360 * frame / frame_count)


@contextmanager
def open_video_writer(path: Path, lossless: bool) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends an (H, W, 3) uint8 frame to a video.

    Args:
        path: The output file, which is written atomically.
        lossless: Use lossless RGB H.264, which browsers cannot play.
    """
    with (
        write_atomically(path) as temporary_path,
        av.open(str(temporary_path), "w", "mp4", options={"movflags": "faststart"}) as container,
    ):
        if lossless:
            stream = container.add_stream("libx264rgb", _FRAME_RATE, {"qp": "0", "preset": "ultrafast"})
        else:
            stream = container.add_stream("libx264", _FRAME_RATE, {"crf": "16", "preset": "veryfast"})
            stream.cctx.colorspace = 6  # BT.601, as frames are converted; HD players assume BT.709
        stream.cctx.pix_fmt = "rgb24" if lossless else "yuv420p"

        def write_frame(pixels: np.ndarray) -> None:
            if not stream.cctx.is_open:
                stream.cctx.height, stream.cctx.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))

        try:
            yield write_frame
            container.mux(stream.encode())
        except av.FFmpegError as error:
            raise PccError(f"the video cannot be written: {error.strerror}") from error
