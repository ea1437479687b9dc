"""Random access: the bounds that the encoder indexes, and the part of a stream that the decoder returns."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from pcc.attributes.layout import AttributeLayout, find_color_channels
from pcc.bitstream.container import ATTRIBUTE_PREFIX, Stream
from pcc.bitstream.primitives import ByteReader
from pcc.bitstream.tile_index import Bounds
from pcc.cloud import SOURCE_TEXT_SUFFIX, Names, PointCloud, parse_names
from pcc.codecs.base import Sections
from pcc.codecs.causal_octree.codec import CausalOctree
from pcc.errors import PccError
from pcc.pipeline.config import EncoderConfig


def compute_tile_bounds(cloud: PointCloud, tile: Stream, config: EncoderConfig) -> Bounds:
    """Return a box in the common frame around the points that `tile`, a stream of `cloud`, decodes to."""
    xyz = cloud.apply_poses().xyz
    if not config.is_geometry_lossy or "coordinate_mapping" in tile.sections:
        margin = 2 * (config.max_error or 0)
    elif tile.codec == CausalOctree.name:  # a predicted voxel lies in a coded node
        margin = tile.step * (2 ** CausalOctree.read_lossy_level_count(tile.sections) + 1)
    elif config.loaded_model and config.loaded_model.codec.exact and config.bpp is None:
        margin = tile.step
    else:  # a learned decoder may put a point anywhere
        margin = math.inf
    return (
        *(float(np.fmin.reduce(values)) - margin for values in xyz.T),
        *(float(np.fmax.reduce(values)) + margin for values in xyz.T),
    )


@dataclass(frozen=True)
class Selection:
    """The part of a stream to decode. None selects everything."""

    bounds: Bounds | None = None
    attributes: tuple[str, ...] | None = None

    @classmethod
    def parse(cls, bounds: str | Iterable[float] | None, attributes: Names | None) -> Self:
        """Validate the arguments `bounds` and `attributes` of `pcc.decode`."""
        names = None if attributes is None else tuple(parse_names(attributes))
        if bounds is None:
            return cls(None, names)
        try:
            values = np.array(bounds.split(",") if isinstance(bounds, str) else bounds, np.float64).ravel()
        except (TypeError, ValueError):
            values = np.empty(0)
        if len(values) != 6 or not (values[:3] <= values[3:]).all():
            raise PccError(
                "bounds (--bounds) must be the six numbers XMIN,YMIN,ZMIN,XMAX,YMAX,ZMAX, "
                f"with no minimum above its maximum, not {bounds!r}"
            )
        return cls(tuple(values.tolist()), names)

    def mask_points(self, cloud: PointCloud) -> np.ndarray | slice:
        """Return the rows of `cloud` inside the bounds or on them, in the common frame and in float64."""
        if self.bounds is None:
            return slice(None)
        xyz = cloud.apply_poses().xyz
        with np.errstate(invalid="ignore"):  # signaling NaNs
            return ((xyz >= np.array(self.bounds[:3])) & (xyz <= np.array(self.bounds[3:]))).all(axis=1)

    def select_names(self, sections: Sections) -> list[str]:
        """Return the attributes to output from a tile with `sections`, each with its source text."""
        names = [
            name.removeprefix(ATTRIBUTE_PREFIX) for name in sections if name.startswith(ATTRIBUTE_PREFIX)
        ]
        if self.attributes is None:
            return names
        if unknown_names := [name for name in self.attributes if name not in names]:
            raise PccError(
                f"there is no attribute {unknown_names[0]!r}; the stream has {', '.join(names) or 'none'}"
            )
        owners = {*self.attributes, "x", "y", "z"}
        return [
            name
            for name in names
            if name in self.attributes
            or (
                name.endswith(SOURCE_TEXT_SUFFIX)
                and not owners.isdisjoint(
                    (column := name.removesuffix(SOURCE_TEXT_SUFFIX), column.split("[")[0])
                )
            )
        ]


def prune_attribute_sections(
    sections: Sections, names: Collection[str], coded_names: Collection[str]
) -> Sections:
    """Omit the attributes that `names` do not depend on. Each is context for those that are decoded after it.

    Args:
        sections: The sections of one tile.
        names: The attributes that are needed.
        coded_names: The attributes that the geometry method has decoded.
    """
    layouts = [
        AttributeLayout.from_reader(name, ByteReader(section))
        for section_name, section in sections.items()
        if (name := section_name.removeprefix(ATTRIBUTE_PREFIX)) != section_name and name not in coded_names
    ]
    color_names = {name for name, _ in find_color_channels(layouts)}
    # The other channels of an attribute with color, such as alpha, are decoded in section order.
    indices = [
        index
        for index, layout in enumerate(layouts)
        if layout.name in names or (layout.name in color_names and layout.channel_count > 3)
    ]
    needs_any = any(layout.name in names for layout in layouts)
    omitted = {
        ATTRIBUTE_PREFIX + layout.name
        for index, layout in enumerate(layouts)
        if not needs_any or (index > indices[-1] and layout.name not in color_names)
    }
    return {name: section for name, section in sections.items() if name not in omitted}
