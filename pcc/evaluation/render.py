"""A z-buffer splat renderer for point clouds, which needs neither a display nor a GPU."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pcc.evaluation.camera import Camera, fit_camera
from pcc.geometry.search import compute_neighbor_distances
from pcc.jit import jit_no_alloc
from pcc.metrics import Comparison
from pcc.utils.threads import map_parallel

# Keyed by error in steps. Without green, blue to yellow would pass through the gray of zero error.
_ERROR_COLORS = {
    0: (205, 208, 214),
    1: (70, 140, 230),
    1.5: (60, 190, 110),
    2: (250, 200, 40),
    3: (220, 40, 40),
}
_ERROR_IMAGE_SIZE = 512
_MARGIN = 28
_load_font = lru_cache(ImageFont.load_default)
_NEIGHBOR_COUNT = 12
DEPTH_STEPS = 256  # per pixel width
_BACKGROUND_DEPTH = -(2**31)
_EMPTY_KEY = (_BACKGROUND_DEPTH << 32) + 2**32 - 1  # the key of the row -1


class Panel:
    """A splat renderer for one cloud, which can be drawn from many cameras.

    Args:
        xyz: (N, 3) finite coordinates.
        colors: (N, 3) uint8 RGB, or None for gray.
        shaded: Darken occluded pixels to show the shape. A cloud without color is always shaded.
        radius: The splat radius, in the cloud's units. The default closes the gaps between points.
        background: The gray level of empty pixels.
    """

    def __init__(
        self,
        xyz: np.ndarray,
        colors: np.ndarray | None = None,
        *,
        shaded: bool = False,
        radius: float | None = None,
        background: int = 255,
    ) -> None:
        self.origin = np.median(xyz[:: len(xyz) // 1000 + 1], axis=0).astype(np.float64)
        # float32 cannot resolve georeferenced coordinates unless they are centered first.
        self.xyz = np.ascontiguousarray(xyz - self.origin, np.float32)
        self.shaded = shaded or colors is None
        self.radius = estimate_splat_radius(self.xyz) if radius is None else radius
        self.palette = np.full((len(xyz) + 1, 3), background, np.uint8)
        self.palette[:-1] = _ERROR_COLORS[0] if colors is None else colors

    def rasterize_points(self, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        """Return two (H, W) buffers for `camera`: each pixel's point row, or -1, and its depth.

        The depth is in DEPTH_STEPS per pixel width, and increases towards the viewer.
        """
        radius = self._compute_pixel_radius(camera)
        border = 2 * math.ceil(radius) + 2  # a disc that touches the image fits inside the padded buffer
        height, width = camera.height + 2 * border, camera.width + 2 * border
        matrix = camera.scale * camera.compute_rotation() * [[1], [-1], [1]]
        shift = matrix @ (self.origin - camera.center) + (width / 2, height / 2, 0)
        keys, kernels = np.full((height, width), _EMPTY_KEY), _build_splat_kernels(radius, width)
        _splat_points(self.xyz, np.column_stack([matrix, shift]), kernels, border // 2, width, keys.ravel())
        key_halves = keys.astype("<i8", copy=False).view("<i4")[border:-border, 2 * border : -2 * border]
        return key_halves[:, ::2], key_halves[:, 1::2]

    def draw(self, camera: Camera) -> np.ndarray:
        """Return the (H, W, 3) uint8 image that `camera` sees."""
        rows, depths = self.rasterize_points(camera)
        pixels = self.palette.take(rows, axis=0)
        if self.shaded:
            _shade_pixels(pixels, depths, math.ceil(2 * self._compute_pixel_radius(camera)))
        return pixels

    def _compute_pixel_radius(self, camera: Camera) -> float:
        """A disc with a radius below 0.71 could miss every pixel center."""
        return float(np.clip(self.radius * camera.scale, 0.71, max(camera.width, camera.height) / 20))


def estimate_splat_radius(xyz: np.ndarray) -> float:
    """Return one radius for the (N, 3) `xyz` that closes the gaps between points but leaves holes open."""
    if len(xyz) <= _NEIGHBOR_COUNT:
        return 0.0
    sample = np.random.default_rng(0).integers(len(xyz), size=4000)
    # A query among many duplicates visits all of them, so each distinct position is queried once.
    queries, inverse = np.unique(xyz[sample], axis=0, return_inverse=True)
    distances = compute_neighbor_distances(queries, xyz, _NEIGHBOR_COUNT + 1)
    return 0.55 * float(np.quantile(distances[inverse], 0.8))


@lru_cache(8)
def _build_splat_kernels(radius: float, width: int) -> np.ndarray:
    """Return (P, P, T, 2): for each subpixel position, T pixel offsets and their depth key decrements.

    Splats are paraboloids, so where they overlap a pixel goes to the nearest center and the texture stays
    sharp. Every kernel is padded to T taps by repetition, because a variable-length loop is three times
    slower.
    """
    phase_count, half_width = math.ceil(12 / radius), math.ceil(radius)
    offset_y, offset_x = np.mgrid[-half_width : half_width + 1, -half_width : half_width + 1].reshape(2, -1)
    subpixel_offsets = (np.arange(phase_count)[:, None] + 0.5) / phase_count - 0.5
    squared_distances = (offset_y - subpixel_offsets)[:, None] ** 2 + (offset_x - subpixel_offsets) ** 2
    taps = squared_distances.argsort()[..., : (squared_distances <= radius**2).sum(axis=2).max()]
    taps = np.where(np.take_along_axis(squared_distances, taps, 2) <= radius**2, taps, taps[..., :1])
    depth_offsets = (np.take_along_axis(squared_distances, taps, 2) * DEPTH_STEPS / radius).astype(np.int64)
    return np.stack([(offset_y * width + offset_x)[taps], depth_offsets << 32], axis=-1)


@jit_no_alloc
def _splat_points(
    xyz: np.ndarray, matrix: np.ndarray, kernels: np.ndarray, border: int, width: int, keys: np.ndarray
) -> None:
    """A key holds the depth above the point's row, so that one maximum performs the depth test."""
    (a, b, c, d), (e, f, g, h), (i, j, k, m) = matrix[0], matrix[1], matrix[2]
    height, phase_count = len(keys) // width, len(kernels)
    for row in range(len(xyz)):
        x, y, z = xyz[row, 0], xyz[row, 1], xyz[row, 2]
        image_x, image_y = a * x + b * y + c * z + d, e * x + f * y + g * z + h
        if not (border <= image_x < width - border and border <= image_y < height - border):
            continue
        depth = min(max((i * x + j * y + k * z + m) * DEPTH_STEPS, -1e9), 1e9)
        key, pixel_x, pixel_y = (int(depth) << 32) + row, int(image_x), int(image_y)
        kernel = kernels[
            np.uint32((image_y - pixel_y) * phase_count), np.uint32((image_x - pixel_x) * phase_count)
        ]
        for tap in range(len(kernel)):
            pixel = np.uint64(pixel_y * width + pixel_x + kernel[tap, 0])
            keys[pixel] = max(keys[pixel], key - kernel[tap, 1])


