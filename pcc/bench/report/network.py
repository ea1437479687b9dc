"""Draws a block diagram of a network from its recorded layers, so a plugin needs no code for it."""

from collections import defaultdict
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

_MAX_BLOCK_COUNT = 14
_COLUMN_COUNT = 7
_ENDPOINT_LABELS = {"encode": ("cloud", "stream"), "decode": ("stream", "cloud")}
Layer = tuple[str, int, int]  # dotted name, parameters, MACs


def draw_network(title: str, record: dict[str, Any]) -> Figure | None:
    """Draw the blocks in the order of their first call, shaded by MACs. Return None if no layer ran.

    Args:
        title: The name of the curve.
        record: The model's record.json.
    """
    phases = {phase: _group_layers(layers) for phase, layers in record["layers"].items() if layers}
    if not phases:
        return None
    heights = [(len(blocks) + 1) // _COLUMN_COUNT + 1 for blocks in phases.values()]
    figure = Figure((12, 0.5 + 0.95 * sum(heights) + 0.3 * len(phases)), layout="constrained")
    figure.suptitle(f"{title}: layers in execution order; darker blocks have more MACs")
    grid = figure.subplots(len(phases), squeeze=False, height_ratios=heights)[:, 0]
    for axes, height, (phase, blocks) in zip(grid, heights, phases.items(), strict=True):
        axes.set(xlim=(-0.5, _COLUMN_COUNT - 0.5), ylim=(height - 0.5, -0.5))
        axes.set_title(phase.capitalize(), loc="left", fontweight="bold")
        axes.set_axis_off()
        first, last = _ENDPOINT_LABELS[phase]
        _draw_chain(axes, [(first, "white"), *_build_boxes(blocks, record["points"]), (last, "white")])
    return figure


def _group_layers(layers: list[Layer]) -> dict[str, list[Layer]]:
    """Group layers by the longest name prefix that gives at most `_MAX_BLOCK_COUNT` groups."""
    blocks: dict[str, list[Layer]] = {}
    for depth in range(1, 5):
        groups = defaultdict(list)
        for layer in layers:
            groups[".".join(layer[0].split(".")[:depth])].append(layer)
        if not blocks or len(groups) <= _MAX_BLOCK_COUNT:
            blocks = groups
    return blocks


def _build_boxes(blocks: dict[str, list[Layer]], point_count: int) -> list[tuple[str, Any]]:
    format_count = EngFormatter(places=1).format_data
    block_macs = {name: sum(macs for _, _, macs in layers) for name, layers in blocks.items()}
    return [
        (
            f"{name}\n{len(layers)} layer{'s' * (len(layers) > 1)}\n"
            f"{sum(parameters for _, parameters, _ in layers):,} parameters\n"
            f"{format_count(block_macs[name] / point_count)} MACs per point",
            colormaps["Blues"](0.06 + 0.42 * block_macs[name] / max(*block_macs.values(), 1)),
        )
        for name, layers in blocks.items()
    ]


def _draw_chain(axes: Any, boxes: list[tuple[str, Any]]) -> None:
    """Alternate rows run right to left, so that no arrow crosses a box."""
    previous = None
    for index, (text, color) in enumerate(boxes):
        row, index_in_row = divmod(index, _COLUMN_COUNT)
        frame = {"boxstyle": "round,pad=0.45", "facecolor": color, "edgecolor": "#667"}
        column = _COLUMN_COUNT - 1 - index_in_row if row % 2 else index_in_row
        box = axes.text(column, row, text, ha="center", va="center", fontsize=8, bbox=frame, in_layout=False)
        if previous:
            patches = {"patchA": previous.get_bbox_patch(), "patchB": box.get_bbox_patch()}
            axes.annotate(
                "", (column, row), previous.get_position(), arrowprops={"arrowstyle": "-|>", **patches}
            )
        previous = box
