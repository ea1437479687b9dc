"""Formats values, tables and images for the HTML page and for LaTeX."""

import base64
import io
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image
from pylatexenc.latexencode import unicode_to_latex

from pcc.errors import prefix_errors
from pcc.evaluation.results import Row


@dataclass(frozen=True)
class Cell:
    """A number, its format specification, and its standard deviation over seeds if it has one."""

    value: float | None
    format_spec: str = ""
    std: float | None = None

    def format_value(self, plus_minus: str = "±") -> str:
        """Return the text, which is empty without a value. `plus_minus` precedes the standard deviation."""
        if self.value is None:
            return ""
        spread = "" if self.std is None else f" {plus_minus} {self.std:{self.format_spec.lstrip('+')}}"
        return f"{self.value:{self.format_spec}}{spread}"


@dataclass
class GroupedTable:
    """A numeric table with two header levels, such as a cloud above its D1 and D2.

    Attributes:
        key_headings: The headings of the text columns that identify a row.
        cells: The cells by row key, upper heading and lower heading.
    """

    key_headings: tuple[str, ...]
    cells: dict[tuple[tuple[str, ...], str, str], Cell] = field(default_factory=dict)

    def _list_columns(self) -> list[tuple[str, str]]:
        return list(dict.fromkeys((upper, lower) for _, upper, lower in self.cells))

    def _list_lines(self) -> dict[tuple[str, ...], list[Cell]]:
        columns, row_keys = self._list_columns(), dict.fromkeys(key for key, _, _ in self.cells)
        return {key: [self.cells.get((key, *column), Cell(None)) for column in columns] for key in row_keys}

    def to_rows(self, as_text: bool = False) -> list[Row]:
        """Return flat rows of numbers, with a column for each standard deviation, or of text if `as_text`."""
        columns = self._list_columns()
        spread_columns = {
            (upper, lower) for (_, upper, lower), cell in self.cells.items() if cell.std is not None
        }
        rows = []
        for key, cells in self._list_lines().items():
            row: Row = dict(zip(self.key_headings, key, strict=True))
            for column, cell in zip(columns, cells, strict=True):
                row[" ".join(column)] = cell.format_value() if as_text else cell.value
                if column in spread_columns and not as_text:
                    row[" ".join((*column, "std"))] = cell.std
            rows.append(row)
        return rows

    def to_latex(self) -> str:
        """Return a tabular for the booktabs package."""
        columns, key_count = self._list_columns(), len(self.key_headings)
        upper_headings = [upper for upper, _ in columns]
        spans, rules = [""] * key_count, []
        for upper in dict.fromkeys(upper_headings):
            first_column, width = key_count + upper_headings.index(upper) + 1, upper_headings.count(upper)
            spans.append(rf"\multicolumn{{{width}}}{{c}}{_escape_latex(upper)}")
            rules.append(rf"\cmidrule(lr){{{first_column}-{first_column + width - 1}}}")
        headings = map(_escape_latex, [*self.key_headings, *(lower for _, lower in columns)])
        body = [
            _join_cells([*map(_escape_latex, key), *map(_format_latex_number, cells)])
            for key, cells in self._list_lines().items()
        ]
        header = [_join_cells(spans), " ".join(rules), _join_cells(headings)]
        return _format_tabular("l" * key_count + "r" * len(columns), header, body)


def format_cell(value: Any) -> str:
    """Format `value` for reading. An infinite PSNR is shown as "exact"."""
    if not isinstance(value, float):
        return "" if value is None else f"{value:,}" if type(value) is int else str(value)
    if not math.isfinite(value):
        return "exact" if value > 0 else str(value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def format_latex_table(rows: list[Row]) -> str:
    """Return `rows` as a tabular for the booktabs package."""
    header, *body = (
        _join_cells(_escape_latex(format_cell(cell)) for cell in cells)
        for cells in (rows[0], *([row.get(column) for column in rows[0]] for row in rows))
    )
    return _format_tabular("l" + "r" * (len(rows[0]) - 1), [header], body)


def _escape_latex(text: str) -> str:
    """The braces keep a leading [ or * from being read as an argument of the preceding line break."""
    return f"{{{unicode_to_latex(' '.join(text.split()), unknown_char_warning=False)}}}"


def _format_latex_number(cell: Cell) -> str:
    return "--" if cell.value is None else "$" + cell.format_value(r"\pm") + "$"


def _join_cells(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _format_tabular(alignment: str, header: list[str], body: list[str]) -> str:
    opening = rf"\begin{{tabular}}{{{alignment}}}"
    return "\n".join(
        [opening, r"\toprule", *header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
    )


def encode_data_uri(content: bytes, subtype: str) -> str:
    """Return a data URI of the image `content`, whose MIME type is image/`subtype`."""
    return f"data:image/{subtype};base64,{base64.b64encode(content).decode()}"


def embed_image(path: Path) -> str:
    """Return a WebP data URI of the image file `path`."""
    with prefix_errors(path), Image.open(path) as image:
        image.save(content := io.BytesIO(), "webp", quality=80, method=1)
    return encode_data_uri(content.getvalue(), "webp")


def render_page(**content: Any) -> str:
    """Render page.html with the template variables `content`, which are HTML-escaped."""
    loader = PackageLoader("pcc.bench.report", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"format_cell": format_cell, "embed_image": embed_image}
    return environment.get_template("page.html").render(content)
