"""The presentation settings of a report: which curves it shows, their labels, and the figure layout."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from pcc.bench.published import PUBLISHED_SUFFIX
from pcc.errors import PccError
from pcc.evaluation.results import PUBLISHED, Row

RATE_SCALES = ("log", "linear")
_MIN_FIGURE_INCHES, _MAX_FIGURE_INCHES = 1.5, 40


@dataclass(frozen=True)
class ReportOptions:
    """Curves are named as in results.csv. The suffix "(published)" may be omitted if that is unambiguous.

    Attributes:
        anchors: The curves that BD-rates and lossless gains are computed against.
        curves: The curves to show, in legend order. Empty shows all. An omitted anchor is not drawn.
        labels: The displayed name of each curve to rename.
        published: Further published curves to add from the catalog.
        figure_size: The width and height of a rate-distortion figure, in inches.
        rate_scale: The scale of its rate axis, "log" or "linear".
    """

    anchors: Sequence[str] = ()
    curves: Sequence[str] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    published: Sequence[str] = ()
    figure_size: tuple[float, float] = (7.6, 4.3)
    rate_scale: str = "log"

    def __post_init__(self) -> None:
        if self.rate_scale not in RATE_SCALES:
            raise PccError(f"rate_scale (--rate-scale) must be log or linear, not {self.rate_scale!r}")
        if not all(_MIN_FIGURE_INCHES <= length <= _MAX_FIGURE_INCHES for length in self.figure_size):
            raise PccError(
                f"figure_size (--figure-size) must be between {_MIN_FIGURE_INCHES} and {_MAX_FIGURE_INCHES} "
                f"inches, not {self.figure_size}"
            )


@dataclass(frozen=True)
class CurveSelection:
    """The rows to report, the curves to draw, and the anchors, all under their displayed names."""

    rows: list[Row]
    drawn_curves: list[str]
    anchors: list[str]


def select_curves(rows: list[Row], options: ReportOptions) -> CurveSelection:
    """Filter, order and relabel `rows` as `options` specifies. A published curve keeps its suffix."""
    is_published = {row["codec"]: row["status"] == PUBLISHED for row in rows}

    def resolve_names(names: Iterable[str], option: str | None = None) -> list[str]:
        resolved = [
            name + PUBLISHED_SUFFIX
            if name not in is_published and name + PUBLISHED_SUFFIX in is_published
            else name
            for name in names
        ]
        if option and (unknown := [name for name in resolved if name not in is_published]):
            raise PccError(f"{option} names {unknown[0]!r}, but the curves are {', '.join(is_published)}")
        return resolved

    anchors = list(dict.fromkeys(resolve_names(options.anchors)))
    drawn_curves = list(dict.fromkeys(resolve_names(options.curves, "curves (--curves)") or is_published))
    labels = {name: name for name in (*drawn_curves, *anchors)}
    for name, label in zip(
        resolve_names(options.labels, "labels (--label)"), options.labels.values(), strict=True
    ):
        if name in labels:
            labels[name] = (
                label.removesuffix(PUBLISHED_SUFFIX) + PUBLISHED_SUFFIX if is_published[name] else label
            )
    displayed_names = list(labels.values())
    if duplicates := [label for label in displayed_names if displayed_names.count(label) > 1]:
        raise PccError(f"labels (--label) gives two curves the name {duplicates[0]!r}")
    selected_rows = [row | {"codec": labels[row["codec"]]} for row in rows if row["codec"] in labels]
    if options.curves:
        selected_rows.sort(key=lambda row: displayed_names.index(row["codec"]))
    return CurveSelection(
        selected_rows, [labels[name] for name in drawn_curves], [labels[name] for name in anchors]
    )