@jit_no_alloc
def _shade_pixels(pixels: np.ndarray, depths: np.ndarray, radius: int) -> None:
    """Darken the pixels that lie behind their neighbors, which shows the shape without normals."""
    height, width = depths.shape
    for pixel_y in range(height):
        for pixel_x in range(width):
            depth = depths[pixel_y, pixel_x]
            if depth == _BACKGROUND_DEPTH:
                continue
            occlusion = 0.0
            for neighbor_y in range(max(pixel_y - radius, 0), min(pixel_y + radius + 1, height), radius):
                for neighbor_x in range(max(pixel_x - radius, 0), min(pixel_x + radius + 1, width), radius):
                    occlusion += max(np.int64(depths[neighbor_y, neighbor_x]) - depth, 0)
            brightness = 0.35 + 0.65 * math.exp(-occlusion / (10 * radius * DEPTH_STEPS))
            for channel in range(3):
                pixels[pixel_y, pixel_x, channel] *= brightness


def draw_panels(panels: Sequence[Panel], camera: Camera) -> list[np.ndarray]:
    """Return the (H, W, 3) uint8 image of each of `panels` from `camera`, drawn in parallel."""
    return map_parallel(Panel.draw, panels, [camera] * len(panels))


def picture(
    panels: Sequence[Panel], camera: Camera, titles: Sequence[str] = (), step: float | None = None
) -> Image.Image:
    """Render panels side by side in one image.

    Args:
        panels: The clouds to draw.
        camera: The camera, which all panels share.
        titles: A title for each panel, or none.
        step: If given, the legend of `map_errors_to_colors` for this step is drawn below.
    """
    views = np.hstack(draw_panels(panels, camera))
    top, bottom = _MARGIN * bool(titles), _MARGIN * (step is not None)
    image = Image.fromarray(np.pad(views, ((top, bottom), (0, 0), (0, 0)), constant_values=255))
    draw = ImageDraw.Draw(image)
    for index, title in enumerate(title.replace("\n", " ") for title in titles):
        size = min(15, 15 * 0.92 * camera.width / draw.textlength(f" {title}", _load_font(15)))
        draw.text(
            ((index + 0.5) * camera.width, _MARGIN / 2),
            title,
            "black",
            anchor="mm",
            font=_load_font(max(size, 1)),
        )
    for index in range(4 if step else 0):
        left, middle = image.width / 2 + min(90, image.width / 4) * (index - 1.9), image.height - _MARGIN / 2
        draw.rectangle((left, middle - 7, left + 22, middle + 7), _ERROR_COLORS[index])
        label = f"{index * (step or 0):.3g}" + "+" * (index == 3)
        draw.text((left + 28, middle), label, "black", anchor="lm", font=_load_font(14))
    return image


def map_errors_to_colors(squared_errors: np.ndarray, step: float) -> np.ndarray:
    """Return (N, 3) uint8 RGB: gray for no error, and blue, yellow and red at 1, 2 and 3 times `step`."""
    steps = np.sqrt(squared_errors) / step
    channels = [
        np.interp(steps, list(_ERROR_COLORS), channel)
        for channel in zip(*_ERROR_COLORS.values(), strict=True)
    ]
    return np.column_stack(channels).astype(np.uint8)


def render_error_image(comparison: Comparison, step: float) -> Image.Image:
    """Render both clouds of `comparison`, each colored by its distance to the other in units of `step`."""
    panels = [
        Panel(surface.xyz, map_errors_to_colors(errors, step), shaded=True)
        for surface, errors in zip((comparison.reference, comparison.decoded), comparison.d1, strict=True)
    ]
    camera = replace(
        fit_camera(comparison.reference.xyz, _ERROR_IMAGE_SIZE),
        width=_ERROR_IMAGE_SIZE,
        height=_ERROR_IMAGE_SIZE,
    )
    return picture(panels, camera, ("reference: distance to decoded", "decoded: distance to reference"), step)
