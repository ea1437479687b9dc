"""Six classes of procedural shapes, with random parts and proportions, and z as the vertical axis."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.random import Generator
from trimesh import Trimesh, creation, util

from pcc.geometry.rasterize import Mesh

Parts = Iterator[Trimesh]


def generate_mesh(class_name: str, rng: Generator) -> Mesh:
    """Return a random shape of `class_name`, a key of CLASSES."""
    mesh: Any = util.concatenate(list(CLASSES[class_name](rng)))
    return Mesh(np.array(mesh.vertices) * rng.uniform(0.9, 1.1, 3), np.array(mesh.faces, np.int64))


def _generate_aeroplane(rng: Generator) -> Parts:
    body, span, chord, sweep = rng.uniform([0.07, 0.7, 0.1, 0], [0.16, 1.2, 0.22, 0.5])
    yield _create_ellipsoid([0, 0, 0], [1, body, body])
    yield _create_ellipsoid([-0.85, 0, 0.15], [0.12, 0.02, rng.uniform(0.15, 0.3)])
    for offset, size in ((rng.uniform(-0.1, 0.35), 1), (-0.8, rng.uniform(0.25, 0.45))):
        wing = _create_ellipsoid([0, 0, 0], [chord * np.sqrt(size), span * size, 0.025])
        wing.vertices[:, 0] += offset - sweep * np.abs(wing.vertices[:, 1])
        yield wing
    for y, side in product([0.3, 0.55][: rng.integers(3)], (-1, 1)):
        yield _create_ellipsoid([0.25 - sweep * y, side * y * span, -0.07], [0.14, 0.05, 0.05])


def _generate_animal(rng: Generator) -> Parts:
    girth, leg_length, limb, head = rng.uniform([0.16, 0.35, 0.04, 0.12], [0.32, 0.8, 0.08, 0.22])
    yield _create_ellipsoid([0, 0, 0], [0.6, girth, girth * rng.uniform(1, 1.2)])
    for x, y in product((-0.38, 0.38), (-0.5 * girth, 0.5 * girth)):
        yield _create_cylinder([x, y, 0], [x + rng.uniform(-0.15, 0.15), y, -leg_length], limb)
    face = rng.uniform([0.6, -0.15, 0], [0.85, 0.15, 0.6])
    yield _create_cylinder([0.4, 0, 0], face, 0.5 * head)
    yield _create_ellipsoid(face, [1.3 * head, 0.7 * head, 0.7 * head])
    yield _create_cylinder([-0.55, 0, 0], rng.uniform([-1, -0.1, -0.3], [-0.7, 0.1, 0.3]), 0.025)


def _generate_chair(rng: Generator) -> Parts:
    width, leg_length, back, thickness = rng.uniform([0.4, 0.7, 0.7, 0.03], [0.6, 1.1, 1.3, 0.08])
    yield _create_box([0, 0, 0], [0.5, width, thickness])
    yield from _generate_legs(rng, 0.45, width - 0.05, leg_length)
    panel = rng.choice([0.25, 0.5, 1]) * back / 2
    yield _create_box([-0.47, 0, back - panel], [thickness, width, panel])
    for y in np.linspace(0.04 - width, width - 0.04, rng.integers(2, 6)):
        yield _create_cylinder([-0.47, y, 0], [-0.47, y, back], 0.03)
    for y in (-width, width) if rng.random() < 0.35 else ():
        yield _create_box([0, y, 0.4], [0.45, 0.05, 0.025])
        yield _create_cylinder([0.4, y, 0], [0.4, y, 0.4], 0.03)


def _generate_lamp(rng: Generator) -> Parts:
    stem, foot, rim, shade, taper = rng.uniform([0.6, 0.15, 0.25, 0.25, 0.3], [1.6, 0.35, 0.5, 0.55, 1])
    top = np.array([rng.choice([0, rng.uniform(0.1, 0.4)]), 0, stem])
    yield _create_cylinder([0, 0, 0], [0, 0, 0.05], foot)
    yield _create_cylinder([0, 0, 0], top + np.array([0, 0, shade / 2]), rng.uniform(0.02, 0.06))
    yield creation.revolve([[rim, 0], [rim * taper, shade]]).apply_translation(top)


def _generate_mug(rng: Generator) -> Parts:
    height, foot, belly, handle = rng.uniform([0.7, 0.3, 0.42, 0.2], [1.5, 0.5, 0.58, 0.33])
    yield creation.revolve([[0, 0], [foot, 0], [belly, height / 2], [0.5, height]])
    angles = np.linspace(0, np.pi, 8)
    arc = np.stack(
        [0.42 + 1.3 * handle * np.sin(angles), 0 * angles, height / 2 + handle * np.cos(angles)], 1
    )
    for side, index in product((1, -1)[: rng.choice([1, 1, 2])], range(len(arc) - 1)):
        yield _create_cylinder(arc[index] * [side, 1, 1], arc[index + 1] * [side, 1, 1], 0.05)


def _generate_table(rng: Generator) -> Parts:
    length, leg_length, thickness = rng.uniform([0.5, 0.5, 0.015], [1.1, 1, 0.05])
    is_round = rng.random() < 0.3
    top = _create_cylinder([0, 0, -1], [0, 0, 1], 1.15) if is_round else _create_box([0, 0, 0], [1, 1, 1])
    yield top.apply_scale([length, 0.5, thickness])
    yield from _generate_legs(rng, 0.8 * length, 0.4, leg_length)
    if rng.random() < 0.2:
        yield _create_box([0, 0, -0.6 * leg_length], [0.8 * length, 0.4, 0.015])


CLASSES = {
    "aeroplane": _generate_aeroplane,
    "animal": _generate_animal,
    "chair": _generate_chair,
    "lamp": _generate_lamp,
    "mug": _generate_mug,
    "table": _generate_table,
}


def _generate_legs(rng: Generator, x: float, y: float, height: float) -> Parts:
    """Yield four legs or a pedestal."""
    radius, splay = rng.uniform([0.025, 1], [0.06, 1.25])
    if pedestal := rng.random() < 0.25:
        yield _create_cylinder([0, 0, 0], [0, 0, -0.9 * height], 1.5 * radius)
    for a, b in product((-x, x), (-y, y)):
        yield _create_cylinder(
            [0, 0, -0.9 * height] if pedestal else [a, b, 0], [splay * a, splay * b, -height], radius
        )


def _create_box(center: Any, half_sides: Any) -> Trimesh:
    return creation.box(2 * np.array(half_sides)).apply_translation(center)


def _create_ellipsoid(center: Any, radii: Any) -> Trimesh:
    return Trimesh(_UNIT_SPHERE.vertices * radii + center, _UNIT_SPHERE.faces, process=False)


def _create_cylinder(start: Any, end: Any, radius: float) -> Trimesh:
    return creation.cylinder(radius, segment=[start, end], sections=24)


_UNIT_SPHERE = creation.icosphere(3)
